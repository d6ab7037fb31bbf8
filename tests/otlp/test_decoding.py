"""JSON and protobuf give the same spans, whatever the types of the values and the order of the fields."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, TracesData

from otel_cache.errors import OtelCacheError
from otel_cache.spans.otlp import decode_json, decode_protobuf
from tests.support.otlp import as_protobuf, inside, request, span


def test_values_keep_their_types_and_unread_attributes_are_dropped():
    values = ["a", "", 0, -7, False, True, 0.5, 0.0, ["b", 2], {"c": [1]}]
    sent = {f"otel_cache.{number}": value for number, value in enumerate(values)}
    body = request(span(1, sent | {"not.read": "x"}))
    for (record,) in (decode_json(body), decode_protobuf(as_protobuf(body))):
        assert repr(record.attributes) == repr(sent)


def test_fields_may_come_in_any_order_among_unknown_ones():
    unknown = b"\x78\x96\x01" + b"\x7d1234" + b"\x7912345678"
    by_scope = [ScopeSpans(spans=[Span(name="chat")]), ScopeSpans(scope={"name": "late"})]
    resource = ResourceSpans(resource={"attributes": [{"key": "a", "value": {"int_value": 1}}]})
    by_resource = inside(unknown.join(part.SerializeToString() for part in by_scope), 2)
    body = unknown + inside(by_resource + resource.SerializeToString(), 1)
    assert len(TracesData.FromString(body).resource_spans) == 1
    (record,) = decode_protobuf(body)
    assert (record.name, record.scope, record.resource) == ("chat", "late", {"a": 1})


def test_a_request_that_is_cut_anywhere_is_refused():
    body = as_protobuf(request(span(1)))
    for length in range(1, len(body)):
        with pytest.raises(OtelCacheError, match="not an OTLP"):
            list(decode_protobuf(body[:length]))
