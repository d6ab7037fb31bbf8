"""What holds in both encodings: which attributes are read, how an event is named and dated, and the limit."""

from typing import Any

from otel_cache.errors import OtelCacheError
from otel_cache.spans.dialects import READ_NAMES
from otel_cache.spans.record import MAX_PARTS, SpanRecord, text

# It outranks the record's own field for the name, in which Codex puts a line of its source code.
_EVENT_NAME = "event.name"
KEPT_NAMES = READ_NAMES | {_EVENT_NAME}


class TooManyPartsError(OtelCacheError):
    def __init__(self) -> None:
        super().__init__(f"the request has over {MAX_PARTS:,} spans and values: send smaller batches")


def event_record(log: Any, attributes: dict[str, Any], scope: str, resource: dict[str, Any]) -> SpanRecord:
    """`log` is a decoded log record, whose fields have the same names in both encodings."""
    time_ns = log.time_unix_nano or log.observed_time_unix_nano or 0
    return SpanRecord(
        trace_id=_hex(log.trace_id),
        span_id=_hex(log.span_id),
        parent_span_id="",
        name=text(attributes.get(_EVENT_NAME)) or log.event_name or "",
        scope=scope,
        start_ns=time_ns,
        end_ns=time_ns,
        attributes=attributes,
        resource=resource,
        dropped_attributes=log.dropped_attributes_count or 0,
        is_event=True,
    )


def _hex(identifier: bytes | str | None) -> str:
    return identifier.hex() if isinstance(identifier, bytes) else (identifier or "").lower()
