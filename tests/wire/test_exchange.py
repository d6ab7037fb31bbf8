"""Bytes and clock readings in, a call out."""

import json

import pytest

from otel_cache.exchange import Exchange
from otel_cache.hash_key import HashKey
from otel_cache.prompt.memo import Memo
from otel_cache.wire.endpoints import recognize
from tests.support.responses import counts, sse

REQUEST = {"model": "claude-sonnet-5", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
USAGE = {"input_tokens": 7, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 30}
START = sse({"type": "message_start", "message": {"id": "msg_1", "usage": USAGE | {"output_tokens": 1}}})
WORD = sse({"type": "content_block_delta", "delta": {"text": "Hi"}})
END = sse({"type": "message_delta", "usage": {"output_tokens": 5}}, {"type": "message_stop"})


def begin(request=REQUEST):
    exchange = Exchange(recognize("POST", "https://api.anthropic.com/v1/messages"))
    if request is not None:
        exchange.read_request(json.dumps(request).encode(), Memo(HashKey.from_text("a key")))
    return exchange


def test_a_stream_is_timed_by_the_readings_that_come_with_its_chunks():
    exchange = begin()
    assert exchange.respond(200, {})
    news = [exchange.feed(chunk, at) for at, chunk in {100: START, 250: WORD, 300: WORD}.items()]
    assert (news, exchange.done) == ([True, True, False], False)
    exchange.feed(END, 400)
    assert exchange.done
    call = exchange.finish(420)
    assert (call.ttft_us, call.duration_us, call.outcome) == (250, 420, "complete")
    assert (counts(call), call.fingerprint.message_count) == ((2037, 2000, 30, 5), 1)


def test_a_caller_that_leaves_keeps_the_usage_so_far():
    exchange = begin()
    exchange.respond(200, {})
    exchange.feed(START)
    call = exchange.finish(reached_end=False)
    exchange.feed(END)
    assert (call.outcome, counts(call), call.duration_us) == ("incomplete", (2037, 2000, 30, 1), None)


def test_a_request_that_is_refused_or_never_answered_is_rejected():
    refused = begin()
    assert not refused.respond(529, {})
    refused.feed(START)
    for call in (refused.finish(), begin().finish(reached_end=False)):
        assert (call.outcome, call.input_tokens) == ("rejected", None)


@pytest.mark.parametrize("request_body", [None, {"to": "a phone number"}])
@pytest.mark.parametrize(("response", "is_call"), [(START, True), (b'{"sent": true}', False)])
def test_without_a_prompt_only_usage_makes_a_call(request_body, response, is_call):
    exchange = begin(request_body)
    exchange.respond(200, {})
    exchange.feed(response)
    assert (exchange.finish() is not None) == is_call
