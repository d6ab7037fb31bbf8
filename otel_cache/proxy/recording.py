"""Makes a record of each call that passes. Nothing here raises: a fault in recording never fails a call."""

import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from otel_cache.call import Call
from otel_cache.capture.guard import guarded
from otel_cache.exchange import Exchange
from otel_cache.hash_key import load_hash_key
from otel_cache.launch.handover import HttpSpan, RunRecord
from otel_cache.prompt.memo import Memo
from otel_cache.proxy.headers import OUR_HEADERS, as_text
from otel_cache.wire.compression import inflater
from otel_cache.wire.endpoints import recognize, url_pattern

_MAX_LABEL_LENGTH = 200
_MAX_DECODED_BYTES = 64 << 20
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-").match

recognize_call = guarded(recognize)


@dataclass(frozen=True, kw_only=True)
class Label:
    """Where a call's service, version or route comes from, unless our own header gives it."""

    header: str | None = None
    default: str | None = None


class Recorder:
    def __init__(
        self, save: Callable[[RunRecord], object], labels: Mapping[str, Label], *, forwards: bool
    ) -> None:
        """`labels` go by the field of `Call` that they fill. With `forwards`, records can become spans."""
        self.save, self.forwards = save, forwards
        self._labels = labels
        self._memo = Memo(load_hash_key())

    @guarded
    def begin(
        self, call: Call, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> "Recording | None":
        """None if the body shows that it is no call. `headers` must ignore case."""
        call.start_us, call.sample_rate = time.time_ns() // 1000, 1.0
        # Ahead of the program's own span of this call, which takes the proxy for the provider.
        call.distance = -1
        call.span_id = os.urandom(_SPAN_ID_BYTES).hex()
        if parent := _TRACEPARENT(headers.get("traceparent", "")):
            call.trace_id, call.parent_span_id = parent.groups()
        else:
            call.trace_id = os.urandom(_TRACE_ID_BYTES).hex()
        for field, label in self._labels.items():
            given = headers.get(OUR_HEADERS + field) or (label.header and headers.get(label.header))
            setattr(call, field, as_text(given)[:_MAX_LABEL_LENGTH] if given else label.default)
        exchange = Exchange(call)
        exchange.read_sender(url, headers, self._memo.key)
        if decoded := _decode(body, headers.get("content-encoding", "")):
            exchange.read_request(decoded, self._memo, headers.get("anthropic-beta"))
            if not exchange.confirmed:
                return None
        return Recording(self, exchange, method, url)


class Recording:
    """One call, from when its request is sent."""

    def __init__(self, recorder: Recorder, exchange: Exchange, method: str, url: str) -> None:
        self._recorder, self._exchange = recorder, exchange
        self._method, self._url = method, url
        self._began_ns = time.perf_counter_ns()
        self._answered_us: int | None = None
        self._is_open = True

    @guarded
    def respond(self, status: int, headers: Mapping[str, str]) -> None:
        self._answered_us = self._elapsed_us()
        if not self._exchange.respond(status, headers):
            self.finish(str(status))

    @guarded
    def feed(self, chunk: bytes, *, is_last: bool) -> None:
        """Takes each chunk before the caller does, so a call that it saw end has been saved."""
        exchange = self._exchange
        if not (exchange.can_skip and exchange.can_skip(chunk)):
            exchange.feed(chunk, None if exchange.saw_output else self._elapsed_us())
        if is_last or exchange.done:
            self.finish()

    @guarded
    def finish(self, error_type: str | None = None, *, may_be_billed: bool = False) -> None:
        """Only the first time counts. `may_be_billed` is for a request that was sent and not waited for."""
        if not self._is_open:
            return
        self._is_open, elapsed_us = False, self._elapsed_us()
        if call := self._exchange.finish(elapsed_us, reached_end=error_type is None):
            if may_be_billed:
                call.outcome = "incomplete"
            record = RunRecord(call, error_type)
            if self._recorder.forwards:
                record.http_span = HttpSpan(
                    method=self._method,
                    url=url_pattern(self._url),
                    status=self._exchange.status,
                    duration_us=self._answered_us or elapsed_us,
                )
            self._recorder.save(record)

    def _elapsed_us(self) -> int:
        return (time.perf_counter_ns() - self._began_ns) // 1000


@guarded
def _decode(body: bytes, content_encoding: str) -> bytes | None:
    """None if it is damaged or unpacks to too much. The call is then counted without its prompt."""
    if not content_encoding or (inflate := inflater(content_encoding)) is None:
        return body
    decoded = bytearray()
    for piece in inflate(body):
        decoded += piece
        if len(decoded) > _MAX_DECODED_BYTES:
            return None
    return bytes(decoded)
