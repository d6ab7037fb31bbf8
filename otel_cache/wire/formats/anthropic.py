"""Anthropic Messages. Its input count leaves out reads and writes."""

import re
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from otel_cache.wire.formats.base import LONG_WRITE_HEADER, Format
from otel_cache.wire.values import count, mapping, mappings, word


class _Event(msgspec.Struct, gc=False):
    type: Any = None
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None
    diagnostics: Any = None
    message: Any = None
    error: Any = None


class _Pass(msgspec.Struct, gc=False):
    """The counts of one pass of the model over a prompt."""

    uncached: int | None = None
    read: int | None = None
    write: int | None = None
    long: int | None = None
    output: int | None = None

    @property
    def total(self) -> int:
        return (self.uncached or 0) + (self.read or 0) + (self.write or 0)


def _read_pass(usage: dict[str, Any]) -> _Pass:
    write, long = count(usage.get("cache_creation_input_tokens")), None
    if split := mapping(usage.get("cache_creation")):
        long = count(split.get("ephemeral_1h_input_tokens")) or 0
        if write is None:
            write = long + (count(split.get("ephemeral_5m_input_tokens")) or 0)
    return _Pass(
        uncached=count(usage.get("input_tokens")),
        read=count(usage.get("cache_read_input_tokens")),
        write=write,
        long=long,
        output=count(usage.get("output_tokens")),
    )


def _add(passes: list[_Pass]) -> _Pass:
    known = (
        [part for part in column if part is not None] for column in zip(*map(astuple, passes), strict=True)
    )
    return _Pass(*(sum(parts) if parts else None for parts in known))


class Messages(Format):
    decoder = msgspec.json.Decoder(_Event)
    needles = (b'"usage"', b'"message_stop"', b'"error"')
    plain_event = re.compile(rb"event: content_block_delta\ndata: [^\n]*+\n\n")

    _latest: _Pass | None = None
    _first_total: int = 0
    _stopped: bool = False

    def on_event(self, event: _Event, payload: bytes) -> None:
        kind = event.type
        if kind == "content_block_delta":
            self.saw_output = True
        elif kind == "message_start":
            message = mapping(event.message)
            self._on_message(_Event(*map(message.get, _Event.__struct_fields__)))
        elif kind == "error" or event.error:
            self.failed = True
        else:
            self._on_message(event)
            self._stopped |= kind == "message_delta"
            self.done |= kind == "message_stop"
            # A server tool's result is the only sign, in a whole body, that the model ran twice.
            if kind == "message" and payload.find(b'_tool_result"') >= 0:
                self.call.multi_pass = True

    def is_whole(self, reached_end: bool) -> bool:
        return self._stopped

    def _on_message(self, message: _Event) -> None:
        self.set_names(message.id, message.model, message.provider)
        if found := message.diagnostics:
            self.call.miss_reason = word(mapping(mapping(found).get("cache_miss_reason")).get("type"))
        if type(message.usage) is dict:
            self.on_usage(message.usage)

    def on_usage(self, usage: dict[str, Any]) -> None:
        call = self.call
        top = _read_pass(usage)
        if (before := self._latest) is not None:
            # Counts are running totals. Gateways fill those that they do not repeat with zeros.
            newer = top if top.total else _Pass(output=top.output)
            pairs = zip(astuple(before), astuple(newer), strict=True)
            top = _Pass(*[old if new is None else new for old, new in pairs])
        self._latest = top
        total = top.total
        # Imitators open with an estimate that has no cache counts, and correct it at the end.
        if before is None and top.read is not None:
            self._first_total = total
        first = self._first_total
        if iterations := mappings(usage["iterations"]) if "iterations" in usage else []:
            top, first = self._with_iterations(top, iterations)
            total = top.total
        if top.uncached is None:
            return
        if len(iterations) > 1 or 0 < first < total:
            call.multi_pass = True
            call.prompt_tokens = first if 0 < first != total else None
        long = count(self.headers.get(LONG_WRITE_HEADER)) if top.long is None else top.long
        self.set_counts(total, top.read, top.write, long, top.output)
        self.set_tier(usage.get("service_tier"))
        if "speed" in usage:
            call.speed = word(usage["speed"]) or call.speed
        if (geo := word(usage.get("inference_geo"))) not in (None, "not_available"):
            call.inference_geo = geo

    def _with_iterations(self, top: _Pass, iterations: list[dict[str, Any]]) -> tuple[_Pass, int]:
        """The bill on this call's model, and the length of the prompt as it was sent.

        The top level already sums the message passes, and omits compaction. An advisor's passes, and
        attempts that a fallback replaced, ran on other models and are left out.
        """
        passes: dict[Any, list[_Pass]] = {}
        for iteration in iterations:
            passes.setdefault(word(iteration.get("type")), []).append(_read_pass(iteration))
        answers = passes.get("fallback_message") or passes.get("message", [])
        compactions = passes.get("compaction", [])
        if answers and (long := _add(answers).long) is not None:
            top = replace(top, long=long)
        if fallback := [each.get("model") for each in iterations if each.get("type") == "fallback_message"]:
            self.set_names(None, fallback[-1])
        return _add([top, *compactions]), [*compactions, *answers, top][0].total
