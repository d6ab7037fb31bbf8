"""A request within the size limit, made of millions of parts that would each swell when decoded."""

import subprocess
import sys

import httpx
import pytest

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json, decode_protobuf
from tests.support.otlp import CHAT, JSON, PROTOBUF, as_protobuf, inside, receiver, request, span

MANY = 1_100_000

EMPTY_SPANS = inside(b"\x12\x00" * MANY, 1, 2)


def test_the_receiver_refuses_millions_of_empty_spans(tmp_path):
    in_json = b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * MANY + b"{}]}]}]}"
    with receiver(tmp_path) as server:
        for body, headers in ((EMPTY_SPANS, PROTOBUF), (in_json, JSON)):
            reply = httpx.post(f"{server.url}/v1/traces", content=body, headers=headers, timeout=60)
            assert (reply.status_code, b"send smaller batches" in reply.content) == (413, True)


def test_so_are_millions_of_values_in_one_attribute():
    with pytest.raises(OtelCacheError, match="1,000,000 spans and values"):
        next(decode_protobuf(inside(b"\x0a\x00" * MANY, 1, 2, 2, 9, 2, 5)))


def test_many_small_spans_of_tiny_parts_are_held_one_at_a_time():
    script = """
import resource, sys
from otel_cache.spans.otlp import decode_protobuf
body = sys.stdin.buffer.read()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
spans = sum(1 for _ in decode_protobuf(body))
print(spans, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""
    empty_events = b"\x5a\x00" * 30_000
    body = inside(inside(empty_events, 2) * 300, 1, 2)
    done = subprocess.run([sys.executable, "-c", script], input=body, capture_output=True, check=True)
    spans, growth = map(float, done.stdout.split())
    assert spans == 300
    assert growth < 1.5


def test_large_real_requests_pass_and_a_cut_one_does_not():
    messages = [{"role": "user", "content": "word " * 500_000}]
    body = request(span(1, CHAT | {"gen_ai.input.messages": messages}), span(2))
    binary = as_protobuf(body)
    for spans in (decode_json(body), decode_protobuf(binary)):
        assert [call.input_tokens for call in spans_to_calls(spans, load_hash_key()).calls] == [1000, 1000]
    with pytest.raises(OtelCacheError, match="not an OTLP"):
        next(decode_protobuf(binary[:-200]))


def test_a_prompt_of_tiny_parts_keeps_its_counts_and_gets_no_fingerprint():
    body = request(span(1, CHAT | {"gen_ai.input.messages": "[" + "{}," * MANY + "{}]"}))
    (call,) = spans_to_calls(decode_protobuf(as_protobuf(body)), load_hash_key()).calls
    assert (call.input_tokens, call.fingerprint) == (1000, None)
