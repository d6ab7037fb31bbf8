"""Spans and log events from an OTLP export request, in JSON or protobuf.

Both decoders raise OtelCacheError for a body that is damaged, nested too deeply or made of too many parts.
"""

from otel_cache.spans.otlp.common import TooManyPartsError
from otel_cache.spans.otlp.json import decode_json
from otel_cache.spans.otlp.protobuf import decode_protobuf, decode_protobuf_logs, holds_logs

__all__ = ["TooManyPartsError", "decode_json", "decode_protobuf", "decode_protobuf_logs", "holds_logs"]
