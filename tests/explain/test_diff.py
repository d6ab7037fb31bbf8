import json

import pytest

from otel_cache.prompt.diff import first_difference

TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("find", "send")]
TURNS = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate("abcde")]
FIRST = {"model": "claude-sonnet-5", "tools": TOOLS, "system": "Be kind.", "messages": TURNS[:3]}
MARKED = {"role": "user", "content": [{"type": "text", "text": "c", "cache_control": {"type": "ephemeral"}}]}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"messages": TURNS}, None),
        ({"messages": [*TURNS[:2], MARKED]}, None),
        ({"tools": TOOLS[::-1]}, ("reordered", "tools[0]")),
        ({"tools": TOOLS[:1]}, ("edited", "tools[1]")),
        ({"messages": [TURNS[0] | {"content": ["a", "note"]}, *TURNS[1:]]}, ("edited", "messages[0]")),
        ({"system": "Be brief."}, ("edited", "system[0]")),
        ({"messages": TURNS[2:]}, ("history_trimmed", "messages[0]")),
        ({"model": "claude-opus-5"}, ("settings_changed", "model")),
        ({"tool_choice": {"type": "any"}}, ("settings_changed", "settings")),
    ],
)
def test_the_first_difference(change, expected):
    found = first_difference(
        "anthropic.messages", *(json.dumps(it).encode() for it in (FIRST, FIRST | change))
    )
    assert (found and (found.cause, found.where)) == expected


def test_a_gemini_function_is_named_within_its_group():
    def request(name):
        tools = [{"googleSearch": {}}, {"functionDeclarations": [{"name": "find"}, {"name": name}]}]
        return json.dumps({"tools": tools, "contents": "Hi"}).encode()

    found = first_difference("gemini.generate", request("send"), request("post"))
    assert (found.where, found.block) == ("tools[1]", 1)
