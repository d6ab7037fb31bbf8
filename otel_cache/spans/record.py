"""A span as every road delivers it: the SDK, OTLP, a file or a database table."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from otel_cache.errors import OtelCacheError

# A part of two bytes takes a hundred once decoded, so the size of a request does not bound its memory.
MAX_PARTS = 1_000_000


class SpanRecord(Struct, gc=False):
    """Ids are lower-case hex, or empty. Attribute values may have their own types or all be strings."""

    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    scope: str
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Any]
    resource: Mapping[str, Any]
    trace_state: str = ""
    # Its status is ERROR.
    failed: bool = False
    dropped_attributes: int = 0


class TooManyPartsError(OtelCacheError):
    def __init__(self) -> None:
        super().__init__(f"the request has over {MAX_PARTS:,} spans and values: send smaller batches")


class UnusableSpanError(ValueError):
    """An LLM span that cannot be stored. The message gives the reason, and never quotes the span."""
