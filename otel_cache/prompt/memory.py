"""Remembers digests by the bytes they came from, within a fixed budget and with no text kept.

A conversation repeats nearly all of its last request, so only its new messages are decoded.
"""

from collections.abc import Hashable
from typing import TypeVar

from msgspec import Raw
from xxhash import xxh3_64_intdigest

from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import message_blocks, tool_blocks
from otel_cache.prompt.digests import Digest, digest_message, digest_opening
from otel_cache.prompt.envelope import Envelope
from otel_cache.prompt.head import Head, read_head, read_tools
from otel_cache.prompt.layout import placed_system

Value = TypeVar("Value")


class Memory(dict[Hashable, Value]):
    """Forgets everything when full: single dict operations need no lock, and survive a fork."""

    def __init__(self, budget: int) -> None:
        self.budget, self.used = budget, 0

    def keep(self, name: Hashable, value: Value, cost: int = 1) -> Value:
        if self.used + cost > self.budget:
            self.clear()
            self.used = 0
        if cost <= self.budget:
            self[name] = value
            self.used += cost
        return value


# About 5 MB together when full. Messages are counted in blocks.
_tools = Memory[Head](64)
_heads = Memory[Head](128)
_openings = Memory[Digest](512)
_messages = Memory[Digest](10_000)


def recall_head(envelope: Envelope, system_messages: list[Raw], key: HashKey, direct: bool) -> Head:
    tools_name = key.id, xxh3_64_intdigest(envelope.tools)
    system_name = xxh3_64_intdigest(envelope.system), *map(xxh3_64_intdigest, system_messages)
    name = tools_name, system_name, envelope.default_lifetime, direct
    if head := _heads.get(name):
        return head
    tools = _tools.get(tools_name) or _tools.keep(tools_name, read_tools(tool_blocks(envelope.tools), key))
    system = placed_system(envelope, system_messages, drop_billing_header=direct)
    return _heads.keep(name, read_head(tools, system, key))


def message_seed(envelope: Envelope) -> int:
    """Stands for all that a message's digest depends on, beside its bytes."""
    return envelope.default_lifetime * 2 + envelope.by_message


def recall_messages(envelope: Envelope, messages: list[Raw], *, opening: bool) -> list[Digest]:
    """With `opening`, the first message is masked."""
    by_message, lifetime = envelope.by_message, envelope.default_lifetime
    seed = message_seed(envelope)
    digests = []
    if opening and messages:
        name = xxh3_64_intdigest(messages[0], seed)
        if (first := _openings.get(name)) is None:
            first = digest_opening(*message_blocks(messages[0], by_message, lifetime), may_be_question=True)
            _openings.keep(name, first, len(first.blocks))
        digests.append(first)
    recall = _messages.get
    for message in messages[len(digests) :]:
        name = xxh3_64_intdigest(message, seed)
        if (digest := recall(name)) is None:
            digest = digest_message(*message_blocks(message, by_message, lifetime))
            _messages.keep(name, digest, len(digest.blocks))
        digests.append(digest)
    return digests
