"""An edit holds all that it takes to make a change, and its follower has nothing else to go by."""

import ast
import json
from functools import reduce
from operator import or_
from pathlib import Path

import msgspec
import pytest

from otel_cache import prompt_id
from otel_cache.advice.edits import ACTIONS
from otel_cache.demo.prompt import text_block
from otel_cache.demo.text import prose
from tests.closed_loop import alterations as alter
from tests.closed_loop.judging import is_close, is_in_range, judge, real_saving, rerun
from tests.closed_loop.scenarios import BEDROCK, BOTH, CHATS, EXPLICIT, GPT, GPT_CHAT, HEAD
from tests.support.workloads import CHAT, MESSAGES, RESPONSES, Workload, bill, calls_of, clock, run, send_all

FEW = {"conversations": 20}
HOURS_APART = {"markers": {"system": "30m"}, "gap_s": (7200, 12_000)}


def second_block(prompt, turn):
    prompt.system.append(text_block(prose(f"{turn.shared}/more", 500)))


def clock_in_a_tool(prompt, turn):
    prompt.tools[1]["description"] += clock(turn)


SHAPES = {
    "clock": [HEAD | {"volatile": clock, "alter": second_block}],
    "clock-in-a-tool": [HEAD | {"tools": 3, "alter": clock_in_a_tool}],
    "clock-gpt": [GPT | EXPLICIT | {"markers": {"system": "30m"}, "volatile": clock}],
    "tools-converse": [BEDROCK | {"tools": 8, "alter": alter.own_system_prompt}],
    "chat-gpt": [CHATS | GPT | {"conversations": 8, "turns": 3, "system_tokens": 9000}],
    "an-hour": [{"markers": {"last": "1h"}, "gap_s": (1200, 3000)}],
    "twelve-hours-on-chat": [GPT_CHAT | EXPLICIT | HOURS_APART | {"tools": 2}],
    "refresh-converse": [BEDROCK | {"markers": {"system": "1h"}, "gap_s": (3900, 6000)}],
    "one-prompt": [HEAD, HEAD | {"gap_s": (1200, 3000)}],
    "other-prompts": [HEAD, BOTH | {"alter": alter.own_system_prompt}],
}


@pytest.fixture(scope="module")
def logs():
    return {
        name: run(*(Workload(name, seed=str(at), **FEW | shape) for at, shape in enumerate(shapes)))
        for name, shapes in SHAPES.items()
    }


@pytest.fixture(scope="module")
def plans(logs, tmp_path_factory):
    verdicts = judge(tmp_path_factory.mktemp("edits"), [it for log in logs.values() for it in calls_of(log)])
    return {name: json.loads(json.dumps(verdict["plan"])) for name, verdict in verdicts.items()}


def edit_of(plan):
    [change] = plan["changes"]
    return change["edit"]


def with_edit(plan, **fields):
    return [change | {"edit": change["edit"] | fields} for change in plan["changes"]]


@pytest.mark.parametrize("name", SHAPES)
def test_the_edits_give_the_saving(name, logs, plans):
    real_usd = real_saving(logs[name], plans[name]["changes"])
    assert is_close(plans[name], real_usd) or is_in_range(plans[name], real_usd)


@pytest.mark.parametrize("name", SHAPES)
def test_the_sentence_needs_only_the_edits_json(name, plans):
    for change in plans[name]["changes"]:
        assert change["edit"]["action"] == change["action"]
        assert msgspec.convert(change["edit"], reduce(or_, ACTIONS.values())).advice == change["advice"]


@pytest.mark.parametrize(
    "wrong", [{"path": "system[1]"}, {"path": "messages[0].content[0]"}, {"byte_range": [2000, 4000]}]
)
def test_a_wrong_place_loses_the_saving(wrong, logs, plans):
    [place] = edit_of(plans["clock"])["places"]
    assert real_saving(logs["clock"], with_edit(plans["clock"], places=[place | wrong])) == 0


def test_a_byte_range_around_the_value_keeps_the_saving(logs, plans):
    plan, places = plans["clock"], [{"path": "system[0]", "byte_range": [0, 40]}]
    assert is_close(plan, real_saving(logs["clock"], with_edit(plan, places=places)))


def test_a_moved_value_is_still_sent(logs, plans):
    before, after = logs["clock"][0].send.body, rerun(logs["clock"], plans["clock"]["changes"])[0].send.body
    line, _, rules = before["system"][0]["text"].partition("\n")
    assert after["system"][0]["text"] == rules
    assert after["messages"][0]["content"] == [*before["messages"][0]["content"], text_block(f"{line}\n")]


def test_a_tool_call_takes_no_breakpoint_and_a_chat_path_ends_at_its_message(tmp_path):
    sends = list(Workload("calls", url=CHAT, model="gpt-6-sol").sends())
    function = {"name": "save", "arguments": json.dumps({"notes": prose("notes", 3000)})}
    calls = [{"id": "a", "type": "function", "function": function}]
    for send in sends:
        send.body["messages"].insert(1, {"role": "assistant", "content": "Saving.", "tool_calls": calls})
    plan = judge(tmp_path, calls_of(send_all(sends)))["calls"]["plan"]
    [place] = edit_of(plan)["breakpoints"]
    assert (place["where"], place["block"], place["path"]) == ("messages[0]", 0, "messages[0]")
    assert "on block 0 of messages[0]" in plan["changes"][0]["advice"]


def test_a_path_is_in_the_apis_own_terms(plans):
    [place] = edit_of(plans["clock-gpt"])["places"]
    assert (place["where"], place["path"]) == ("messages[0]", "input[0].content[0]")
    edit = edit_of(plans["tools-converse"])
    assert [(it["where"], it["path"]) for it in edit["breakpoints"]] == [("tools[7]", "toolConfig.tools[7]")]
    assert edit["form"] == {"field": "cachePoint", "value": {"type": "default"}, "follows_block": True}
    assert edit_of(plans["refresh-converse"])["path"] == "inferenceConfig.maxTokens"


def test_implicit_mode_stands_in_for_the_moving_breakpoints(plans):
    [change] = plans["chat-gpt"]["changes"]
    assert [it["rule"] for it in change["markers"]] == ["fixed", "previous_turn", "last_block"]
    assert [it["rule"] for it in change["edit"]["breakpoints"]] == ["fixed"]
    assert change["edit"]["cache_mode"] == "implicit"


def test_a_breakpoint_that_moves_keeps_its_ttl(plans):
    assert [it["ttl"] for it in edit_of(plans["an-hour"])["breakpoints"]] == ["1h"]
    assert 'on system[0] with "ttl": "1h"' in plans["an-hour"]["changes"][0]["advice"]


def test_a_ttl_that_chat_completions_lacks_moves_the_calls(logs, plans):
    name = "twelve-hours-on-chat"
    assert {entry.send.url for entry in rerun(logs[name], plans[name]["changes"])} == {RESPONSES}


@pytest.mark.parametrize("name", ["one-prompt", "other-prompts"])
def test_a_request_tells_whether_a_change_is_meant_for_it(name, logs, plans):
    only_for = edit_of(plans[name])["only_for"]
    meant = [
        (prompt_id(it.send.url, it.send.body) in only_for["ids"]) != only_for["all_others"]
        for it in logs[name]
    ]
    assert meant == [it.send.conversation.startswith(f"{name}/1/") for it in logs[name]]


def test_a_change_made_to_the_wrong_prompt_loses_money(logs, plans):
    log, plan = logs["other-prompts"], plans["other-prompts"]
    wrong = edit_of(plan)["only_for"] | {"all_others": False}
    assert bill(rerun(log, with_edit(plan, only_for=wrong))) > bill(log)


def test_a_prompts_id_ignores_its_values_and_the_form_of_the_body(logs):
    first, second = (entry.send.body for entry in logs["clock"][:2])
    ids = {prompt_id(MESSAGES, body) for body in (first, json.dumps(second), json.dumps(second).encode())}
    assert len(ids) == 1
    assert ids != {prompt_id(MESSAGES, logs["an-hour"][0].send.body)}
    assert prompt_id(MESSAGES, first | {"system": None}) is None


@pytest.mark.parametrize(
    ("url", "body", "cause"),
    [("https://example.com/search", {}, "URL"), (CHAT, "{not JSON", "body"), (CHAT, {"model": "a"}, "body")],
)
def test_what_is_no_request_has_no_prompt_id(url, body, cause):
    with pytest.raises(ValueError, match=cause):
        prompt_id(url, body)


def test_the_follower_imports_neither_workloads_nor_a_tokenizer():
    own = ("advice", "draft", "history", "moving", "timing")
    imported = {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for name in own
        for node in ast.walk(ast.parse(Path(__file__).with_name(f"{name}.py").read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    ours = {name for name in imported if name.startswith(("otel_cache", "tests"))}
    assert {
        name for name in ours if name.removeprefix("tests.closed_loop.").partition(".")[0] not in own
    } == {
        "otel_cache.prompt_id",
        "otel_cache.demo.rendering.BREAKPOINT_FIELDS",
    }
