"""Which differences between a route's requests `--show-diffs` takes for breaks."""

import json

import pytest

from otel_cache.demo.text import prose
from otel_cache.launch.diffs.breaks import Turn, find_break
from otel_cache.prompt.parse import parse_prompt

RULES, DOCUMENT, RESULT = (prose(seed, 1500) for seed in ("rules", "document", "result"))
MARK = {"cache_control": {"type": "ephemeral"}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def claude(*turns, system=RULES, **more):
    messages = [{"role": ("user", "assistant")[n % 2], "content": it} for n, it in enumerate(turns)]
    return "anthropic.messages", {"system": system, "messages": messages, **more}


def chat(*turns, system=RULES):
    return "openai.chat", {
        "messages": [{"role": "system", "content": system}, *claude(*turns)[1]["messages"]]
    }


def responses(*turns, system=RULES, **more):
    return "openai.responses", {"input": chat(*turns, system=system)[1]["messages"][not system :], **more}


def gemini(*turns, system=RULES):
    contents = [{"role": ("user", "model")[n % 2], "parts": [{"text": it}]} for n, it in enumerate(turns)]
    return "gemini.generate", {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}


def breaks(*requests):
    earlier, found = [], []
    for api, body in requests:
        turn = Turn(parse_prompt(api, json.dumps(body).encode()))
        found.append(find_break(turn, earlier))
        earlier.insert(0, turn)
    return [(it.part, it.difference.place) for it in found if it]


def said(name, count):
    return [prose(f"{name}{n}", 60) for n in range(count)]


@pytest.mark.parametrize("api", [claude, chat, responses, gemini])
def test_sound_traffic_has_no_break(api):
    a, b = said("a", 7), said("b", 7)
    assert breaks(*(api(*turns[:n]) for n in (1, 3, 5, 7, 7, 3) for turns in (a, b))) == []
    assert breaks(*(api(DOCUMENT + question) for question in a)) == []
    assert breaks(*(api(*b[:4], question) for question in a)) == []
    assert breaks(api("Hi", system=RULES), api("Hi", system=DOCUMENT)) == []
    same_results = ["Looking.", RESULT, "Looking.", DOCUMENT]
    assert breaks(*(api(first, *same_results[:n]) for first in a for n in (0, 2, 4))) == []
    assert breaks(api(a[0], *same_results[:2]), api(b[0], *same_results)) == []


@pytest.mark.parametrize(
    ("api", "system", "first"),
    [(claude, "system", 0), (chat, "messages", 1), (responses, "messages", 1), (gemini, "system", 0)],
)
def test_each_kind_of_break_is_placed(api, system, first):
    a = said("a", 7)
    named = (api("Hi", system=f"Help {name}. {RULES}") for name in ("Ada", "Bob"))
    assert breaks(*named) == [("head", f"{system}[0], byte 5")]
    asked = api(f"Why? {DOCUMENT}"), api(f"Who? {RESULT}"), api(f"When? {DOCUMENT}")
    assert breaks(*asked) == [("first message", f"messages[{first}], byte 2")]
    pruned = api(*a[:2], "Found: all", *a[3:5]), api(*said("b", 5)), api(*a[:2], "Found: -", *a[3:])
    assert breaks(*pruned) == [("history", f"messages[{first + 2}], byte 7")]
    assert breaks(api("1", *a[1:2], "2", *a[3:5]), api("2", *a[3:])) == [
        ("history", f"messages[{first}], byte 0")
    ]


def test_text_is_free_to_vary_only_behind_the_last_breakpoint():
    assert breaks(*(claude("Hi", system=[text(RULES, **MARK), text(name)]) for name in "AB")) == []
    last = claude("Hi", "Yes?", "Well")
    passing = [claude([text("Hi", **MARK), text("note")]), claude([text("Hi"), text("note", **MARK)])]
    assert [breaks(it, last) for it in passing] == [[], [("history", "messages[0], block 1, byte 0")]]


def test_a_turn_whose_history_the_provider_holds_need_not_repeat_the_system_prompt():
    later = (responses(it, system=None, previous_response_id=it) for it in ("resp_1", "resp_2"))
    assert breaks(responses("Hi"), *later) == []
