"""Saves the spans that are still queued for an exporter when SIGTERM ends the process.

A tracer provider flushes when Python exits, but SIGTERM's default action skips that.
"""

import contextlib
import gc
import signal
import threading
from types import FrameType
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

FLUSH_LIMIT_S = 5

_exporters: WeakSet[SpanExporter] = WeakSet()


def flush_on_sigterm(exporter: SpanExporter) -> None:
    """Leaves alone an app that handles or ignores the signal: it decides when to exit."""
    _exporters.add(exporter)
    # Only the main thread may set a handler.
    with contextlib.suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)


def _on_sigterm(number: int, _frame: FrameType | None) -> None:
    try:
        # In a thread, because the interrupted code may hold a lock that the flush needs.
        flusher = threading.Thread(target=_flush, name="otel-cache-flush", daemon=True)
        flusher.start()
        flusher.join(FLUSH_LIMIT_S)
    except RuntimeError:
        pass
    # A later handler that passes the signal on to this one has taken over the decision to exit.
    if signal.getsignal(number) is _on_sigterm:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _flush() -> None:
    # An exporter is never told which processor feeds it, and the provider need not be the global one.
    feeders = [
        found
        for found in gc.get_referrers(BatchSpanProcessor)
        if type(found) is BatchSpanProcessor and found.span_exporter in _exporters
    ]
    for processor in feeders:
        processor.force_flush()
    # That search misses subclasses, and objects that a preloading server froze.
    if not feeders and _exporters and isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        provider.force_flush()
