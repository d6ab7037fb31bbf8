"""Follows each attempt at a call in the application's process, and tells the outputs of its progress."""

import atexit
import os
import re
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from otel_cache.capture.ancestry import current_context, current_span, is_suppressed
from otel_cache.capture.caller import find_caller
from otel_cache.capture.guard import guarded, report, run_aside
from otel_cache.capture.naming import find_route
from otel_cache.exchange import Exchange
from otel_cache.hash_key import load_hash_key
from otel_cache.prompt.memo import shared_memo
from otel_cache.wire.endpoints import recognize

_ABANDON_WAIT_S = 0.5

# The body, if it can be read without using it up, and the `REQUEST_HEADERS` that are present.
ReadRequest = Callable[[], tuple[bytes | None, Mapping[str, str]]]
# What a wrapped client calls with a request's method and URL. None leaves the request alone.
Begin = Callable[[str, object, ReadRequest], "Attempt | None"]


class Listener:
    """Follows one attempt. It must not keep a reference to it."""

    __slots__ = ()

    def sent(self, attempt: "Attempt") -> None:
        """The response has begun or the request has failed, in the same task as `Output.listen`."""

    def changed(self, attempt: "Attempt") -> None:
        """The call has new facts, which the application has not seen yet."""

    def finished(self, attempt: "Attempt") -> None:
        """Called once."""


class Output:
    """Somewhere that calls go: spans, metrics or the store."""

    needs_prompt = True

    def wants(self, parent: Any) -> bool:
        """Whether a call made under this span would be recorded."""
        return True

    def listen(self, attempt: "Attempt") -> Listener:
        """The request is about to go out."""
        raise NotImplementedError


class Recorder:
    """Starts an attempt for each request that is an LLM call."""

    outputs: Sequence[Output] = ()

    def configure(self) -> None:
        self._memo = shared_memo(load_hash_key())
        listed = os.environ.get("OTEL_CACHE_EXCLUDED_URLS", os.environ.get("OTEL_PYTHON_EXCLUDED_URLS", ""))
        self._excluded = [pattern.strip() for pattern in listed.split(",") if pattern.strip()]

    def begin(self, method: str, url: object, read: ReadRequest) -> "Attempt | None":
        # Here and in Attempt, `try` stands for `guarded`, whose own call would be a good part of the cost.
        try:
            if not self.outputs or (call := recognize(method, address := str(url))) is None:
                return None
            # One client can run on another, as httpx does on aiohttp. The outer one records.
            if _in_flight.get() or (self._excluded and self._is_excluded(address)):
                return None
            parent = None
            if context := current_context():
                if is_suppressed(context):
                    return None
                parent = current_span(context)
            # InvokeModel serves embeddings too, and only the body tells.
            needs_body = only_body_tells = call.api == "bedrock.invoke"
            outputs = []
            for output in self.outputs:
                if output.wants(parent):
                    outputs.append(output)
                    needs_body |= output.needs_prompt
            if not outputs:
                return None
            exchange = Exchange(call)
            body, headers = read() if needs_body else (None, {})
            exchange.read_sender(address, headers, self._memo.key)
            if body:
                exchange.read_request(body, self._memo, headers.get("anthropic-beta"))
            if not exchange.confirmed and (body or only_body_tells):
                return None
            # This method, and the client's hook.
            caller = find_caller(own_frames=2)
            call.route, call.call_site = find_route(caller, parent), caller.site
            # A framework can hand its call to LiteLLM in a task of its own. Then only its header names it.
            if caller.client and not (caller.client == "litellm" and call.client):
                call.client = caller.client
            return Attempt(exchange, method, address, context, parent, caller.counted_elsewhere, outputs)
        except Exception as error:
            report(error)
            return None

    def _is_excluded(self, url: str) -> bool:
        return any(re.search(pattern, url) for pattern in self._excluded)


# Not empty while a request is being sent. Tasks started meanwhile inherit the list, and see it emptied.
_in_flight: ContextVar[list[bool] | None] = ContextVar("otel_cache.in_flight", default=None)


class Attempt:
    """One HTTP request, until the last byte that the application reads: its exchange, caller and clock.

    Used as a context manager around sending the request. No method raises.
    """

    def __init__(
        self,
        exchange: Exchange,
        method: str,
        url: str,
        context: Any,
        parent: Any,
        counted_elsewhere: bool,
        outputs: Sequence[Output],
    ) -> None:
        self.is_open = False
        self.exchange, self.call = exchange, exchange.call
        # The URL is whole, so it can hold a credential.
        self.method, self.url = method, url
        # OpenTelemetry's context, the span in it, and the span that an output has put the call on.
        self.context, self.parent = context, parent
        self.span: Any = None
        self.counted_elsewhere = counted_elsewhere
        self.error_type: str | None = None
        self._outputs = outputs
        self._listeners: list[Listener] = []
        self._process = os.getpid()
        self._flight = [True]
        self.call.start_us = time.time_ns() // 1000
        self._began_ns = time.perf_counter_ns()

    def __enter__(self) -> None:
        _in_flight.set(self._flight)
        _open[id(self)] = weakref.ref(self)
        self.is_open = True
        for output in self._outputs:
            try:
                self._listeners.append(output.listen(self))
            except Exception as error:
                report(error)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._flight.clear()
        # The garbage collector closes a coroutine from some other context, which is not ours to restore.
        if kind is not GeneratorExit:
            self._tell("sent")
        if error is not None:
            self.abandon(error)

    def respond(self, status: int, headers: Mapping[str, str]) -> bool:
        """Takes the response's head. True if the body is wanted."""
        if not self.exchange.respond(status, headers):
            self.error_type = str(status)
            self.end()
            return False
        _abandon_at_exit()
        return True

    def feed(self, chunk: bytes) -> None:
        """Takes each chunk before the application does, as an SDK may end its own span upon the last one."""
        exchange = self.exchange
        try:
            changed = exchange.feed(chunk, None if exchange.saw_output else self.elapsed_us())
            if exchange.done:
                self.end()
            elif changed:
                self._tell("changed")
        except Exception as error:
            report(error)
            self.abandon()

    def end(self, *, reached_end: bool = True) -> None:
        """The body has been read to its end, or no more of it will be."""
        # Popping is atomic, so only one of several threads gets past this.
        if _open.pop(id(self), None) is None:
            return
        self.is_open = False
        try:
            is_call = self.exchange.finish(self.elapsed_us(), reached_end=reached_end) is not None
        except Exception as error:
            report(error)
            # Its span is open, and must still be ended.
            is_call = self.exchange.confirmed
        if is_call:
            self._tell("finished")

    @guarded
    def abandon(self, error: BaseException | None = None) -> None:
        """The request failed, or the response was closed or dropped before its end."""
        if not self.is_open or os.getpid() != self._process:
            return
        if error is not None and not isinstance(error, GeneratorExit):
            self.error_type = type(error).__qualname__
        # The garbage collector can get here while this thread holds a lock of the OpenTelemetry SDK.
        finish = partial(self.end, reached_end=False)
        if not run_aside(finish, _ABANDON_WAIT_S):
            finish()

    def __del__(self) -> None:
        if self.is_open:
            self.abandon()

    def elapsed_us(self) -> int:
        return (time.perf_counter_ns() - self._began_ns) // 1000

    def _tell(self, event: str) -> None:
        for listener in self._listeners:
            try:
                getattr(listener, event)(self)
            except Exception as error:
                report(error)


# The attempts that have not ended, by their ids.
_open: dict[int, "weakref.ref[Attempt]"] = {}


@cache
def _abandon_at_exit() -> None:
    """Called at the first response, so that the handler runs before the tracer provider's."""

    @atexit.register
    def abandon_responses() -> None:
        for reference in list(_open.values()):
            if (attempt := reference()) and attempt.exchange.status is not None:
                attempt.abandon()
