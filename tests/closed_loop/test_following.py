"""The follower against hand-written edits: the right one gives the known remedy, and a wrong one does not."""

import json
from functools import partial

import pytest

from otel_cache.demo.prompt import text_block
from tests.closed_loop import faults as fault
from tests.closed_loop.draft import Draft, Request, blocks_of
from tests.closed_loop.fault_mixtures import CLAUDE, FAULTS, OPENAI, TARGETS, Mixture
from tests.closed_loop.judging import real_saving, rerun
from tests.closed_loop.scenarios import FIRST_MESSAGE, SPELLINGS, place
from tests.support.workloads import CHAT, MESSAGES, bill, run

FEW = {"conversations": 2, "turns": 7}
APIS = ("messages", "converse", "invoke", "responses", "chat", "gemini")
every_api = pytest.mark.parametrize("target", APIS)
SYSTEM_PATHS = {
    **dict.fromkeys(CLAUDE, "system[0]"),
    "responses": "input[0].content[0]",
    "chat": "messages[0]",
    "gemini": "systemInstruction.parts[0]",
}
NAME = partial(fault.varying_text, kind="name", spot="top", per="conversation")
MEMORY = partial(fault.varying_text, kind="memory", spot="middle", per="turn")


def log_of(target, *alterations, shape="agent", **fields):
    return run(Mixture("app", target, shape, ()).workload(*alterations, **FEW | fields))


def changes(target, action, **edit):
    edit = {"action": action, "only_for": None, **edit}
    return [{"route": None, "model": TARGETS[target]["model"], "edit": edit}]


def move_text(target, path, byte_range=None, **edit):
    place = {"path": path, "block": 0, "byte_range": byte_range, "varies": "text"}
    return changes(target, "stabilize_prefix", sort_tools=False, places=[place], **edit)


def bodies(log):
    return [json.dumps(entry.send.body) for entry in log]


def draft_of(entry):
    return Draft(Request(0, entry.send.url, None, 0, 0, entry.send.body))


def lines_of(entry):
    return sorted("".join(block.get("text", "") for block in draft_of(entry).blocks()).splitlines())


@every_api
def test_no_change_leaves_the_bodies_alone(target):
    log = log_of(target, fault.dropped_thinking, fault.dropped_images)
    assert bodies(rerun(log, [])) == bodies(log)


@every_api
def test_moved_text_costs_only_its_own_tokens_and_is_still_sent(target):
    log, healthy = log_of(target, NAME, MEMORY), log_of(target)
    mended = rerun(log, move_text(target, SYSTEM_PATHS[target]))
    assert bill(healthy) < bill(mended) < 1.15 * bill(healthy) < 0.7 * bill(log)
    for before, after in zip(log, mended, strict=True):
        assert set(lines_of(before)) <= set(lines_of(after))
        assert sum(line.startswith("You are helping") for line in lines_of(after)) == 1


@pytest.mark.parametrize(
    ("path", "byte_range", "mends"),
    [
        ("system[0]", [12_000, 16_000], True),
        ("system[0]", [0, 4000], False),
        ("system[0]", [22_000, 26_000], False),
        ("system[1]", None, False),
    ],
)
def test_text_moves_only_from_its_place(path, byte_range, mends):
    log = log_of("messages", MEMORY)
    saving_usd = real_saving(log, move_text("messages", path, byte_range))
    assert saving_usd > 0.3 * bill(log) if mends else saving_usd == 0


def test_a_question_goes_behind_its_document_which_keeps_the_breakpoint():
    options = {"shape": "chat", "conversations": 5, "turns": 1}
    log = log_of("messages", fault.document, fault.question_first, **options)
    mended = rerun(log, move_text("messages", "messages[0].content[0]", [0, 100]))
    for after, plain in zip(mended, log_of("messages", **options), strict=True):
        document, question = blocks_of(after.send.body["messages"][0])
        assert "cache_control" in document
        assert question == text_block(plain.send.body["messages"][0]["content"][0]["text"])


def test_fixed_text_is_marked_where_the_provider_placed_the_breakpoint():
    top_level = {"markers": {}, "settings": {"cache_control": {"type": "ephemeral"}}}
    log = log_of("messages", NAME, shape="chat", conversations=8, turns=1, **top_level)
    move = partial(move_text, "messages", "system[0]", form=SPELLINGS[MESSAGES]["form"])
    assert real_saving(log, move(marks_fixed_text=True)) > 0.6 * bill(log)
    assert real_saving(log, move(marks_fixed_text=False)) < 0.01 * bill(log)


@every_api
def test_fixed_tools_cost_what_the_whole_list_does(target):
    log = log_of(target, fault.picked_tools, conversations=4)
    path = "toolConfig.tools" if target == "converse" else "tools"
    mended = rerun(log, changes(target, "fix_tools", path=path))
    assert bill(mended) == pytest.approx(bill(log_of(target, conversations=4)))
    assert real_saving(log, changes(target, "fix_tools", path="functions")) == 0


@every_api
@pytest.mark.parametrize("alter", [fault.dropped_results, fault.reserialized_arguments])
def test_appending_restores_the_history(target, alter):
    log = log_of(target, alter)
    assert bodies(rerun(log, changes(target, "append_only"))) == bodies(log_of(target)) != bodies(log)


@pytest.mark.parametrize("it", [*FAULTS["history"], *FAULTS["end"]], ids=lambda it: it.name)
def test_an_appended_request_reads_all_of_the_one_before(it):
    mended = rerun(log_of("messages", it.alter, conversations=1), changes("messages", "append_only"))
    usages = [entry.usage for entry in mended]
    assert [it.read_tokens for it in usages[1:]] == [it.read_tokens + it.write_tokens for it in usages[:-1]]


@every_api
def test_history_grows_and_is_cut_by_the_two_numbers(target):
    log = log_of(target, fault.window_of_messages, shape="chat", conversations=1, turns=20)
    trim = partial(changes, target, "trim_in_steps", keep_messages=13)
    mended = rerun(log, trim(trim_at_messages=25))
    counts = [len(draft_of(entry).history) for entry in mended]
    assert counts == [*range(1, 25, 2), *range(13, 25, 2), 13, 15]
    assert bill(mended) < 0.7 * bill(log)
    assert real_saving(log, trim(trim_at_messages=15)) == 0


@pytest.mark.parametrize(
    ("target", "alter", "varies", "wrong"),
    [
        ("messages", fault.rotated_keys, "account", "region"),
        ("gemini", fault.rotated_keys, "account", "upstream"),
        ("responses", fault.random_cache_key, "cache_key", "account"),
        ("tools-last", fault.changing_upstream, "upstream", "cache_key"),
    ],
)
def test_a_pinned_scope_shares_one_cache(target, alter, varies, wrong):
    log, pin = log_of(target, alter, conversations=5), partial(changes, target, "pin_scope")
    by_route, by_conversation = (
        rerun(log, pin(varies=[varies], within=it)) for it in ("route", "conversation")
    )
    assert bill(by_route) == pytest.approx(bill(log_of(target, conversations=5)))
    assert bill(by_route) < bill(by_conversation) < bill(log)
    assert real_saving(log, pin(varies=[wrong], within="route")) == 0


@pytest.mark.parametrize("target", [*CLAUDE, *OPENAI])
def test_pinned_settings_cost_what_constant_ones_do(target):
    alter = fault.changing_tool_choice if target in CLAUDE else fault.changing_effort
    log = log_of(target, alter, conversations=1)
    mended = rerun(log, changes(target, "pin_settings", level="messages"))
    assert bill(mended) == pytest.approx(bill(log_of(target, conversations=1)))
    assert bill(mended) < bill(log)


def marked_roles(entry):
    messages = entry.send.body["messages"]
    return [it["role"] for it in messages for block in it["content"] if "prompt_cache_breakpoint" in block]


def test_the_previous_turns_breakpoint_is_found_after_a_last_block_is_dropped():
    log = log_of("chat", fault.last_block, shape="chat", conversations=1)
    edit = SPELLINGS[CHAT] | place("previous_turn", "before_last_block")
    usages = [entry.usage for entry in rerun(log, changes("chat", **edit))]
    assert [it.read_tokens for it in usages[1:]] == [it.read_tokens + it.write_tokens for it in usages[:-1]]


@pytest.mark.parametrize(("unmarkable", "role"), [([], "assistant"), (["assistant"], "user")])
def test_a_moving_breakpoint_passes_over_blocks_that_take_none(unmarkable, role):
    edit = SPELLINGS[CHAT] | place("before_last_message") | {"unmarkable": unmarkable}
    assert marked_roles(rerun(log_of("chat", shape="chat"), changes("chat", **edit))[-1]) == [role]


def test_a_path_leads_to_a_block_that_appending_has_restored():
    memory = partial(fault.varying_text, kind="memory", spot="bottom", per="call", in_message=True)
    log = log_of("messages", fault.document, memory, shape="chat", conversations=1)
    split = SPELLINGS[MESSAGES] | place(FIRST_MESSAGE | {"byte": 20_000}, "last_block")
    mended = rerun(log, changes("messages", "append_only") + changes("messages", **split))
    assert {len(entry.send.body["messages"][0]["content"][0]["text"]) for entry in mended} == {20_000}


def test_a_breakpoint_stays_on_the_document_that_text_has_left():
    name = partial(NAME, in_message=True)
    log = log_of("messages", fault.document, name, shape="chat", conversations=5, turns=1)
    for entry in rerun(log, move_text("messages", "messages[0].content[0]", [0, 100])):
        assert ["cache_control" in it for it in entry.send.body["messages"][0]["content"]] == [
            True,
            False,
            False,
        ]
