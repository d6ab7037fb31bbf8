"""A span exporter that writes the LLM spans of any instrumentation straight to the store."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import StatusCode

from otel_cache.exporter_exit import flush_at_end
from otel_cache.hash_key import HashKey, load_hash_key
from otel_cache.spans.record import SpanRecord

_log = logging.getLogger("otel_cache")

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
        flush_at_end(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        at_stake = len(spans)
        try:
            # Imported here, on the processor's thread, so that the app's start is not delayed.
            with _importing:
                from otel_cache.spans.convert import spans_to_calls
                from otel_cache.store.writer import open_writer

            self._key = self._key or load_hash_key()
            batch = spans_to_calls(map(_record, spans), self._key)
            self.dropped += sum(batch.rejected.values())
            if batch.rejected and not self._warned_unusable:
                self._warned_unusable = True
                _log.warning("otel-cache skipped unusable LLM spans: %s", batch.rejections())
            at_stake = len(batch.calls)
            if batch.calls:
                open_writer(self._db).write(batch.calls)
                self.written += at_stake
                self._failing = False
        except Exception as error:
            self.dropped += at_stake
            if not self._failing:
                self._failing = True
                _log.warning("otel-cache is dropping LLM spans until it can write again: %s", error)
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Nothing is buffered here: a batch is on disk when `export` returns."""
        return True

    def shutdown(self) -> None:
        if self.dropped:
            _log.warning("otel-cache stored %d LLM spans and dropped %d", self.written, self.dropped)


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
