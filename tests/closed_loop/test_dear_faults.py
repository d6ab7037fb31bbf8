"""A few calls among very many that are healthy, on one route and model. No fault that is dear may hide."""

import json
import random
from dataclasses import replace

import pytest
from msgspec import structs

from otel_cache.advice.verdict import verdicts
from otel_cache.demo.prompt import text_block
from otel_cache.demo.text import prose, tool
from otel_cache.query.session import open_session
from tests.closed_loop import faults as fault
from tests.closed_loop.judging import REPAIRS, advised, faults, is_in_range, rerun
from tests.support.variants import slow_except
from tests.support.workloads import Workload, calls_of, clock, run, store

HEAD, BOTH, HOUR = {"system": "5m"}, {"system": "5m", "last": "5m"}, {"system": "1h"}
SAMPLE = {"replay_limit": 1000, "sample_calls": 400, "stratum_min_calls": 400, "stratum_min_runs": 64}
# Each small call but the first is stored this many times, which makes 3,000 of them.
COPIES = 100
SMALL = Workload(
    "shop", system_tokens=1100, question_tokens=20, markers=HEAD, conversations=31, gap_s=(99, 101)
)
# Twelve calls are under half a percent of all. They begin once the small ones have warmed the cache.
RARE = replace(SMALL, conversations=12, gap_s=(150, 250), start_s=SMALL.start_s + 100)
LARGE = replace(RARE, seed="large", system_tokens=12_000)
CHATS = replace(RARE, markers=BOTH, conversations=1, turns=14, question_tokens=2500, pause_s=(20, 40))
LONG_PROMPT = {"system_tokens": 20_000}


def name(turn):
    return fault.TEXTS["name"](turn.own) + "\n"


def document(line=lambda turn: "", ttl="5m"):
    def alter(prompt, turn):
        block = text_block(line(turn) + prose("document", 12_000))
        marks = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
        prompt.messages[0]["content"].insert(0, block | marks)

    return alter


def extra_tool(prompt, turn):
    prompt.tools.append(tool(f"extra/{turn.conversation}"))


def short_window(prompt, turn):
    del prompt.messages[:-7]


def edited_history(prompt, turn):
    if turn.number > 1:
        prompt.messages[1]["content"] = [text_block(prose(f"{turn.own}/{turn.number}/summary", 100))]


def account(number):
    return lambda turn: f"Account {number(turn)}.\n"


# The small calls, the faulty ones, the cause and the action.
FAULTS = {
    "a clock": (SMALL, replace(LARGE, volatile=clock), "volatile_value", "stabilize_prefix"),
    "a clock in calls of the usual size": (
        SMALL,
        replace(RARE, seed="other", volatile=clock),
        "volatile_value",
        "stabilize_prefix",
    ),
    "a clock above a document": (
        SMALL,
        replace(RARE, alter=document(clock)),
        "volatile_value",
        "stabilize_prefix",
    ),
    "a number that is usually the same": (
        replace(SMALL, volatile=account(lambda turn: 1000), **LONG_PROMPT),
        replace(RARE, volatile=account(lambda turn: 1001 + turn.conversation), **LONG_PROMPT),
        "volatile_value",
        "stabilize_prefix",
    ),
    "a name": (SMALL, replace(LARGE, volatile=name), "volatile_text", "stabilize_prefix"),
    "a name above the usual prompt": (
        replace(SMALL, **LONG_PROMPT),
        replace(RARE, volatile=name, **LONG_PROMPT),
        "volatile_text",
        "stabilize_prefix",
    ),
    "a name above a document": (
        SMALL,
        replace(RARE, alter=document(name)),
        "volatile_text",
        "stabilize_prefix",
    ),
    "picked tools": (
        SMALL,
        replace(LARGE, tools=6, alter=fault.picked_tools),
        "tool_set_changed",
        "fix_tools",
    ),
    "an edited history": (SMALL, replace(CHATS, alter=edited_history), "edited", "append_only"),
    "a window": (SMALL, replace(CHATS, alter=short_window), "history_trimmed", "trim_in_steps"),
    "a dropped end": (
        SMALL,
        replace(CHATS, seed="chat", alter=fault.last_block),
        "breakpoint_misplaced",
        "move_breakpoint",
    ),
    "rotated keys": (
        SMALL,
        replace(LARGE, alter=fault.rotated_keys, gap_s=(40, 60)),
        "scope_changed",
        "pin_scope",
    ),
    "no breakpoint": (SMALL, replace(LARGE, markers={}), "not_marked", "turn_on"),
    "none on a document": (
        SMALL,
        replace(RARE, alter=document(ttl=None)),
        "breakpoint_misplaced",
        "move_breakpoint",
    ),
    "a short TTL": (SMALL, replace(LARGE, conversations=7, gap_s=(350, 450)), "expired", "change_ttl"),
    "a short TTL beside the long one": (
        replace(SMALL, markers=HOUR),
        replace(RARE, markers={}, alter=document(), conversations=7, gap_s=(350, 450)),
        "expired",
        "change_ttl",
    ),
}
# The follower of the advice finds varying text by comparing all of a route's calls. These are mended by hand.
MENDED = {"a name": LARGE, "a name above a document": replace(RARE, alter=document())}


def _copy(call, rng):
    """The same head with another question, a little later."""
    prints, question = call.fingerprint, rng.getrandbits(32)
    return structs.replace(
        call,
        trace_id=rng.randbytes(16).hex(),
        span_id=rng.randbytes(8).hex(),
        response_id=f"msg_{rng.randbytes(12).hex()}",
        start_us=call.start_us + rng.randrange(100_000_000),
        fingerprint=structs.replace(
            prints,
            turn_hash=rng.getrandbits(48),
            first_block_hash=question,
            point_stable=[*prints.point_stable[:-1], rng.getrandbits(48)],
            point_section_stable=[*prints.point_section_stable[:-1], question],
        ),
    )


class Crowd:
    """The provider's model bills a few small calls beside the rare ones, and copies fill the time between."""

    def __init__(self, small, *rare, copies=COPIES):
        self.log = run(small, *rare)
        self.copies = {send.conversation: copies for send in list(small.sends())[1:]}

    def calls(self):
        rng = random.Random(0)
        for entry, call in zip(self.log, calls_of(self.log), strict=True):
            yield call
            yield from (_copy(call, rng) for _ in range(self.copies.get(entry.send.conversation, 1) - 1))

    def bill(self, log):
        return sum(it.usage.cost_usd * self.copies.get(it.send.conversation, 1) for it in log)

    def saving(self, mended_log):
        return self.bill(self.log) - self.bill(mended_log)

    def verdicts(self, db):
        """From every call, and from a sample."""
        with open_session(store(db, list(self.calls())), since="2026-01-01") as session:
            return [verdicts(it)[0].as_json() for it in (session, replace(session, tuning=SAMPLE))]


@pytest.mark.parametrize(
    "kind",
    slow_except(FAULTS, "a clock", "a name above a document", "picked tools", "a window", "a short TTL"),
)
def test_a_rare_fault_is_named_and_its_fix_saves_what_is_promised(kind, tmp_path):
    small, rare, cause, action = FAULTS[kind]
    crowd = Crowd(small, rare)
    for verdict in crowd.verdicts(tmp_path):
        assert [it["cause"] for it in faults(verdict)][:1] == [cause]
        assert action in advised(verdict)
        plan = verdict["plan"]
        real_usd = crowd.saving(
            run(small, MENDED[kind]) if kind in MENDED else rerun(crowd.log, plan["changes"])
        )
        assert plan["saving_usd"] == pytest.approx(real_usd, rel=0.25)
        assert plan["saving_usd"] == pytest.approx(real_usd, rel=0.05) or is_in_range(plan, real_usd)


def test_a_dear_template_is_found_among_many_long_questions(tmp_path):
    questions = replace(SMALL, question_tokens=600, conversations=600, gap_s=(4, 6))
    calls = calls_of(run(questions, replace(RARE, alter=document(name))))
    with open_session(store(tmp_path, calls), since="2026-01-01") as session:
        [verdict] = verdicts(replace(session, tuning={"text_sample_variants": 40}))
    assert verdict.action == "stabilize_prefix"


def _release(turn):
    """There are three deploys."""
    return int(turn.start_s - SMALL.start_s) // 700


def _released_tool(prompt, turn):
    prompt.tools.append(tool(f"release/{_release(turn)}"))


DEPLOYS = {
    "a number": {"volatile": account(lambda turn: 1000 + _release(turn))},
    "a line": {"volatile": lambda turn: prose(f"release/{_release(turn)}", 40)},
    "a tool": {"alter": _released_tool},
}


@pytest.mark.parametrize("kind", slow_except(DEPLOYS, "a line"))
def test_deploys_of_a_dear_prompt_are_no_fault(kind, tmp_path):
    crowd = Crowd(SMALL, replace(LARGE, conversations=100, gap_s=(24, 26), **DEPLOYS[kind]))
    for verdict in crowd.verdicts(tmp_path):
        assert not advised(verdict) & REPAIRS


@pytest.mark.slow
def test_a_clock_in_120_large_calls_is_found_among_160_000_small_ones(tmp_path, cli):
    large = replace(LARGE, system_tokens=140_000, volatile=clock, conversations=120, gap_s=(20, 30))
    crowd = Crowd(SMALL, large, copies=160_000 // 30)
    store(tmp_path, list(crowd.calls()))
    options = ("--db", tmp_path, "--since", "2026-01-01", "--format", "json")
    [verdict] = json.loads(cli("verdict", *options).stdout)["services"]
    [found] = faults(verdict)
    assert (found["cause"], found["calls"]) == ("volatile_value", 119)
    assert verdict["plan"]["saving_usd"] == pytest.approx(
        crowd.saving(rerun(crowd.log, verdict["plan"]["changes"])), rel=0.02
    )
    cli("check", *options, "--fail-on", "volatile_value", expect=3)
