"""Follows advice as a developer would, knowing only the verdict's JSON and the requests that were sent."""

import copy
import json
import re
from collections import defaultdict
from itertools import cycle, islice
from urllib.parse import unquote

from otel_cache import prompt_id
from tests.closed_loop import moving
from tests.closed_loop.draft import blocks_of, breakpoints_of, content_of, drafts_of, is_reply, is_tool_output
from tests.closed_loop.history import append_only, pin_scope, pin_settings, trim_in_steps
from tests.closed_loop.timing import keep_warm, warm_first

MODEL_IN_URL = re.compile(r"/models?/(.+?)(?:/[\w-]+|:[A-Za-z]+)(?:\?.*)?$")
BLOCK_KINDS = {
    **dict.fromkeys(("thinking", "reasoningContent"), "thinking"),
    **dict.fromkeys(("tool_use", "toolUse"), "tool_call"),
    **dict.fromkeys(("tool_result", "toolResult"), "tool_result"),
}
PADDING = (
    "For example, a customer who asks where an order is gets its status and the expected day of delivery."
)


def stabilize_prefix(edit, drafts):
    if edit["sort_tools"]:
        for draft in drafts:
            _sort_tools(draft.tools)
    with_text = defaultdict(list)
    for place in edit["places"]:
        if place.get("varies") == "text":
            with_text[place["path"], place.get("block")].append(place)
    for places in with_text.values():
        moving.take_out_text(places, drafts)
    for place in edit["places"]:
        if place.get("varies") != "text":
            moving.take_out_values(place, drafts)
    if edit.get("marks_fixed_text"):
        for draft in drafts:
            _mark_fixed_text(draft, edit["form"])


def _mark_fixed_text(draft, form):
    """The last block that varying text has left, with the TTL of the request's own breakpoint."""
    left = [block for block in draft.blocks() if any(it.slot and it.holder is block for it in draft.moved)]
    for block in left[-1:] or draft.blocks(draft.system_messages())[-1:]:
        draft.mark(block, form, draft.body.get(form["field"], {}).get("ttl"))


def _sort_tools(tools):
    """A breakpoint stays at its index."""
    contents = [json.loads(json.dumps(content_of(tool), sort_keys=True)) for tool in tools]
    for tool, content in zip(tools, sorted(contents, key=_tool_name), strict=True):
        tool.update(content)


def _tool_name(tool):
    return (tool.get("function") or tool.get("toolSpec") or tool)["name"]


def fix_tools(edit, drafts):
    """A breakpoint among the tools ends them."""
    union = {_tool_name(tool): content_of(tool) for draft in drafts if draft.at(edit) for tool in draft.tools}
    for draft in drafts if union else ():
        tools = copy.deepcopy([union[name] for name in sorted(union)])
        for tool in draft.tools:
            tools[-1] |= breakpoints_of(tool)
        draft.tools = tools


def lengthen_prefix(edit, drafts):
    padding = " ".join(islice(cycle(PADDING.split()), edit["words"]))
    for draft in drafts:
        draft.blocks(draft.system_messages())[-1]["text"] += padding


def place_breakpoints(edit, drafts):
    marked_last = {}
    for draft in drafts:
        draft.unmark(edit["form"])
        draft.placed = True
        earlier = marked_last.get(draft.conversation)
        found = [(it, _find(edit, draft, it, earlier)) for it in edit["breakpoints"]]
        for breakpoint, block in found:
            if block is not None and breakpoint["byte"] and draft.siblings(block):
                draft.split(block, moving.byte_today(draft, block, breakpoint["byte"]))
            if block is not None:
                draft.mark(block, edit["form"], breakpoint["ttl"])
                marked_last[draft.conversation] = content_of(block)
        if edit["cache_mode"]:
            draft.set("prompt_cache_options.mode", edit["cache_mode"])


def _find(edit, draft, breakpoint, marked_last):
    """None if this request has no such block. `marked_last` is what its conversation's last turn marked."""
    rule, message_count = breakpoint["rule"], len(draft.messages)
    if rule == "fixed":
        on_the_server = "previous_response_id" in draft.body and breakpoint["path"].startswith("input")
        return None if on_the_server else draft.at(breakpoint)
    if rule == "previous_turn":
        replies = [at for at, it in enumerate(draft.messages) if is_reply(it)]
        if not replies:
            return None
        rule = edit["breakpoints"][-1]["rule"]
        message_count = max(at for at in replies if at - 1 not in replies)
        if same := [block for block in draft.blocks(message_count) if content_of(block) == marked_last]:
            return same[-1]
    blocks = draft.blocks(message_count)
    earlier = {
        "last_block": blocks,
        "before_last_block": blocks[:-1],
        "before_last_message": draft.blocks(message_count - 1),
    }[rule]
    unmarkable = edit.get("unmarkable", ())
    return next((block for block in reversed(earlier) if _kind(draft, block) not in unmarkable), None)


def _kind(draft, block):
    """In the words of an edit's `unmarkable`."""
    for name, kind in BLOCK_KINDS.items():
        if name in block or block.get("type") == name:
            return kind
    for message in reversed(draft.history):
        if any(block is it for it in blocks_of(message)):
            return "tool_result" if is_tool_output(message) else message["role"]
    return "tool" if any(block is it for it in draft.tools) else "system"


def turn_off(edit, drafts):
    for draft in drafts:
        draft.unmark(edit["form"])
        if edit["cache_mode"]:
            draft.set("prompt_cache_options.mode", edit["cache_mode"])


def change_ttl(edit, drafts):
    for draft in drafts:
        if edit["form"] and not draft.placed:
            fixed = draft.blocks(draft.system_messages() + 1)[:-1]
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
    for message in draft.messages:
        for block in blocks_of(message):
            if "text" in block:
                block.update(draft.text_block(block["text"], message["role"]))


# By action. Repairs are made first, and in this order. They and the edits of a body change drafts in place.
REPAIRS = {
    "fix_tools": fix_tools,
    "stabilize_prefix": stabilize_prefix,
    "append_only": append_only,
    "trim_in_steps": trim_in_steps,
    "pin_scope": pin_scope,
    "pin_settings": pin_settings,
}
BODY_EDITS = {
    "lengthen_prefix": lengthen_prefix,
    "turn_on": place_breakpoints,
    "turn_off": turn_off,
    "move_breakpoint": place_breakpoints,
    "change_ttl": change_ttl,
}
# These return the requests to send.
TIMING_EDITS = {"keep_warm": keep_warm, "warm_first": warm_first}


def _is_meant(request, route, model, only_for):
    if (request.route, request.body.get("model") or unquote(MODEL_IN_URL.search(request.url)[1])) != (
        route,
        model,
    ):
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
    drafts = list(drafts_of(requests))
    for action, repair in REPAIRS.items():
        for edit, meant in edits:
            if edit["action"] == action:
                repair(edit, [draft for draft in drafts if draft.request.number in meant])
    moving.put_back_text(drafts)
    for edit, meant in edits:
        if edit["action"] not in REPAIRS | TIMING_EDITS:
            BODY_EDITS[edit["action"]](edit, [draft for draft in drafts if draft.request.number in meant])
    moving.put_back_values(drafts)
    requests = [draft.finish() for draft in drafts]
    for edit, meant in edits:
        if edit["action"] in TIMING_EDITS:
            own = TIMING_EDITS[edit["action"]](edit, [it for it in requests if it.number in meant])
            requests = [*own, *(it for it in requests if it.number not in meant)]
    return requests
