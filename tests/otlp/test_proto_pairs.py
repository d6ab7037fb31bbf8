"""Attributes are decoded many at a time, and each value must stay with its own key."""

import random

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from otel_cache.spans.otlp_proto_pairs import Attributes

VALUES = [
    ({"string_value": "a"}, "a"),
    ({"string_value": ""}, ""),
    ({"int_value": 0}, 0),
    ({"int_value": -7}, -7),
    ({"bool_value": False}, False),
    ({"double_value": 0.5}, 0.5),
    ({"array_value": {"values": [{"string_value": "b"}, {"int_value": 2}]}}, ["b", 2]),
    ({}, None),
    (None, None),
]


def test_values_of_every_kind_keep_their_keys_even_where_some_are_left_out():
    rng, attributes = random.Random(1), Attributes()
    for number in range(300):
        names = rng.sample([*(f"otel_cache.{number}.{n}" for n in range(12)), "", "not.read"], 5)
        sent = {name: rng.choice(VALUES) for name in names}
        encoded = [KeyValue(key=name, value=value).SerializeToString() for name, (value, _) in sent.items()]
        expected = {name: value for name, (_, value) in sent.items() if name.startswith("otel_cache.")}
        assert repr(attributes.decode([encoded, []])) == repr([expected, {}])
