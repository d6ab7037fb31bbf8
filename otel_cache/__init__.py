"""Does prompt caching pay, why does it miss, and what would a fix save?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_cache.advice.prompt_id import prompt_id
    from otel_cache.capture.instrumentor import CacheInstrumentor
    from otel_cache.capture.route import route
    from otel_cache.exporter import DuckDBSpanExporter
    from otel_cache.query.notebook import connect

__all__ = ["CacheInstrumentor", "DuckDBSpanExporter", "connect", "prompt_id", "route"]
__version__ = "0.1.0"

# Imported on first use, so that an instrumented app never pays for the analysis.
_HOMES = {
    "CacheInstrumentor": "otel_cache.capture.instrumentor",
    "DuckDBSpanExporter": "otel_cache.exporter",
    "connect": "otel_cache.query.notebook",
    "prompt_id": "otel_cache.advice.prompt_id",
    "route": "otel_cache.capture.route",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
