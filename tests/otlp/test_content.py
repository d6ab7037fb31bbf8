"""Prompts on other instrumentations' spans become fingerprints."""

import json

import pytest

from otel_cache.hash_key import load_hash_key
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json
from tests.support.otlp import CHAT, request, span

SYSTEM = "You answer questions about invoices."


def parts(text):
    return [{"type": "text", "content": text}]


def conventions(system, turns):
    return {
        "gen_ai.system_instructions": parts(system),
        "gen_ai.input.messages": [{"role": role, "parts": parts(text)} for role, text in turns],
    }


def as_text(system, turns):
    return {name: json.dumps(value) for name, value in conventions(system, turns).items()}


def plain(system, turns):
    return [{"role": role, "content": text} for role, text in [("system", system), *turns]]


def vercel(system, turns):
    messages = plain(system, turns[:-1])
    marked = {"type": "text", "text": turns[-1][1], "providerOptions": {"anthropic": {"cacheControl": {}}}}
    return {"ai.prompt.messages": json.dumps([*messages, {"role": turns[-1][0], "content": [marked]}])}


def langfuse(system, turns):
    return {"langfuse.observation.input": json.dumps({"messages": plain(system, turns)})}


def numbered(pattern):
    return lambda system, turns: {
        pattern.format(number, name): value
        for number, message in enumerate(plain(system, turns))
        for name, value in message.items()
    }


def sdk_arguments(system, turns):
    body = {"model": "claude", "system": system, "messages": plain(system, turns)[1:]}
    return {"openinference.span.kind": "LLM", "input.value": json.dumps(body)}


OPENINFERENCE = numbered("llm.input_messages.{}.message.{}")
SHAPES = [
    conventions,
    as_text,
    vercel,
    langfuse,
    OPENINFERENCE,
    numbered("gen_ai.prompt.{}.{}"),
    sdk_arguments,
]
TURNS = [("user", "Hello"), ("assistant", "Yes?"), ("user", "Invoice 12")]


def call_with(content, **fields):
    (call,) = spans_to_calls(decode_json(request(span(1, CHAT | content, **fields))), load_hash_key()).calls
    return call


@pytest.mark.parametrize("shape", SHAPES)
def test_a_later_turn_shares_its_prefix_and_an_edit_does_not(shape):
    first, later, edited = (
        call_with(shape(system, turns)).fingerprint
        for system, turns in [(SYSTEM, TURNS[:1]), (SYSTEM, TURNS), ("You sell hats.", TURNS)]
    )
    assert (first.approximate, first.message_count, later.message_count) == (True, 1, 3)
    assert set(first.point_stable) < set(later.point_stable)
    assert set(edited.point_stable).isdisjoint(later.point_stable)


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ({name: text[:40] for name, text in as_text(SYSTEM, TURNS).items()}, {}),
        ({name: text[:40] for name, text in sdk_arguments(SYSTEM, TURNS).items()}, {}),
        (as_text(SYSTEM, TURNS) | {"anthropic.content.truncated": True}, {}),
        (OPENINFERENCE(SYSTEM, TURNS), {"droppedAttributesCount": 4}),
    ],
)
def test_half_a_prompt_gets_no_fingerprint_but_keeps_its_counts(content, fields):
    call = call_with(content, **fields)
    assert (call.fingerprint, call.truncated, call.input_tokens) == (None, True, 1000)


def test_hidden_content_does_not_make_prompts_look_alike():
    assert call_with(OPENINFERENCE("__REDACTED__", [("user", "__REDACTED__")])).fingerprint is None
