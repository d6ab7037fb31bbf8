"""A memo skips the work that it did before, and must hash as if it had not."""

import json
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_cache.hash_key import HashKey
from otel_cache.prompt import request
from otel_cache.prompt.memo import LongBody, Memo
from tests.fingerprint.test_pieces import SHAPES, words
from tests.support.prints import fingerprint

MARKER = {"cache_control": {"type": "ephemeral"}}
KEY = HashKey.from_text("a key")
SPELLINGS = [{}, {"indent": 1}, {"separators": (",", ":")}]
TEXTS = SHAPES | {"numbers": lambda rng: ",".join(str(rng.randrange(999)) for _ in range(3000))}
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
        yield json.dumps({"messages": messages, **rest}, **spelling)


@pytest.mark.parametrize("api", ["anthropic.messages", "openai.chat"])
def test_resuming_changes_no_fingerprint(api, monkeypatch):
    sent = [each for seed in range(12) for each in _conversation(seed)]
    memo, resumed, prints = Memo(KEY), 0, []
    for body in sent:
        resumed += LongBody(api, body.encode(), memo).bookmark is not None
        prints.append(fingerprint(body, api, memo=memo))
    assert resumed > len(sent) / 5
    monkeypatch.setattr(request, "LONG_BODY", 1 << 40)
    assert prints == [fingerprint(body, api, memo=Memo(KEY)) for body in sent]


def test_threads_can_share_a_memo_that_keeps_filling_up():
    sent = [body for seed in range(4) for body in _conversation(seed) for _ in range(2)]
    memo = Memo(KEY)
    memo.bookmarks.budget = 300
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            prints = list(threads.map(lambda body: fingerprint(body, memo=memo), sent))
    finally:
        sys.setswitchinterval(interval)
    assert prints == [fingerprint(body, memo=Memo(KEY)) for body in sent]


def test_a_copy_of_the_first_messages_inside_a_tool_is_not_taken_for_them(monkeypatch):
    messages = [{"role": "user", "content": f"{letter * 6000}"} for letter in "abcdefghi"]
    tools = [{"name": "chat", "input_examples": messages}]
    bodies = [{"tools": tools, "messages": messages[:count]} for count in (6, 7, 8)]
    prints = [fingerprint(body) for body in bodies]
    monkeypatch.setattr(request, "LONG_BODY", 1 << 40)
    assert prints == [fingerprint(body) for body in bodies]


@pytest.mark.parametrize("shape", TEXTS)
@pytest.mark.parametrize("copies", [1, 8])
def test_an_edited_text_divides_as_if_no_other_had_been_seen(shape, copies):
    rng, memo = random.Random(shape), Memo(KEY)
    text = "".join(TEXTS[shape](rng) for _ in range(copies))
    for _ in range(4):
        at = rng.choice([0, rng.randrange(len(text)), len(text)])
        body = {"system": (text := f"{text[:at]}{words(rng, 3)}\n{text[at:]}"), "messages": []}
        assert fingerprint(body, memo=memo) == fingerprint(body, memo=Memo(KEY))


def test_a_memo_holds_no_text_and_no_masked_value():
    text = "Zebra, order 86420975, at 23:59:58.\n" + words(random.Random(1), 900)
    call = {"type": "tool_use", "id": "1", "name": "find", "input": {"query": text}}
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": [call]}] * 4
    tools = [{"name": "find", "description": text}, {"name": "Zebra"}]
    memo = Memo(KEY)
    for _ in range(3):
        fingerprint({"tools": tools, "system": text, "messages": messages}, memo=memo)
    held = pickle.dumps(memo)
    assert memo.bookmarks
    assert [each for each in ("Zebra", "86420975", "23:59:58", text[-20:]) if each.encode() in held] == []
