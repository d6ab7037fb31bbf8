"""A long conversation skips the messages that it sent before, and must hash as if it had not."""

import json
import random

import pytest

from otel_cache.prompt.bookmarks import LongBody
from otel_cache.wire import request
from tests.support.prints import fingerprint

MARKER = {"cache_control": {"type": "ephemeral"}}
SPELLINGS = [{}, {"indent": 1}, {"separators": (",", ":")}]
AFTERTHOUGHTS = [
    {"previous_response_id": "resp_1"},
    {"conversation": "conv_1"},
    {"prompt_cache_options": {"ttl": "12h"}},
    {"system": "Another prompt.", "instructions": "Another prompt."},
    {"tools": [{"name": "search"}]},
    {"user": "\ud800"},
]


def _message(rng):
    text = rng.choice(["go on", f"It is 12:{rng.randrange(10, 60)}.", "word " * rng.randrange(3000)])
    parts = [{"type": "text", "text": text}, {"type": "tool_result", "content": text}]
    content = [rng.choice(parts) | rng.choice([{}, {}, {}, MARKER]) for _ in range(rng.randrange(3))]
    return {"role": rng.choice(["user", "assistant", "tool", "system"]), "content": content}


def _conversation(seed):
    rng, messages = random.Random(seed), []
    spelling = rng.choice(SPELLINGS)
    for _ in range(30):
        messages = [*messages, *(_message(rng) for _ in range(rng.randrange(1, 4)))]
        if rng.random() < 0.1:
            messages[rng.randrange(len(messages))] = _message(rng)
        if rng.random() < 0.1:
            del messages[max(len(messages) - 5, 1) :]
        rest = rng.choice(AFTERTHOUGHTS) if rng.random() < 0.3 else {}
        yield json.dumps({"messages": messages, **rest}, **spelling), rng.choice("aaaab")


@pytest.mark.parametrize("api", ["anthropic.messages", "openai.chat"])
def test_resuming_changes_no_fingerprint(api, monkeypatch):
    sent = [each for seed in range(12) for each in _conversation(seed)]
    resumed, prints = 0, []
    for body, key in sent:
        resumed += LongBody(api, body.encode()).bookmark is not None
        prints.append(fingerprint(body, api, key))
    assert resumed > len(sent) / 5
    monkeypatch.setattr(request, "LONG_BODY", 1 << 40)
    assert prints == [fingerprint(body, api, key) for body, key in sent]


def test_a_copy_of_the_first_messages_inside_a_tool_is_not_taken_for_them(monkeypatch):
    messages = [{"role": "user", "content": f"{letter * 6000}"} for letter in "abcdefghi"]
    tools = [{"name": "chat", "input_examples": messages}]
    bodies = [{"tools": tools, "messages": messages[:count]} for count in (6, 7, 8)]
    prints = [fingerprint(body) for body in bodies]
    monkeypatch.setattr(request, "LONG_BODY", 1 << 40)
    assert prints == [fingerprint(body) for body in bodies]
