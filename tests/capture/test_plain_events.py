"""Capture skips the chunks of a stream that hold only more output, and must skip nothing else."""

import pytest

from otel_cache.exchange import Exchange
from otel_cache.wire.endpoints import recognize
from tests.support.loopback_formats import sse

USAGE = {"prompt_tokens": 9, "completion_tokens": 1}
CHOICE = {"index": 0, "delta": {"content": "Hi"}}
CHAT = sse({"id": "a", "choices": [CHOICE], "usage": None}, named=False)
CLAUDE = sse({"type": "content_block_delta", "delta": {"text": "Hi"}})
RESPONSES = sse({"type": "response.output_text.delta", "delta": "Hi"})


def chat(**fields):
    return sse({"choices": [CHOICE]} | fields, named=False)


@pytest.mark.parametrize(
    ("path", "plain", "others"),
    [
        (
            "chat/completions",
            CHAT,
            [
                chat(usage=USAGE),
                chat(choices=[], usage=USAGE | {"prompt_tokens_details": {}}),
                chat(choices=[{"usage": USAGE}]),
                chat(choices=[CHOICE | {"usage": USAGE}]),
                chat(error={"code": 500}),
                chat(timings={"cache_n": 3}),
                b"data: [DONE]\n\n",
            ],
        ),
        ("messages", CLAUDE, [sse({"type": "message_delta", "usage": {}}), sse({"type": "error"})]),
        ("responses", RESPONSES, [sse({"type": "response.completed", "response": {}})]),
    ],
)
def test_only_one_whole_event_of_output_is_skipped(path, plain, others):
    exchange = Exchange(recognize("POST", f"https://example.test/v1/{path}"))
    exchange.respond(200, {})
    exchange.feed(plain)
    is_plain = exchange.can_skip
    assert is_plain(plain)
    assert not any(is_plain(plain[:cut]) or is_plain(plain[cut:]) for cut in range(1, len(plain)))
    assert not any(is_plain(chunk) for other in others for chunk in (other, plain + other, other + plain))
    assert not is_plain(memoryview(plain))
    assert not is_plain(plain.decode())
