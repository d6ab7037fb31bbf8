"""The one way from the bytes of a request and its response to a Call.

It does no I/O, reads no clock and never waits. Its caller hands over the bytes and the time, and so can be
a hook in an HTTP client, a reader of files or an event loop.
"""

from collections.abc import Callable, Mapping

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.wire.request import read_request
from otel_cache.wire.response import ResponseReader


class Exchange:
    """Completes the call that `wire.endpoints.recognize` began. Bad bytes never make it raise.

    Call `read_request`, `respond`, `feed` for each chunk, and `finish`. All but the last can be left out.
    """

    __slots__ = ("_awaits_output", "_response", "call", "can_skip", "confirmed", "done", "status")

    def __init__(self, call: Call) -> None:
        self.call = call
        # Other APIs have paths like a model's. Only a prompt, or usage in the response, settles which it is.
        self.confirmed = call.operation != "inference"
        self.status: int | None = None
        # Once set, a quick test for the chunks that need not be fed, as nearly all of a stream's are.
        self.can_skip: Callable[[bytes], object] | None = None
        # The response's last event or byte has been fed, as far as its format tells.
        self.done = False
        self._response: ResponseReader | None = None
        self._awaits_output = True

    def read_request(self, body: bytes, key: HashKey, betas: str | None = None) -> None:
        """`betas` is the `anthropic-beta` header."""
        self.confirmed |= read_request(self.call, body, key, {"anthropic-beta": betas or ""})

    def respond(self, status: int, headers: Mapping[str, str]) -> bool:
        """True if the body is wanted. Header names are lower case. Omit content-encoding once decoded."""
        self.status = status
        self._response = response = ResponseReader(self.call, status, headers)
        return response.accepted

    def feed(self, chunk: bytes, elapsed_us: int | None = None) -> bool:
        """True if the chunk told something new about the call. Time counts from when the request was sent."""
        response = self._response
        if response is None:
            return False
        changed = response.feed(chunk)
        self.done = response.format.done
        if self._awaits_output and response.format.saw_output:
            self._awaits_output = False
            self.call.ttft_us = elapsed_us if self.call.streamed else None
            self.can_skip = response.plain_chunk_test()
            return True
        return changed

    def finish(self, elapsed_us: int | None = None, *, reached_end: bool = True) -> Call | None:
        """The call, or None if nothing showed that this was one."""
        call, response, self._response = self.call, self._response, None
        call.duration_us = elapsed_us
        if response is None:
            call.outcome = "rejected"
        else:
            response.finish(reached_end)
        return call if self.confirmed or call.input_tokens is not None else None
