"""Records every call of a process under `run`, whatever the application's own tracing does."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec

from otel_cache.call import Call
from otel_cache.capture.ancestry import current_context, current_span, global_provider
from otel_cache.capture.recorder import Attempt, Listener, Output
from otel_cache.launch.handover import HttpSpan, RunRecord, Settings
from otel_cache.store import spool
from otel_cache.wire.endpoints import url_pattern

if TYPE_CHECKING:
    from otel_cache.store.writer import CallWriter

# `run` touches its lock more often than this, unless it has been killed.
_UNATTENDED_S = 15
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


class SpoolOutput(Output):
    def __init__(self, settings: str, on_bypass: Callable[[], None]) -> None:
        """`on_bypass` is told when a call is recorded where `run` cannot count it."""
        self.settings = msgspec.json.decode(settings, type=Settings)
        self._on_bypass = on_bypass
        self._declared = _declared_resource()
        self._checked_at = time.monotonic()
        self._writer: CallWriter | None = None

    def listen(self, attempt: Attempt) -> Listener:
        forward = (
            self.settings.forwards
            and not attempt.counted_elsewhere
            and current_span(current_context()) is None
            and global_provider() is None
        )
        return _Spooled(self, forward=forward)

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

    def save(self, record: RunRecord) -> None:
        for folder in self.settings.folders:
            with suppress(OSError):
                spool.append(folder, record)
                self._check_on_run(folder)
                return
        # This process has outlived `run`, as a daemon does, or the folders are full or gone.
        self._on_bypass()
        self._take_over().add(record.call)

    def _check_on_run(self, folder: str) -> None:
        if time.monotonic() - self._checked_at > _UNATTENDED_S:
            self._checked_at = time.monotonic()
            with suppress(FileNotFoundError):
                if time.time() - os.path.getmtime(f"{folder}/{spool.LOCK}") < _UNATTENDED_S:
                    return
            self._take_over()

    def _take_over(self) -> "CallWriter":
        """From now on this process delivers calls itself, also those that a dead `run` has left."""
        from otel_cache.store.writer import CallWriter

        self._writer = self._writer or CallWriter(self.settings.db)
        return self._writer


class _Spooled(Listener):
    def __init__(self, output: SpoolOutput, *, forward: bool) -> None:
        self._output = output
        self._forward = forward
        self._answered_us: int | None = None

    def sent(self, attempt: Attempt) -> None:
        self._answered_us = attempt.elapsed_us()

    def finished(self, attempt: Attempt) -> None:
        call = attempt.call
        call.sample_rate = 1.0
        # Ahead of the application's own copy of this span, which may name another service.
        call.distance = -1
        self._output.name_service(call)
        _identify(call, attempt.span, attempt.parent)
        record = RunRecord(call, attempt.error_type)
        if self._forward:
            record.http_span = HttpSpan(
                method=attempt.method,
                url=url_pattern(attempt.url),
                status=attempt.exchange.status,
                duration_us=self._answered_us or call.duration_us or 0,
            )
        self._output.save(record)


def _identify(call: Call, span: Any, parent: Any) -> None:
    if span is not None:
        # With the span's ids, a copy of the call that reaches the store by another way merges with this one.
        ids = span.get_span_context()
        call.trace_id, call.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        return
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
