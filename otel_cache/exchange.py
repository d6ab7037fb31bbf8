"""The one way from the bytes of a request and its response to a Call.

It does no I/O, reads no clock and never waits. Its caller hands over the bytes and the time, and so can be
a hook in an HTTP client, a reader of files or an event loop.
"""

from collections.abc import Callable, Mapping

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.prompt.memo import Memo
from otel_cache.prompt.request import read_request
from otel_cache.wire.compression import Inflate, inflater
from otel_cache.wire.formats.anthropic import Messages
from otel_cache.wire.formats.base import FORMAT_HEADERS, Format
from otel_cache.wire.formats.bedrock import BEDROCK_HEADERS, Converse, Invoke
from otel_cache.wire.formats.gemini import CachedContent, GenerateContent, Interactions
from otel_cache.wire.formats.openai import Chat, Responses
from otel_cache.wire.framing import FRAMINGS, Document, EventStream, Framing
from otel_cache.wire.sender import account_of, client_of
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
_CACHE_OPERATIONS = ("cache_create", "cache_update", "cache_delete")
_SUCCESS = range(200, 300)
# Anthropic keeps a cache for each workspace, and OpenAI one for all the projects of an organisation.
_WORKSPACE_HEADERS = ("anthropic-workspace-id", "anthropic-organization-id", "openai-organization")
# Hugging Face's router names the provider, LiteLLM the deployment, and Portkey the target of its config.
_UPSTREAM_HEADERS = ("x-inference-provider", "x-litellm-model-id", "x-portkey-last-used-option-index")
# No other header of a response is read.
RESPONSE_HEADERS = frozenset(
    ("content-encoding", *_WORKSPACE_HEADERS, *_UPSTREAM_HEADERS, *FORMAT_HEADERS, *BEDROCK_HEADERS)
)
# White space, and the byte order mark.
_BLANK = b" \t\r\n\xef\xbb\xbf"


class Exchange:
    """Completes the call that `wire.endpoints.recognize` began. Bad bytes never make it raise.

    Call `read_sender`, `read_request`, `respond`, `feed` for each chunk, and `finish`. All but the last can
    be left out. Times count from when the request was sent.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        # Other APIs have paths like a model's. Only a prompt, or usage in the response, settles which it is.
        self.confirmed = call.operation != "inference"
        self.status: int | None = None
        # The first event with real output has been fed. No later chunk needs its time.
        self.saw_output = False
        # Once set, a quick test for the chunks that need not be fed, as nearly all of a stream's are.
        self.can_skip: Callable[[bytes], object] | None = None
        # The response's last event or byte has been fed, as far as its format tells.
        self.done = False
        self._reading = False
        self._format: Format | None = None
        self._framing: Framing | None = None
        self._inflate: Inflate | None = None

    def read_sender(self, url: str, headers: Mapping[str, str], key: HashKey) -> None:
        """Takes the request's headers, with names in lower case."""
        self.call.account = account_of(url, headers, key)
        self.call.client = client_of(headers.get("user-agent", ""))

    def read_request(self, body: bytes, memo: Memo, betas: str | None = None) -> None:
        """`betas` is the `anthropic-beta` header."""
        self.confirmed |= read_request(self.call, body, memo, betas)

    def respond(self, status: int, headers: Mapping[str, str]) -> bool:
        """True if the body is wanted. Header names are lower case. Omit content-encoding once decoded."""
        call, self.status = self.call, status
        if headers:
            call.workspace = name(next(filter(None, map(headers.get, _WORKSPACE_HEADERS)), call.workspace))
            call.upstream = name(next(filter(None, map(headers.get, _UPSTREAM_HEADERS)), None))
        # An error's body is never read: it can quote the prompt, and holds no usage.
        if status in _SUCCESS:
            kind = CachedContent if call.operation in _CACHE_OPERATIONS else _FORMATS[call.api]
            self._format, self._reading = kind(call, headers), True
            if encoding := headers.get("content-encoding"):
                self._inflate = inflater(encoding)
        return self._reading

    def feed(self, chunk: bytes, elapsed_us: int | None = None) -> bool:
        """True if the chunk told something new: usage, ids, or that the output has begun."""
        events = self._format
        if events is None or not (self._reading and chunk):
            return False
        events.changed = False
        try:
            if self._inflate is not None:
                for piece in self._inflate(chunk):
                    self._take(piece, events)
            elif self._framing is not None:
                self._framing.feed(chunk)
            else:
                self._take(chunk, events)
        # Each decompressor has errors of its own. Past the damage nothing can be trusted.
        except Exception:
            self._reading = False
        self.done = events.done
        if self.saw_output or not events.saw_output:
            return events.changed
        self.saw_output = True
        self.call.ttft_us = elapsed_us if self.call.streamed else None
        if events.plain_event and type(self._framing) is EventStream and self._inflate is None:
            self.can_skip = self._framing.is_plain
        return True

    def finish(self, elapsed_us: int | None = None, *, reached_end: bool = True) -> Call | None:
        """The call, or None if nothing showed that this was one."""
        call, events, framing = self.call, self._format, self._framing
        self._reading, self._framing, self._inflate = False, None, None
        call.duration_us, call.outcome = elapsed_us, "incomplete"
        if framing is not None and framing.pending:
            framing.finish()
        has_begun = call.input_tokens is not None or call.response_id is not None
        if events is None or (events.failed and not (events.saw_output or has_begun)):
            call.outcome = "rejected"
        elif not events.failed and (events.done or events.is_whole(reached_end)):
            call.outcome = "complete"
        return call if self.confirmed or call.input_tokens is not None else None

    def _take(self, data: bytes, events: Format) -> None:
        """The first byte that is not blank tells how the body is framed."""
        if self._framing is None:
            data = bytes(data).lstrip(_BLANK)
            if not data:
                return
            self._framing = FRAMINGS.get(data[0], EventStream)(events)
            if type(self._framing) is not Document:
                self.call.streamed = True
        if data:
            self._framing.feed(data)
