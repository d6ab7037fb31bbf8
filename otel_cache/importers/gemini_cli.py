"""Gemini CLI's chats: one JSON document, or lines that write a message again whenever it changes."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from otel_cache.errors import OtelCacheError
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
from otel_cache.wire.formats.gemini import GenerateContent
from otel_cache.wire.values import name

_SESSION_FIELDS = ("sessionId", "projectHash")
# The chat's names for the counts, and the API's.
_COUNTS = {
    "input": "promptTokenCount",
    "cached": "cachedContentTokenCount",
    "tool": "toolUsePromptTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
}


class _Record(Struct, gc=False, rename={"session_id": "sessionId", "update": "$set"}):
    """A message, the session with its messages, or an update of the session."""

    id: str | None = None
    type: str | None = None
    timestamp: Timestamp = None
    model: Any = None
    tokens: dict[str, Any] | None = None
    session_id: str | None = None
    kind: Any = None
    messages: "list[_Record] | None" = None
    update: "_Record | None" = None


_RECORD = msgspec.json.Decoder(_Record)


def claims(source: Source) -> bool:
    if not all(f'"{field}"'.encode() in source.head for field in _SESSION_FIELDS):
        return False
    if source.is_array_or_indented:
        return source.head_text.startswith(b"{") and b'"messages"' in source.head
    return any(record.keys() >= set(_SESSION_FIELDS) for record in opening_records(source))


def read(source: Source, options: Options) -> Iterator[Item]:
    chat = _Chat()
    if source.is_array_or_indented:
        try:
            chat.take(source.read_json(_Record))
        except ValueError as error:
            raise OtelCacheError(f"{source.path}: {error}.") from None
    else:
        yield from read_records(source, _RECORD, chat.take)
    yield from calls_of(chat.turns.values(), options)


class _Chat:
    def __init__(self) -> None:
        self.turns: dict[str, Turn] = {}
        self._route = "main"
        self._newest: Turn | None = None
        # The time of the newest question or tool result, which the next request follows at once.
        self._asked: Timestamp = None
        self._is_resumed = False
        self._session_hash: str | None = None

    def take(self, record: _Record) -> None:
        record = record.update or record
        # Resuming names the session again.
        self._is_resumed |= bool(record.session_id and self._newest)
        if record.session_id:
            # The events of a resumed chat, or of a sub-agent, may name another session.
            self._session_hash = None if self._newest else session_hash(record.session_id)
        if record.kind == "subagent":
            self._route, self._session_hash = "subagent", None
        for message in record.messages or [record]:
            if message.type == "user":
                self._asked = message.timestamp
            elif message.tokens:
                self._take_answer(message, message.tokens)

    def _take_answer(self, message: _Record, tokens: dict[str, Any]) -> None:
        if not message.id:
            raise ValueError("a message with `tokens` has no `id`")
        if not (turn := self.turns.get(message.id)):
            timestamp = self._asked or message.timestamp
            call = new_call(
                client="gemini_cli", provider="gcp.gemini", api="gemini.generate", timestamp=timestamp
            )
            end_call(call, message.timestamp)
            call.route, call.model, call.session_hash = self._route, name(message.model), self._session_hash
            turn_name = f"{message.id} {message.timestamp}"
            turn = Turn(call=call, name=turn_name, previous=self._newest, is_resumed=self._is_resumed)
            self._newest = self.turns[message.id] = turn
            self._is_resumed = False
        self._asked = None
        GenerateContent(turn.call, {}).on_usage({field: tokens.get(own) for own, field in _COUNTS.items()})
