"""Follows advice as a developer would, knowing only the verdict's JSON and the requests that were sent."""

import json
import re
from collections import defaultdict
from itertools import cycle, islice
from urllib.parse import unquote

from otel_cache import prompt_id
from tests.closed_loop.draft import Draft, blocks_in, content_of
from tests.closed_loop.timing import keep_warm, warm_first

# A time, id or number, and a line that holds one.
VALUE = re.compile(r"\S*\d\S*")
LINE_WITH_VALUE = re.compile(r"^[^\d\n]*\d.*\n?", re.MULTILINE)
PADDING = (
    "For example, a customer who asks where an order is gets its status and the expected day of delivery."
)


def stabilize_prefix(edit, drafts):
    if edit["sort_tools"]:
        for draft in drafts:
            _sort_tools(blocks_in(draft.tools))
    for place in edit["places"]:
        _take_out_varying_lines(place, drafts)


def _sort_tools(tools):
    """A breakpoint stays at its index."""
    contents = [json.loads(json.dumps(content_of(tool), sort_keys=True)) for tool in tools]
    for tool, content in zip(tools, sorted(contents, key=_tool_name), strict=True):
        tool.update(content)


def _tool_name(tool):
    return (tool.get("function") or tool.get("toolSpec") or tool)["name"]


def _take_out_varying_lines(place, drafts):
    """Lines that read the same in two requests, but for a value."""
    first_byte, last_byte = place["byte_range"] or (0, float("inf"))
    versions = defaultdict(list)
    for draft in drafts:
        for trail, holder, name in _texts(draft.at(place)):
            text = holder[name]
            for number, line in enumerate(LINE_WITH_VALUE.finditer(text)):
                start = len(text[: line.start()].encode())
                if start <= last_byte and start + len(line[0].encode()) > first_byte:
                    versions[trail, number, VALUE.sub("", line[0])].append((draft, holder, name, line))
    for found in versions.values():
        if len({line[0] for *_, line in found}) > 1:
            for draft, holder, name, line in found:
                holder[name] = holder[name].replace(line[0], "", 1)
                draft.moved.append((holder, line))


def _texts(node, trail=()):
    """Each string within a block or a list of tools: the way to it, what holds it, and its key there."""
    children = content_of(node).items() if isinstance(node, dict) else enumerate(node or [])
    for name, child in children:
        if isinstance(child, str):
            yield (*trail, name), node, name
        elif isinstance(child, dict | list):
            yield from _texts(child, (*trail, name))


def _put_back_moved_lines(drafts):
    """They end the newest message, as a block of their own, and stay there on later turns."""
    carried = {}
    for draft in drafts:
        if draft.moved:
            turns = [blocks_in(turn["content"]) for turn in draft.turns]
            names = [json.dumps(content_of(blocks[-1])) for blocks in turns]
            carried[names[-1]] = "".join(line[0] for _, line in draft.moved)
            for turn, name in zip(draft.turns, names, strict=True):
                if name in carried:
                    turn["content"].append(_text_block(draft.url, carried[name]))


def _text_block(url, text):
    kind = {"converse": None, "responses": "input_text"}.get(url.rpartition("/")[2], "text")
    return {"type": kind, "text": text} if kind else {"text": text}


def lengthen_prefix(edit, drafts):
    padding = " ".join(islice(cycle(PADDING.split()), edit["words"]))
    for draft in drafts:
        draft.blocks(draft.system_turns())[-1]["text"] += padding


def place_breakpoints(edit, drafts):
    for draft in drafts:
        draft.unmark(edit["form"])
        draft.placed = True
        found = [(it, _find(draft, it, edit["breakpoints"][-1]["rule"])) for it in edit["breakpoints"]]
        for breakpoint, block in found:
            if block is not None and breakpoint["byte"]:
                draft.split(block, breakpoint["byte"])
            if block is not None:
                draft.mark(block, edit["form"], breakpoint["ttl"])
        if edit["cache_mode"]:
            draft.set("prompt_cache_options.mode", edit["cache_mode"])


def _find(draft, breakpoint, moving_rule):
    """None if this request has no such block."""
    rule, turn_count = breakpoint["rule"], len(draft.turns)
    if rule == "fixed":
        on_the_server = "previous_response_id" in draft.body and breakpoint["path"].startswith("input")
        return None if on_the_server else draft.at(breakpoint)
    if rule == "previous_turn":
        replies = [at for at, turn in enumerate(draft.turns) if turn["role"] == "assistant"]
        if not replies:
            return None
        rule, turn_count = moving_rule, replies[-1]
    blocks = draft.blocks(turn_count)
    earlier = {
        "last_block": blocks,
        "before_last_block": blocks[:-1],
        "before_last_message": draft.blocks(turn_count - 1),
    }[rule]
    return earlier[-1] if earlier else None


def turn_off(edit, drafts):
    for draft in drafts:
        draft.unmark(edit["form"])
        if edit["cache_mode"]:
            draft.set("prompt_cache_options.mode", edit["cache_mode"])


def change_ttl(edit, drafts):
    for draft in drafts:
        if edit["form"] and not draft.placed:
            fixed = draft.blocks(draft.system_turns() + 1)[:-1]
            for value, block in draft.breakpoints(edit["form"]["field"]):
                value["ttl"] = edit["fixed_ttl" if any(block is it for it in fixed) else "moving_ttl"]
        if edit["in_options"]:
            draft.set("prompt_cache_options.ttl", edit["moving_ttl"])
        if edit["move_to_api"]:
            _move_to_responses(draft)


def _move_to_responses(draft):
    draft.url = draft.url.replace("chat/completions", "responses")
    draft.body["input"] = draft.body.pop("messages")
    for tool in draft.tools:
        tool.update(tool.pop("function"))
    for turn in draft.turns:
        for block in turn["content"]:
            block["type"] = "output_text" if turn["role"] == "assistant" else "input_text"


# By action. The first kind edits drafts in place, and the second returns the requests to send.
BODY_EDITS = {
    "stabilize_prefix": stabilize_prefix,
    "lengthen_prefix": lengthen_prefix,
    "turn_on": place_breakpoints,
    "turn_off": turn_off,
    "move_breakpoint": place_breakpoints,
    "change_ttl": change_ttl,
}
TIMING_EDITS = {"keep_warm": keep_warm, "warm_first": warm_first}


def _is_meant(request, route, model, only_for):
    if (request.route, request.body.get("model") or unquote(request.url.split("/")[-2])) != (route, model):
        return False
    return not only_for or (prompt_id(request.url, request.body) in only_for["ids"]) != only_for["all_others"]


def _edits(requests, changes):
    """Each edit with the numbers of the requests that it is for. One that is listed twice is made once."""
    distinct = {json.dumps([it["route"], it["model"], it["edit"]]): it for it in changes}
    for change in distinct.values():
        scope = change["route"], change["model"], change["edit"]["only_for"]
        yield change["edit"], {request.number for request in requests if _is_meant(request, *scope)}


def follow(requests, changes_json):
    """What is sent in place of `requests`, which are in order of time, once the changes are made."""
    edits = list(_edits(requests, json.loads(changes_json)))
    drafts = [Draft(request) for request in requests]
    for edit, meant in edits:
        if edit["action"] not in TIMING_EDITS:
            BODY_EDITS[edit["action"]](edit, [draft for draft in drafts if draft.request.number in meant])
    _put_back_moved_lines(drafts)
    requests = [draft.request._replace(url=draft.url, body=draft.body) for draft in drafts]
    for edit, meant in edits:
        if edit["action"] in TIMING_EDITS:
            own = TIMING_EDITS[edit["action"]](edit, [it for it in requests if it.number in meant])
            requests = [*own, *(it for it in requests if it.number not in meant)]
    return requests
