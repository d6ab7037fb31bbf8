"""Follows a verdict's advice as a user would: by editing the requests that the application sends."""

import copy
from dataclasses import replace
from itertools import chain
from os.path import commonprefix
from urllib.parse import unquote

from otel_cache.demo import rendering
from otel_cache.demo.text import prose
from tests.support.workloads import sends_of

TTL_NAMES = {seconds: name for name, seconds in rendering.TTL_SECONDS.items()}
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")


class Editor:
    """A request body whose blocks can be found by path, marked and split. `body()` gives the result."""

    def __init__(self, send):
        self._body = body = copy.deepcopy(send.body)
        self._api = send.url.rsplit("/", 1)[1]
        self.openai = self._api in ("completions", "responses")
        self.turns = body.get("messages") or body["input"]
        self.sections = {
            "tools": body.get("toolConfig", body).get("tools", []),
            "system": body.get("system", []),
        }
        self.sections |= {f"messages[{at}]": turn["content"] for at, turn in enumerate(self.turns)}
        self.marked = []
        for parts in self.sections.values():
            self._lift_markers(parts)
        if automatic := body.pop("cache_control", None):
            self.mark(self.blocks()[-1], automatic.get("ttl", "5m"))

    def _lift_markers(self, parts):
        for part in list(parts):
            if "cachePoint" in part:
                at = parts.index(part)
                self.mark(parts[at - 1], parts.pop(at)["cachePoint"]["ttl"])
            for key in MARKER_KEYS:
                if key in part:
                    self.mark(part, part.pop(key)["ttl"])

    def blocks(self):
        return [part for parts in self.sections.values() for part in parts]

    def mark(self, part, ttl):
        if part is not None and all(part is not other for other, _ in self.marked):
            self.marked.append((part, ttl))

    def option(self, **options):
        self._body["prompt_cache_options"] = self._body.get("prompt_cache_options", {}) | options

    def is_head(self, part):
        """Whether a block keeps its place from call to call, unlike the end of a conversation."""
        opening = [*self.sections["tools"], *self.sections["system"]]
        for turn in self.turns:
            opening += turn["content"] if turn["role"] == "developer" else turn["content"][:-1]
            if turn["role"] != "developer":
                break
        return any(part is other for other in opening)

    def find(self, marker, moving_rule="last_block"):
        """The block that a marker of the advice names, or None if this request has no such block."""
        if marker["rule"] == "fixed":
            return self._fixed(marker)
        if marker["rule"] != "previous_turn":
            return self._from_the_end(marker["rule"], len(self.turns))
        replies = [at for at, turn in enumerate(self.turns) if turn["role"] == "assistant"]
        return self._from_the_end(moving_rule, replies[-1]) if replies else None

    def _from_the_end(self, rule, turn_count):
        contents = [turn["content"] for turn in self.turns[:turn_count]]
        blocks = [*self.sections["tools"], *self.sections["system"], *chain.from_iterable(contents)]
        skipped = {"last_block": 0, "before_last_block": 1, "before_last_message": len(contents[-1])}[rule]
        return blocks[-1 - skipped] if skipped < len(blocks) else None

    def _fixed(self, marker):
        where = marker["where"].replace("input[", "messages[")
        section, _, index = where.rstrip("]").partition("[")
        if section == "messages":
            parts, at = self.sections.get(where, []), marker.get("block")
        else:
            parts, at = self.sections[section], int(index) if index else None
        at = len(parts) - 1 if at is None else at
        if not 0 <= at < len(parts):
            return None
        if marker.get("byte") and "text" in parts[at]:
            text = parts[at]["text"]
            head, tail = text[: marker["byte"]], text[marker["byte"] :]
            if tail:
                parts.insert(at, {**parts[at], "text": head})
                parts[at + 1]["text"] = tail
        return parts[at]

    def body(self):
        for part, ttl in self.marked:
            if self._api == "converse":
                parts, at = next(
                    (parts, at)
                    for parts in self.sections.values()
                    for at, it in enumerate(parts)
                    if it is part
                )
                parts.insert(at + 1, {"cachePoint": {"type": "default", "ttl": ttl}})
            elif self.openai:
                part["prompt_cache_breakpoint"] = {"mode": "explicit", "ttl": ttl}
            else:
                part["cache_control"] = {"type": "ephemeral", "ttl": ttl}
        return self._body


def _place(editor, change, fixed_parts):
    head_ttl = next((ttl for part, ttl in editor.marked if editor.is_head(part)), None)
    tail_ttl = next((ttl for part, ttl in editor.marked if not editor.is_head(part)), None)
    default = "30m" if editor.openai else "5m"
    editor.marked = []
    moving = [
        it["rule"] for it in change.get("markers") or [] if it["rule"] not in ("fixed", "previous_turn")
    ]
    for marker in sorted(change.get("markers") or [], key=lambda marker: marker["rule"] != "fixed"):
        part = editor.find(marker, *moving)
        if marker["rule"] == "fixed":
            fixed_parts.append(part)
            editor.mark(part, head_ttl or tail_ttl or default)
        else:
            editor.mark(part, tail_ttl or head_ttl or default)
    if editor.openai:
        editor.option(mode="explicit")


def _set_lifetimes(editor, change, is_head):
    head, tail = (TTL_NAMES[change[name]] for name in ("head_ttl_s", "tail_ttl_s"))
    editor.marked = [(part, head if is_head(part) else tail) for part, _ in editor.marked]
    if editor.openai:
        editor.option(ttl=tail)


def _edit(send, changes):
    editor, fixed_parts = Editor(send), []
    is_head = editor.is_head
    for action in ("turn_on", "move_breakpoint", "turn_off"):
        if action in changes:
            _place(editor, changes[action], fixed_parts)
    for action in ("lengthen_prefix", "stabilize_prefix", "warm_first", "change_ttl", "keep_warm"):
        if changes.get(action, {}).get("markers"):
            _place(editor, changes[action], fixed_parts)
    if fixed_parts:
        is_head = lambda part: any(part is fixed for fixed in fixed_parts)  # noqa: E731
    if "change_ttl" in changes:
        _set_lifetimes(editor, changes["change_ttl"], is_head)
    if "lengthen_prefix" in changes:
        first = next(part for part in editor.blocks() if "text" in part)
        padding = rendering.tokenize(prose(f"{send.service}/padding", 9000))
        first["text"] += " ".join(padding[: changes["lengthen_prefix"]["pad_tokens"]])
    return replace(send, body=editor.body())


def _hold_fan_outs(sends):
    answering_s = float("-inf")
    for send in sends:
        if send.start_s < answering_s:
            yield replace(send, start_s=answering_s)
        else:
            answering_s = send.start_s + send.ttft_s + 0.001
            yield send


def _content(send):
    """Each block's text, and how many of the blocks lie within the last breakpoint."""
    if "anthropic" in send.url:
        blocks, automatic = rendering.claude_blocks(send.body), False
    else:
        blocks = [*rendering.openai_head(send.body), *rendering.openai_history(send.body)]
        automatic = send.body.get("prompt_cache_options", {}).get("mode") != "explicit"
    marked = [at + 1 for at, block in enumerate(blocks) if block.marker_ttl_s or automatic]
    return [block.text for block in blocks], max(marked, default=0)


def _refreshes(sends, change, end_s):
    contents = [_content(send) for send in sends]
    for at, (send, (texts, marked)) in enumerate(zip(sends, contents, strict=True)):
        uses = (
            later.start_s
            for later, (others, _) in zip(sends[at + 1 :], contents[at + 1 :], strict=True)
            if others[:marked] == texts[:marked]
        )
        until_s = next(uses, end_s)
        for count in range(1, change["max_refreshes"] + 1):
            if marked and (start_s := send.start_s + count * change["refresh_every_s"]) < until_s:
                yield replace(send, start_s=start_s, reply="")


def _changes_for(workload, model, changes):
    """Where a route mixes several prompts, a change carries the `seeds` of the workloads that it is for."""
    return {
        change["action"]: change
        for change in changes
        if (change["route"], change["model"]) == (workload.route, model)
        and workload.seed in change.get("seeds", [workload.seed])
    }


def _split_where_sharing_ends(change, sends):
    """The advice gives a byte up to which the block is shared, and says to split where the sharing ends."""
    markers = []
    for marker in change.get("markers") or []:
        if marker.get("byte"):
            texts = [Editor(send).find(marker | {"byte": None})["text"] for send in sends]
            shared = len(commonprefix(texts))  # noqa: RUF071
            assert marker["byte"] <= shared * 1.02, f"{marker} is past the shared {shared} bytes"
            marker = marker | {"byte": shared}
        markers.append(marker)
    return change | {"markers": markers}


def _model(send):
    return send.body.get("model") or unquote(send.url.split("/")[-2])


def _follow(workload, changes):
    mended = replace(
        workload, stabilized="stabilize_prefix" in _changes_for(workload, workload.model, changes)
    )
    sends = sends_of(mended)
    for model in dict.fromkeys(map(_model, sends)):
        group = [send for send in sends if _model(send) == model]
        own = _changes_for(workload, model, changes)
        own = {action: _split_where_sharing_ends(change, group) for action, change in own.items()}
        group = [_edit(send, own) for send in group] if own else group
        if "warm_first" in own:
            group = list(_hold_fan_outs(group))
        yield from group
        if "keep_warm" in own:
            yield from _refreshes(group, own["keep_warm"], group[-1].start_s)


def follow(workloads, changes):
    """The requests that the workloads send once the changes are made."""
    return [send for workload in workloads for send in _follow(workload, changes)]
