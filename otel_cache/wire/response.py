"""Reads a response's usage and ids as its bytes pass, whole or streamed."""

from collections.abc import Callable, Mapping

from otel_cache.call import Call
from otel_cache.wire.compression import inflater
from otel_cache.wire.formats.anthropic import Messages
from otel_cache.wire.formats.base import Format
from otel_cache.wire.formats.bedrock import Converse, Invoke
from otel_cache.wire.formats.gemini import CachedContent, GenerateContent, Interactions
from otel_cache.wire.formats.openai import Chat, Responses
from otel_cache.wire.framing import Document, EventStream, Framing, framing_for
from otel_cache.wire.values import name

_FORMATS: dict[str | None, Callable[[Call, Mapping[str, str]], Format]] = {
    "anthropic.messages": Messages,
    "openai.chat": Chat,
    "openai.responses": Responses,
    "bedrock.converse": Converse,
    "bedrock.invoke": Invoke,
    "gemini.generate": GenerateContent,
    "gemini.interactions": Interactions,
}
_WORKSPACE_HEADERS = ("anthropic-workspace-id", "anthropic-organization-id", "openai-organization")
_BLANK = b" \t\r\n\xef\xbb\xbf"


class ResponseReader:
    """Writes into `call`. Header names are lower case; leave out content-encoding for decoded bytes."""

    __slots__ = ("_call", "_framing", "_inflate", "_reading", "accepted", "format")

    def __init__(self, call: Call, status: int, headers: Mapping[str, str]) -> None:
        self._call = call
        # An error's body is never read: it can quote the prompt, and holds no usage.
        self.accepted = self._reading = 200 <= status < 300
        kind = CachedContent if call.operation.startswith("cache_") else _FORMATS[call.api]
        self.format = kind(call, headers if self.accepted else {})
        self._framing: Framing | None = None
        self._inflate = None
        if headers:
            if encoding := headers.get("content-encoding"):
                self._inflate = inflater(encoding)
            call.workspace = name(next(filter(None, map(headers.get, _WORKSPACE_HEADERS)), call.workspace))

    def plain_chunk_test(self) -> Callable[[bytes], object] | None:
        """Once output has begun: a quick test for the chunks that hold only more of it."""
        plain = self.format.plain_event
        return plain.fullmatch if plain and type(self._framing) is EventStream and not self._inflate else None

    def feed(self, chunk: bytes) -> bool:
        """True when this chunk changed the usage or the ids. Never raises on bad bytes."""
        if not (self._reading and chunk):
            return False
        target = self.format
        target.changed = False
        try:
            if self._inflate is not None:
                for piece in self._inflate(chunk):
                    self._take(piece)
            elif self._framing is not None:
                self._framing.feed(chunk)
            else:
                self._take(chunk)
        # Each decompressor has errors of its own. Past the damage nothing can be trusted.
        except Exception:
            self._reading = False
        return target.changed

    def finish(self, reached_end: bool) -> None:
        """Parses what is buffered, and sets the call's outcome."""
        call, target = self._call, self.format
        call.outcome = "incomplete"
        framing, self._framing, self._inflate = self._framing, None, None
        if framing is not None:
            framing.finish()
        self._reading = False
        began = target.saw_output or call.input_tokens is not None or call.response_id is not None
        if not self.accepted or (target.failed and not began):
            call.outcome = "rejected"
        elif not target.failed and (target.done or target.is_whole(reached_end)):
            call.outcome = "complete"

    def _take(self, data: bytes) -> None:
        if self._framing is None:
            data = bytes(data).lstrip(_BLANK)
            if not data:
                return
            self._framing = framing_for(data[0], self.format)
            if type(self._framing) is not Document:
                self._call.streamed = True
        if data:
            self._framing.feed(data)
