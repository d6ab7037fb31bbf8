"""Makes a plan's edits to one request, from their JSON alone, as docs/verdict.md describes them."""

import copy
import re

FIELDS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")


def follow(changes, url, body):
    """The URL and body to send. Under `keep_warm`, those of the refresh request."""
    edits = [change["edit"] for change in changes]
    body = copy.deepcopy(body)
    moves = {edit.get("move_to_api") for edit in edits} - {None}
    # Paths refer to today's body, so the calls move once the blocks are marked.
    for edit in edits:
        if edit["action"] in ON_BLOCKS:
            ON_BLOCKS[edit["action"]](edit, body)
    for api in moves:
        url, body = MOVES[api](url, body)
    for edit in edits:
        if edit.get("cache_mode"):
            put(body, "prompt_cache_options.mode", edit["cache_mode"])
        if edit["action"] == "change_ttl" and edit["path"]:
            put(body, edit["path"], edit["moving_ttl"])
            if edit["path"] == "cache_control.ttl":
                put(body, "cache_control.type", "ephemeral")
        if edit["action"] == "keep_warm":
            put(body, edit["path"], edit["value"])
    return url, body


def put(body, path, value):
    *parents, last = path.split(".")
    for name in parents:
        body = body.setdefault(name, {})
    body[last] = value


def turns_of(body):
    return body.get("messages") or body["input"]


def lists_of(body):
    """Each list of blocks in the prompt's order, with the kind of block that it holds."""
    yield "tool", body.get("toolConfig", body).get("tools", [])
    yield "system", body.get("system", [])
    for turn in turns_of(body):
        kind = "turn_scoped" if "clear_at" in turn else turn["role"].replace("developer", "system")
        yield kind, turn["content"]


def marked(body):
    """The kind of each block that has a breakpoint, and the breakpoint's value."""
    return [
        (kind, it[name]) for kind, parts in lists_of(body) for it in parts for name in FIELDS if name in it
    ]


def find(body, breakpoint, unmarkable):
    """The list that holds the block, and its index there."""
    if path := breakpoint["new_block_path"]:
        if path == "system[0]":
            body.setdefault("system", []).insert(0, {"text": "Use the tools."})
            return body["system"], 0
        text = {"type": "input_text" if "input" in body else "text", "text": "Use the tools."}
        turns_of(body).insert(0, {"role": "developer", "content": [text]})
        return turns_of(body)[0]["content"], 0
    if breakpoint["rule"] == "fixed":
        path = re.sub(r"^(messages\[\d+\])$", rf"\1.content[{breakpoint['block']}]", breakpoint["path"])
        *steps, last = [name or int(index) for name, index in re.findall(r"([A-Za-z_]+)|\[(\d+)\]", path)]
        for step in steps:
            body = body[step]
        return body, last
    blocks = [(kind, parts, at) for kind, parts in lists_of(body) for at in range(len(parts))]
    left_out = {"last_block": 0, "before_last_block": 1, "before_last_message": len(blocks[-1][1])}
    earlier = blocks[: len(blocks) - left_out[breakpoint["rule"]]]
    return next((parts, at) for kind, parts, at in reversed(earlier) if kind not in unmarkable)


def place(edit, body):
    form, wanted = edit["form"], edit["breakpoints"]
    for _, parts in lists_of(body):
        parts[:] = filter(None, ({k: v for k, v in it.items() if k not in FIELDS} for it in parts))
    for breakpoint in wanted:
        prompt = body
        if breakpoint["rule"] == "previous_turn":
            name = "input" if "input" in body else "messages"
            replies = [at for at, turn in enumerate(body[name]) if turn["role"] == "assistant"]
            if not replies:
                continue
            prompt, breakpoint = body | {name: body[name][: replies[-1]]}, wanted[-1]
        parts, at = find(prompt, breakpoint, edit["unmarkable"])
        entry = {form["field"]: form["value"] | ({"ttl": breakpoint["ttl"]} if breakpoint["ttl"] else {})}
        if form["follows_block"]:
            parts.insert(at + 1, entry)
        else:
            parts[at].update(entry)


def change_ttl(edit, body):
    for kind, value in marked(body):
        value["ttl"] = edit["fixed_ttl" if kind in ("tool", "system") else "moving_ttl"]


def lengthen(edit, body):
    padding = " example" * edit["words"]
    if edit["add_to"] == "last_tool":
        body["tools"][-1]["description"] += padding
    else:
        [parts for kind, parts in lists_of(body) if kind == "system" and parts][-1][-1]["text"] += padding


def to_responses(url, body):
    system = [{"role": "developer", "content": body["system"]}] if "system" in body else []
    turns = system + body["messages"]
    for turn in turns:
        for part in turn["content"]:
            part["type"] = "output_text" if turn["role"] == "assistant" else "input_text"
    if url.endswith("/converse"):
        host, _, model = url.removesuffix("/converse").partition("/model/")
        return f"{host}/openai/v1/responses", {"model": model, "input": turns}
    rest = {name: it for name, it in body.items() if name != "messages"}
    return url.replace("chat/completions", "responses"), rest | {"input": turns}


def to_messages(url, body):
    system, *turns = turns_of(body)
    for turn in turns_of(body):
        for part in turn["content"]:
            part["type"] = "text"
    moved = {"model": body["model"], "max_tokens": 1024, "system": system["content"], "messages": turns}
    return re.sub("(chat/completions|responses)$", "messages", url), moved


ON_BLOCKS = {
    "turn_on": place,
    "move_breakpoint": place,
    "change_ttl": change_ttl,
    "lengthen_prefix": lengthen,
}
MOVES = {"openai.responses": to_responses, "anthropic.messages": to_messages}
