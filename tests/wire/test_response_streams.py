"""Framing, compression and chunking never change the usage, and no input breaks the reader."""

import gzip
import json
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_cache.exchange import Exchange
from otel_cache.wire import framing
from otel_cache.wire.compression import zstd_module
from otel_cache.wire.endpoints import recognize
from tests.support.responses import aws_chunks, aws_frame, counts, read, sse

CHAT = "https://api.openai.com/v1/chat/completions"
ANTHROPIC = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1/models/g:streamGenerateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m"
RESPONSES = "https://api.openai.com/v1/responses"
TRAP = 'é}{ \\" \n\ndata: [DONE]\n\n "usage":{"prompt_tokens":1} "error" \\'
USAGE = {"prompt_tokens": 1000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 900}}
CHUNK = {"id": "c", "choices": [{"delta": {"content": TRAP}}], "usage": None}
CHAT_EVENTS = [CHUNK, "not json", {"no": "choices"}, CHUNK, {"usage": USAGE}, "[DONE]"]
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 100, "cache_read_input_tokens": 900}}},
    *[{"type": "content_block_delta", "delta": {"text": TRAP}}] * 2,
    {"type": "message_delta", "usage": {"output_tokens": 7}},
    {"type": "message_stop"},
]
GEMINI_EVENTS = [
    {"candidates": [{"content": {"parts": [{"text": TRAP}]}}]},
    {"usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 7}},
    {"candidates": [{"finishReason": "STOP"}]},
]
CONVERSE_USAGE = {"inputTokens": 100, "cacheReadInputTokens": 900, "outputTokens": 7}
RESPONSES_USAGE = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 900}, "output_tokens": 7}
SPLIT_DATA = "".join(
    f"data:{line}\n" for line in json.dumps({"usage": USAGE}, indent=1).splitlines()
).encode()
BODIES = [
    (CHAT, sse(*CHAT_EVENTS)),
    (CHAT, b"\xef\xbb\xbf: keep-alive\r\n\r\n" + sse(*CHAT_EVENTS, newline="\r\n")),
    (CHAT, sse(*CHAT_EVENTS).replace(b"\n\n", b"\n")),
    (CHAT, sse(CHUNK) + SPLIT_DATA),
    (CHAT, b"\n  \n" + json.dumps({**CHUNK, "usage": USAGE}, indent=1).encode()),
    (CHAT, json.dumps({"choices": [{"text": "\ud83d", "logprob": float("-inf")}], "usage": USAGE}).encode()),
    (ANTHROPIC, sse(*CLAUDE_EVENTS).rstrip()),
    (GEMINI, sse(*GEMINI_EVENTS, newline="\r\n")),
    (GEMINI, json.dumps(GEMINI_EVENTS, indent=1, ensure_ascii=False).encode()),
    (f"{BEDROCK}/invoke-with-response-stream", aws_chunks(*CLAUDE_EVENTS)),
    (
        f"{BEDROCK}/converse-stream",
        aws_frame("contentBlockDelta", {"delta": TRAP}) * 2
        + aws_frame("metadata", {"usage": CONVERSE_USAGE}),
    ),
    (
        RESPONSES,
        sse(
            {"type": "response.output_text.delta", "delta": TRAP},
            {"type": "response.completed", "response": {"usage": RESPONSES_USAGE}},
        ),
    ),
]
ENCODINGS = [
    ("identity", bytes),
    ("gzip", gzip.compress),
    ("gzip", lambda body: gzip.compress(body[:50]) + gzip.compress(body[50:])),
    ("deflate", zlib.compress),
    ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ("zstd", lambda body: zstd_module().compress(body[:50]) + zstd_module().compress(body[50:])),
    ("deflate, GZIP", lambda body: gzip.compress(zlib.compress(body))),
]


def pieces(body, size):
    return [body[start : start + size] for start in range(0, len(body), size)]


@pytest.mark.parametrize(("url", "body"), BODIES, ids=range(len(BODIES)))
@given(encoding=st.sampled_from(ENCODINGS), places=st.lists(st.floats(0, 1), max_size=12))
def test_any_split_gives_the_same_usage(url, body, encoding, places):
    sent = encoding[1](body)
    cuts = sorted(int(place * len(sent)) for place in places)
    chunks = [sent[start:end] for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True)]
    call = read(url, *chunks, headers={"content-encoding": encoding[0]})
    assert (counts(call), call.outcome) == ((1000, 900, 0, 7), "complete")


@pytest.mark.parametrize(("url", "body"), BODIES, ids=range(len(BODIES)))
def test_byte_by_byte(url, body):
    assert read(url, *pieces(body, 1)) == read(url, body)


def test_brotli():
    body = pytest.importorskip("brotli").compress(sse(*[CHUNK] * 5000, *CHAT_EVENTS))
    for size in (1, len(body)):
        assert counts(read(CHAT, *pieces(body, size), headers={"content-encoding": "br"})) == (
            1000,
            900,
            0,
            7,
        )


def test_progress_is_told_as_events_pass():
    exchange = Exchange(recognize("POST", ANTHROPIC))
    exchange.respond(200, {})
    seen = [(exchange.feed(sse(event)), exchange.saw_output, exchange.done) for event in CLAUDE_EVENTS]
    assert [tuple(map(int, each)) for each in seen] == [(1, 0, 0), (1, 1, 0), (0, 1, 0), (1, 1, 0), (0, 1, 1)]


def test_a_role_chunk_is_not_output():
    exchange = Exchange(recognize("POST", CHAT))
    exchange.respond(200, {})
    exchange.feed(sse({"choices": [{"delta": {"role": "assistant", "content": "", "tool_calls": None}}]}))
    assert not exchange.saw_output
    exchange.feed(sse({"choices": [{"delta": {"tool_calls": [{"index": 0}]}}]}))
    assert exchange.saw_output


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_compressed_stream_is_read_in_little_memory():
    megabyte = gzip.compress(sse({"choices": [{"delta": {"content": "x" * 1000}}]}) * 1000)
    body = megabyte * 100 + gzip.compress(sse({"usage": USAGE}))
    call, peak = peak_bytes(lambda: read(CHAT, body, headers={"content-encoding": "gzip"}))
    assert counts(call) == (1000, 900, 0, 7)
    assert peak < 4 << 20


@pytest.mark.parametrize(("before", "after"), [(b"", b""), (b"data: ", b"\n\n"), (b"[", b"]")])
def test_an_event_beyond_the_limit_still_gives_its_usage(monkeypatch, before, after):
    monkeypatch.setattr(framing, "MAX_EVENT_BYTES", 1 << 20)
    chunks = [
        before + b'{"image":"',
        *[b"x" * 65536] * 200,
        b'","usage":%b}' % json.dumps(USAGE).encode(),
        after,
    ]
    call, peak = peak_bytes(lambda: read(CHAT, *chunks))
    assert (counts(call), call.outcome) == ((1000, 900, 0, 7), "complete")
    assert peak < 4 << 20


FIELDS = (
    "type id model usage message response interaction metadata usageMetadata iterations input_tokens choices "
    "prompt_tokens total_tokens prompt_tokens_details cache_creation cacheDetails inputTokens error timings "
    "event_type status diagnostics results amazon-bedrock-invocationMetrics"
)
JSON = st.recursive(
    st.sampled_from([None, 0, 7, -1, 1e99, "message", "message_start", "", True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
    max_leaves=12,
)


@given(event=JSON, noise=st.binary(max_size=40))
def test_nonsense_never_raises(event, noise):
    # With no blank line after it, the event is parsed in `finish`, where nothing would hide an exception.
    for url in {url for url, _ in BODIES}:
        for body in (sse(event).rstrip(), noise, b"[" + noise, b"{" + b'"usage":[' * 5000):
            assert read(url, body).outcome in ("complete", "incomplete", "rejected")
