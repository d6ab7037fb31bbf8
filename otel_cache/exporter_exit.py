"""Saves the spans that are still queued for an exporter when the process ends.

A tracer provider flushes when Python exits. SIGTERM's default action skips that, and so does the end of a
forked multiprocessing worker.
"""

import contextlib
import gc
import os
import signal
import threading
import time
from multiprocessing import parent_process, util
from types import FrameType
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

FLUSH_LIMIT_S = 5

_exporters: WeakSet[SpanExporter] = WeakSet()


def flush_at_end(exporter: SpanExporter) -> None:
    """Leaves SIGTERM alone in an app that handles or ignores it: that app decides when to exit."""
    _exporters.add(exporter)
    # Only the main thread may touch signals.
    with contextlib.suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)
    util.register_after_fork(exporter, _set_up_worker)
    if parent_process():
        _set_up_worker(exporter)


def _on_sigterm(number: int, _frame: FrameType | None) -> None:
    _flush_in_time()
    # A later handler that passes the signal on to this one has taken over the decision to exit.
    if signal.getsignal(number) is _on_sigterm:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _flush_in_time() -> None:
    # In a thread, because the interrupted code may hold a lock that the flush needs.
    with contextlib.suppress(RuntimeError):
        flusher = threading.Thread(target=_flush, name="otel-cache-flush", daemon=True)
        flusher.start()
        flusher.join(FLUSH_LIMIT_S)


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


def _set_up_worker(_exporter: object) -> None:
    util.Finalize(None, _flush_in_time, exitpriority=0)
    # A pool sends SIGTERM and then waits for ever, but a Python handler cannot run while C code blocks.
    with contextlib.suppress(ValueError, OSError, RuntimeError):
        if os.name != "posix" or signal.getsignal(signal.SIGTERM) is not _on_sigterm:
            return
        if (in_use := signal.set_wakeup_fd(-1)) != -1:
            signal.set_wakeup_fd(in_use)
            return
        signals, inlet = os.pipe()
        os.set_blocking(inlet, False)
        threading.Thread(target=_end_if_stuck, args=[signals], name="otel-cache-exit", daemon=True).start()
        signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def _end_if_stuck(signals: int) -> None:
    while received := os.read(signals, 1):
        if received[0] == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is _on_sigterm:
            _flush_in_time()
            # Time for the handler to end the process in the usual way, if it can run.
            time.sleep(1)
            os.kill(os.getpid(), signal.SIGKILL)
