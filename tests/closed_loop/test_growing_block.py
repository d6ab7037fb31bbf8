"""A conversation that is joined into one text, and documents with questions, which look like one."""

from dataclasses import replace

import pytest

from otel_cache.advice.verdict import verdicts
from otel_cache.demo.prompt import message, text_block
from otel_cache.demo.text import prose
from otel_cache.query.session import open_session
from tests.closed_loop.faults import joined_history, transcript
from tests.closed_loop.judging import advised, has_split, judge
from tests.support.variants import slow_except
from tests.support.workloads import CHAT, RESPONSES, Workload, bill, calls_of, run, store

CHATS = Workload("chat", markers={"system": "5m"}, conversations=6, turns=14, question_tokens=200)


def in_a_template(prompt, turn):
    text = f"{prose('task', 600)}\n{transcript(prompt)}\nNow write the next reply, briefly."
    prompt.messages = [message("user", text)]


def in_the_system_prompt(prompt, turn):
    prompt.system.append(text_block(transcript(prompt)))
    prompt.mark("system", "5m")
    prompt.messages = [message("user", "Write the next reply.")]


def growing(verdict):
    return [it for it in verdict["findings"] if it.detail == "block_grows"]


CASES = {
    "behind a marked system prompt": ({"alter": joined_history}, "messages[0]"),
    "itself marked": ({"alter": joined_history, "markers": {"system": "5m", "last": "5m"}}, "messages[0]"),
    "alone": (
        {"alter": joined_history, "markers": {}, "system_tokens": 0},
        "messages[0]",
    ),
    "in a template": ({"alter": in_a_template}, "messages[0]"),
    "in short turns": (
        {"alter": joined_history, "turns": 40, "question_tokens": 20, "reply_tokens": 40},
        "messages[0]",
    ),
    "in the system prompt": ({"alter": in_the_system_prompt, "markers": {}}, "system[1]"),
    "on GPT-5.6": ({"alter": joined_history, "url": RESPONSES, "model": "gpt-5.6-terra"}, "messages[1]"),
}


@pytest.mark.parametrize("name", slow_except(CASES, "itself marked", "in the system prompt"))
def test_a_joined_conversation_is_no_all_clear(name, tmp_path):
    fields, place = CASES[name]
    [verdict] = judge(tmp_path, calls_of(run(replace(CHATS, **fields)))).values()
    assert verdict["action"] != "keep"
    assert verdict["unpriced_loss_usd"] > 0.2 * verdict["input_cost_usd"]
    assert {it.where for it in growing(verdict)} == {place}
    assert all(it.advice.startswith("Send each turn as a message or block") for it in growing(verdict))
    assert "stabilize_prefix" not in advised(verdict)
    assert not any(map(has_split, verdict["fixes"]))


def test_the_loss_is_about_what_separate_turns_save(tmp_path):
    log, mended = (
        run(replace(CHATS, alter=joined_history)),
        run(replace(CHATS, markers={"system": "5m", "last": "5m"})),
    )
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert verdict["unpriced_loss_usd"] == pytest.approx(bill(log) - bill(mended), rel=0.1)


def test_a_sample_shows_it_too(tmp_path):
    log = run(replace(CHATS, alter=joined_history, conversations=100, turns=10, system_tokens=1200))
    with open_session(store(tmp_path, calls_of(log)), since="2026-01-01") as session:
        sample = {"replay_limit": 100, "sample_calls": 100, "stratum_min_calls": 100}
        [whole], [sampled] = verdicts(session), verdicts(replace(session, tuning=sample))
    assert sampled.dearest_fault.estimated
    assert sampled.dearest_fault.detail == "block_grows"
    assert sampled.unpriced_loss_usd == pytest.approx(whole.unpriced_loss_usd, rel=0.15)


def test_a_plan_for_the_joined_text_comes_before_the_advice_to_split_it(tmp_path, cli):
    log = run(replace(CHATS, alter=joined_history, markers={"system": "5m", "last": "5m"}))
    shown = " ".join(
        cli("verdict", "--service", "chat", "--db", store(tmp_path, calls_of(log))).stdout.split()
    )
    assert shown.index("and nowhere else") < shown.index("Send each turn as a message or block")


def test_an_automatic_cache_reads_a_joined_conversation(tmp_path):
    log = run(replace(CHATS, alter=joined_history, markers={}, url=CHAT, model="gpt-5"))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert (verdict["action"], growing(verdict)) == ("keep", [])


def test_ever_longer_questions_about_documents_are_no_conversation(tmp_path):
    def documents(prompt, turn):
        document = prose(turn.own, 2000 + 100 * turn.conversation)
        question = prose(f"question {turn.number}", 20 + 30 * turn.number)
        prompt.messages = [message("user", f"{prose('task', 600)}\n\n{document}\n\n{question}")]

    log = run(replace(CHATS, alter=documents, conversations=20, turns=4))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert growing(verdict) == []
    assert has_split(verdict["plan"])


@pytest.mark.parametrize(
    "fields",
    [
        {"pause_s": (4000, 4100)},
        {"markers": {}, "system_tokens": 0, "turns": 10, "question_tokens": 40, "reply_tokens": 50},
    ],
    ids=["pauses beyond any TTL", "under the minimum"],
)
def test_growth_is_no_loss_where_separate_turns_could_not_be_read(fields, tmp_path):
    [verdict] = judge(tmp_path, calls_of(run(replace(CHATS, alter=joined_history, **fields)))).values()
    assert growing(verdict) == []


def test_a_few_joined_conversations_leave_the_documents_beside_them_their_split(tmp_path):
    def documents(prompt, turn):
        text = f"{prose(f'document {turn.conversation % 3}', 7000)}\n\n{prose(turn.own, 50)}"
        prompt.messages = [message("user", text)]

    chats = replace(CHATS, alter=joined_history, conversations=3, turns=6)
    log = run(chats, replace(CHATS, alter=documents, conversations=100, turns=1, gap_s=(5, 15)))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert has_split(verdict["plan"])
    assert sum(it.cost_usd for it in growing(verdict)) < 0.05 * verdict["input_cost_usd"]


def test_a_long_template_ahead_of_a_short_transcript_is_split_and_counted_once(tmp_path):
    def alter(prompt, turn):
        prompt.messages = [message("user", f"{prose('task', 5000)}\n{transcript(prompt)}")]

    short = {"question_tokens": 40, "reply_tokens": 40, "conversations": 20, "turns": 10}
    log = run(replace(CHATS, alter=alter, markers={}, system_tokens=0, **short))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert has_split(verdict["plan"])
    assert verdict["plan"]["saving_usd"] + verdict["unpriced_loss_usd"] < bill(log)
