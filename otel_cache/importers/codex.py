"""Codex's rollouts. A call is a `token_count` event, often written twice. Newer versions add a record."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from otel_cache.importers.protocol import Item, Options
from otel_cache.importers.sessions import (
    Timestamp,
    calls_of,
    end_call,
    new_call,
    opening_records,
    read_records,
)
from otel_cache.importers.sessions.links import Turn
from otel_cache.importers.source import Source
from otel_cache.spans.counted import session_hash
from otel_cache.wire.formats.base import settle_counts
from otel_cache.wire.values import count, mapping, name

_LINE_TYPES = (b'"session_meta"', b'"turn_context"', b'"response_item"', b'"event_msg"')


class _Usage(Struct, frozen=True, gc=False):
    """The input includes reads and writes."""

    input_tokens: int
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    output_tokens: int | None = None


class _Info(Struct, gc=False):
    total_token_usage: _Usage | None = None
    last_token_usage: _Usage | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    role: Any = None
    model: Any = None
    # Of `session_meta`.
    id: Any = None
    cli_version: Any = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    source: Any = None
    # Of `token_count`.
    info: _Info | None = None
    # Of `token_usage_record`.
    response_id: Any = None
    usage: _Usage | None = None
    thread_token_usage: _Usage | None = None


class _Line(Struct, gc=False):
    type: str | None = None
    timestamp: Timestamp = None
    payload: _Payload | None = None


_LINE = msgspec.json.Decoder(_Line, strict=False)


def claims(source: Source) -> bool:
    return any(
        "payload" in record and bytes(record.get("type", b"")) in _LINE_TYPES
        for record in opening_records(source)
    )


def read(source: Source, options: Options) -> Iterator[Item]:
    rollout = _Rollout()
    yield from read_records(source, _LINE, rollout.take)
    yield from calls_of(rollout.turns, options)


class _Rollout:
    """A fork, or a sub-agent's file, repeats its ancestors' events with new times and without their records.

    So a call is named by its counts and its oldest ancestor, which makes a repeat a copy of the original.
    """

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._session: _Payload | None = None
        self._ancestor: str | None = None
        self._is_fork = self._is_compacted = self._has_records = False
        self._model: str | None = None
        self._total: _Usage | None = None
        # The input of the newest record, whose event is no further call.
        self._recorded_tokens = 0
        # The time of the newest input, and of the one that the current answer follows.
        self._asked: Timestamp = None
        self._started: Timestamp = None
        # The time of the newest output. An event with the counts may wait for the tools to finish.
        self._answered: Timestamp = None

    def take(self, line: _Line) -> None:
        payload = line.payload or _Payload()
        if line.type == "session_meta":
            self._take_session(payload)
        elif line.type == "turn_context":
            self._model = name(payload.model) or self._model
        elif line.type == "compacted":
            self._is_compacted = True
        elif line.type == "response_item":
            if payload.role in ("user", "developer") or str(payload.type).endswith("_output"):
                self._asked = line.timestamp
                # A question ends any answer that was broken off before its counts.
                self._started = None if payload.role else self._started
            elif payload.role or payload.type == "reasoning" or str(payload.type).endswith("_call"):
                self._started, self._answered = self._started or self._asked, line.timestamp
        elif line.type == "token_usage_record" and payload.usage:
            # All that a fork holds before its first record is repeated.
            if self._is_fork and not self._has_records:
                self.turns.clear()
            self._has_records, self._recorded_tokens = True, payload.usage.input_tokens
            self._add(line, payload, payload.usage, payload.thread_token_usage)
        elif payload.type == "token_count" and payload.info and (usage := payload.info.last_token_usage):
            total = payload.info.total_token_usage
            if usage.input_tokens not in (0, self._recorded_tokens) and (total or usage) != self._total:
                self._add(line, payload, usage, total)
            self._total = total or usage

    def _take_session(self, session: _Payload) -> None:
        spawn = mapping(mapping(mapping(session.source).get("subagent")).get("thread_spawn"))
        parent = session.forked_from_id or session.parent_thread_id or spawn.get("parent_thread_id")
        self._session = self._session or session
        self._ancestor = str(parent or session.id)
        self._is_fork |= bool(parent)

    def _add(self, line: _Line, payload: _Payload, usage: _Usage, total: _Usage | None) -> None:
        timestamp = self._started or line.timestamp
        call = new_call(client="codex", provider="openai", api="openai.responses", timestamp=timestamp)
        if self._started:
            end_call(call, self._answered)
        session = self._session or _Payload()
        call.route = "subagent" if "subagent" in mapping(session.source) else "main"
        call.version = name(session.cli_version)
        call.model, call.response_id = name(payload.model) or self._model, name(payload.response_id)
        read, written = usage.cached_input_tokens, usage.cache_write_input_tokens
        if any(count(it) != it for it in astuple(usage)):
            raise ValueError("a count of tokens is negative, or too large for one call")
        settle_counts(call, usage.input_tokens, read, written, None, usage.output_tokens)
        # A repeat may have the original's time, and the original is to win.
        call.distance += self._is_fork
        call.session_hash = None if self._is_fork else session_hash(session.id)
        turn_name = f"{self._ancestor} {astuple(usage)} {astuple(total) if total else line.timestamp}"
        self.turns.append(
            Turn(
                call=call,
                name=call.response_id if self._is_fork and call.response_id else turn_name,
                previous=self.turns[-1] if self.turns else None,
                follows_compaction=self._is_compacted,
            )
        )
        self._started, self._is_compacted = None, False
