"""Records every call of a process under `run`, whatever the application's own tracing does."""

import os
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from otel_cache.attributes import HTTP_STATUS, SCOPE, URL
from otel_cache.call import Call
from otel_cache.capture.ancestry import current_span, global_provider
from otel_cache.capture.guard import logger
from otel_cache.capture.recorder import Attempt, Listener, Output
from otel_cache.errors import OtelCacheError
from otel_cache.launch.spool import HttpSpan, Record, Settings, append

# A store that fails slowly, as a dead server does, may take only this share of the application's time.
_FAILING_SHARE = 0.02
_SLOW_S = 0.5
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


class SpoolOutput(Output):
    def __init__(self, settings: str, on_bypass: Callable[[], None]) -> None:
        """`on_bypass` is told when a call goes straight to the store, where `run` cannot count it."""
        self.settings = msgspec.json.decode(settings, type=Settings)
        self._on_bypass = on_bypass
        self._declared = _declared_resource()
        self._has_dropped = False
        self._retry_at = 0.0

    def listen(self, attempt: Attempt) -> Listener:
        return _Spooled(self)

    def name_service(self, call: Call) -> None:
        """`run`'s options, else the application's tracing, else its environment, else its command."""
        traced = getattr(getattr(global_provider(), "resource", None), "attributes", {})
        name = traced.get("service.name")
        if not name or str(name).startswith("unknown_service"):
            name = self._declared.get("service.name")
        version = (
            self.settings.version or traced.get("service.version") or self._declared.get("service.version")
        )
        call.service = str(self.settings.service or name or self.settings.default_service)
        call.version = str(version) if version else None

    def save(self, record: Record) -> None:
        if append(self.settings.spool, record) or time.monotonic() < self._retry_at:
            return
        # This process has outlived `run`, as a daemon does, or the temporary directory is full or gone.
        from otel_cache.store import open_store

        self._on_bypass()
        began = time.monotonic()
        try:
            open_store(self.settings.db).write([record.call])
        except OtelCacheError as error:
            if (lost_s := time.monotonic() - began) > _SLOW_S:
                self._retry_at = began + lost_s / _FAILING_SHARE
            if not self._has_dropped:
                self._has_dropped = True
                logger.warning("otel-cache is dropping the calls of process %d. %s", os.getpid(), error)


class _Spooled(Listener):
    def __init__(self, output: SpoolOutput) -> None:
        self._output = output
        self._forward = False
        self._answered_us: int | None = None

    def sending(self, attempt: Attempt) -> None:
        if self._output.settings.forwards and not attempt.counted_elsewhere:
            self._forward = current_span() is None and global_provider() is None

    def sent(self, attempt: Attempt) -> None:
        if self._forward:
            self._answered_us = attempt.elapsed_us()

    def finished(self, attempt: Attempt) -> None:
        call = attempt.call
        call.sample_rate = 1.0
        # Ahead of the application's own copy of this span, which may name another service.
        call.distance = -1
        self._output.name_service(call)
        if not call.span_id:
            _identify(call, attempt.parent)
        http_span = None if self._answered_us is None else _http_span(attempt, self._answered_us)
        self._output.save(Record(call, attempt.error_type, self._forward, http_span))


def _http_span(attempt: Attempt, answered_us: int) -> HttpSpan:
    """The request until its response's headers. The URL's query and credentials are never saved."""
    url, status = urlsplit(attempt.url), attempt.exchange.status
    address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    return HttpSpan(
        name=attempt.method,
        scope=SCOPE,
        start_ns=attempt.call.start_us * 1000,
        end_ns=(attempt.call.start_us + answered_us) * 1000,
        attributes={URL: address} if status is None else {URL: address, HTTP_STATUS: status},
        failed=status is None or status >= HTTPStatus.BAD_REQUEST,
    )


def _identify(call: Call, parent: Any) -> None:
    # Not from `random`, whose sequence the application may have seeded.
    fresh = os.urandom(_TRACE_ID_BYTES + _SPAN_ID_BYTES)
    call.trace_id, call.span_id = fresh[:_TRACE_ID_BYTES].hex(), fresh[_TRACE_ID_BYTES:].hex()
    if parent is not None:
        ids = parent.get_span_context()
        call.trace_id, call.parent_span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"


def _declared_resource() -> Mapping[str, str]:
    """The standard variables. The SDK, which also reads them, may not be installed."""
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    declared = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    if name := os.environ.get("OTEL_SERVICE_NAME"):
        declared["service.name"] = name
    return declared
