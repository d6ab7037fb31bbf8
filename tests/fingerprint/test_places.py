"""Each place of a fingerprint is looked up in the request as it was sent, and must find its own block."""

import json
import random

import pytest

from otel_cache.fingerprint import MESSAGES, SYSTEM, TOOLS, unpack_place
from otel_cache.prompt.diff import first_difference
from tests.support.prints import fingerprint

CACHE_POINT = {"cachePoint": {"type": "default"}}
BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2"}


class Writer:
    """Writes a request in cache order, and keeps a list of the blocks that a provider would cache."""

    def __init__(self, seed):
        self.rng, self.cached = random.Random(seed), []

    def keep(self, block):
        self.cached.append(block)
        return block

    def words(self):
        return f"Block {len(self.cached)} é. " + "More words.\n" * self.rng.choice([0, 0, 0, 400])

    def tool(self):
        return self.keep({"name": f"tool_{len(self.cached)}"})

    def text(self, **fields):
        return self.keep({"text": self.words(), **fields})

    def claude_text(self):
        return self.text(type="text", **self.rng.choice([{}, {}, BREAKPOINT]))

    def some(self, *makers, least=0, most=9):
        return [self.rng.choice(makers)() for _ in range(self.rng.randint(least, most))]

    def content(self, *makers):
        """A string, or a list of blocks."""
        return self.keep(self.words()) if self.rng.random() < 0.3 else self.some(*makers, least=1, most=3)

    def tools(self):
        return self.some(self.tool, self.tool, lambda: {"name": "rare", "defer_loading": True}, dict)

    def with_cache_points(self, make):
        blocks = self.some(make, least=1, most=4)
        return [entry for block in blocks for entry in [block, CACHE_POINT][: self.rng.randint(1, 2)]]


def claude(w):
    tools, system = w.tools(), w.content(w.claude_text)
    if isinstance(system, list):
        system.insert(0, BILLING)

    def message():
        if w.rng.random() < 0.1:
            return w.keep({"role": "assistant", "content": []})
        return {"role": w.rng.choice(["user", "assistant"]), "content": w.content(w.claude_text)}

    return {"tools": tools, "system": system}, "messages", message


def converse(w):
    head = {"toolConfig": {"tools": w.with_cache_points(w.tool)}, "system": w.with_cache_points(w.text)}

    def message():
        return {"role": "user", "content": w.some(lambda: CACHE_POINT, most=1) + w.with_cache_points(w.text)}

    return head, "messages", message


def chat(w):
    def message():
        role = w.rng.choice(["system", "developer", "user", "assistant"])
        if role != "assistant":
            return {"role": role, "content": w.content(w.claude_text)}
        content = w.rng.choice([lambda: None, str, lambda: w.content(w.claude_text)])()
        return {"role": role, "content": content, "tool_calls": w.some(w.tool, least=1, most=3)}

    return {"tools": w.tools()}, "messages", message


def responses(w):
    def message():
        if w.rng.random() < 0.4:
            return w.keep({"type": "function_call", "call_id": f"call_{len(w.cached)}"})
        role = w.rng.choice(["developer", "user"])
        return {"role": role, "content": w.content(lambda: w.text(type="input_text"))}

    return {"tools": w.tools(), "instructions": w.keep(w.words())}, "input", message


def gemini(w):
    tools = w.some(lambda: {"functionDeclarations": w.some(w.tool, least=1, most=4)}, w.tool, most=3)
    head = {"tools": tools, "systemInstruction": {"parts": w.some(w.text, least=1, most=3)}}
    return head, "contents", lambda: {"role": "user", "parts": w.some(w.text, least=1, most=3)}


def listed(value):
    return value if isinstance(value, list) else [value] if value else []


def look_up(body, place):
    if place.section == TOOLS:
        tool = body.get("toolConfig", body)["tools"][place.item]
        return tool.get("functionDeclarations", [tool])[place.block]
    if place.section == SYSTEM:
        system = body.get("system") or body.get("instructions") or body["systemInstruction"]["parts"]
        return [listed(system)[place.item]][place.block]
    message = (body.get("messages") or body.get("input") or body["contents"])[place.item]
    blocks = listed(message.get("content") or message.get("parts")) + message.get("tool_calls", [])
    return (blocks or [message])[place.block]


@pytest.mark.parametrize(
    ("api", "begin"),
    [
        ("anthropic.messages", claude),
        ("bedrock.invoke", claude),
        ("bedrock.converse", converse),
        ("openai.chat", chat),
        ("openai.responses", responses),
        ("gemini.generate", gemini),
        ("gemini.interactions", gemini),
    ],
)
def test_every_place_is_a_path_into_the_request(api, begin):
    sections, inside = set(), 0
    for seed in range(30):
        writer = Writer(seed)
        head, field, message = begin(writer)
        messages = []
        # The conversation grows, so that its later requests resume from a bookmark.
        for _ in range(5):
            messages += writer.some(message, least=1, most=4)
            body = head | {field: messages}
            prints = fingerprint(body, api, host="api.anthropic.com")
            assert prints.point_block[-1] == len(writer.cached)
            for number, place in zip(prints.point_block, map(unpack_place, prints.point_place), strict=True):
                block = look_up(body, place)
                assert block is writer.cached[number - 1], (seed, place)
                sections.add(place.section)
                if place.byte:
                    inside += 1
                    assert place.byte < len((block if isinstance(block, str) else block["text"]).encode())
    assert inside
    assert sections >= {TOOLS, MESSAGES}


def test_a_tool_behind_a_deferred_one_keeps_its_index():
    def request(name):
        tools = [{"name": "rare", "defer_loading": True}, {"name": name}]
        return {"tools": tools, "messages": [{"role": "user", "content": "Hi"}]}

    assert unpack_place(fingerprint(request("find")).point_place[0]) == (TOOLS, 1, 0, 0)
    bodies = (json.dumps(request(name)).encode() for name in ("find", "send"))
    assert first_difference("anthropic.messages", *bodies).where == "tools[1]"
