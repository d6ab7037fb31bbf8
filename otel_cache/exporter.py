"""A span exporter that writes the LLM spans of any instrumentation straight to the store."""

import ctypes
import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import parent_process, util
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import StatusCode

from otel_cache.capture.guard import guarded, logger, run_aside
from otel_cache.hash_key import HashKey, load_hash_key
from otel_cache.spans.record import SpanRecord

_FLUSH_LIMIT_S = 5
_PROCESSOR_THREAD = "OtelBatchSpanRecordProcessor"

# A child that was forked in the middle of an import would wait for it for ever.
_importing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
    )


class DuckDBSpanExporter(SpanExporter):
    """Stores one row for each LLM span, without its content, and ignores other spans.

    `db` is the store's directory; by default OTEL_CACHE_DB, else the user's data directory. Any number of
    processes may share it. No failure reaches the application: the first is logged, and `dropped` counts.
    """

    def __init__(self, db: str | Path | None = None) -> None:
        self._db = db or os.environ.get("OTEL_CACHE_DB")
        # The app may change its working directory before the first span.
        if self._db and "://" not in str(self._db):
            with suppress(OSError):
                self._db = os.path.abspath(os.path.expanduser(self._db))
        self._key: HashKey | None = None
        self._failing = False
        self._warned_unusable = False
        self.written = 0
        self.dropped = 0
        _flush_at_end(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        unsaved = len(spans)
        try:
            # Imported here, on the processor's thread, so that the app's start is not delayed.
            with _importing:
                from otel_cache.spans.convert import spans_to_calls
                from otel_cache.store import open_store

            self._key = self._key or load_hash_key()
            batch = spans_to_calls(map(_record, spans), self._key)
            self.dropped += sum(batch.rejected.values())
            if batch.rejected and not self._warned_unusable:
                self._warned_unusable = True
                logger.warning("otel-cache skipped unusable LLM spans: %s", batch.rejections())
            unsaved = len(batch.calls)
            if batch.calls:
                open_store(self._db).write(batch.calls)
                self.written += unsaved
                self._failing = False
        except Exception as error:
            self.dropped += unsaved
            if not self._failing:
                self._failing = True
                logger.warning("otel-cache is dropping LLM spans until it can write again: %s", error)
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Nothing is buffered here: a batch is on disk when `export` returns."""
        return True

    def shutdown(self) -> None:
        if self.dropped:
            logger.warning("otel-cache stored %d LLM spans and dropped %d", self.written, self.dropped)


def _record(span: ReadableSpan) -> SpanRecord:
    context = span.context
    return SpanRecord(
        trace_id=f"{context.trace_id:032x}" if context else "",
        span_id=f"{context.span_id:016x}" if context else "",
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else "",
        name=span.name,
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=dict(span.attributes or {}),
        resource=span.resource.attributes,
        trace_state=context.trace_state.to_header() if context else "",
        failed=span.status.status_code is StatusCode.ERROR,
        dropped_attributes=span.dropped_attributes,
    )


def _flush_at_end(exporter: DuckDBSpanExporter) -> None:
    """Covers the endings at which a tracer provider does not flush: SIGTERM, and a forked worker's exit.

    SIGTERM is left alone in an app that handles or ignores it: that app decides when to exit.
    """
    # Only the main thread may touch signals.
    with suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)
    util.register_after_fork(exporter, _set_up_worker)
    if parent_process():
        _set_up_worker(exporter)


def _on_sigterm(number: int, _frame: object) -> None:
    """Flushes, and then lets the signal do what it would have done without us."""
    _flush_in_time()
    # A later handler that passes the signal on to this one has taken over the decision to exit.
    if signal.getsignal(number) is _on_sigterm:
        # Unlike `signal.signal`, this works on any thread. A null handler is the default action.
        ctypes.pythonapi.PyOS_setsig(number, None)
        signal.raise_signal(number)


@guarded
def _flush_in_time() -> None:
    """Waiting can raise: gevent forbids it in its event loop, where a signal is usually handled."""
    run_aside(_flush, _FLUSH_LIMIT_S)


def _flush() -> None:
    # An exporter is never told which processor feeds it, and the provider need not be the global one.
    # But each batch processor has a thread, which runs one of its methods.
    found = False
    for thread in threading.enumerate():
        processor: Any = getattr(getattr(thread, "_target", None), "__self__", None)
        if thread.name == _PROCESSOR_THREAD and isinstance(
            getattr(processor, "_exporter", None), DuckDBSpanExporter
        ):
            found = True
            processor.force_flush()
            # A processor that is shutting down refuses to flush, while its thread writes the last batch.
            if processor._shutdown:
                thread.join()
    # The exporter may be inside another, or behind a processor of another kind.
    if not found and isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        provider.force_flush()


def _set_up_worker(_exporter: object) -> None:
    util.Finalize(None, _flush_in_time, exitpriority=0)
    # A pool sends SIGTERM and then waits for ever, but a Python handler cannot run while C code blocks.
    # So a thread listens for the signal too.
    with suppress(ValueError, OSError, RuntimeError):
        if os.name != "posix" or signal.getsignal(signal.SIGTERM) is not _on_sigterm:
            return
        if (in_use := signal.set_wakeup_fd(-1)) != -1:
            signal.set_wakeup_fd(in_use)
            return
        signals, inlet = os.pipe()
        os.set_blocking(inlet, False)
        threading.Thread(target=_await_sigterm, args=[signals], name="otel-cache-exit", daemon=True).start()
        signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def _await_sigterm(signals: int) -> None:
    while received := os.read(signals, 1):
        if received[0] == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is _on_sigterm:
            _on_sigterm(signal.SIGTERM, None)
