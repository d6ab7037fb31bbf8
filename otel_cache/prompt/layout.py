"""A request's blocks in the provider's cache order, each with its place."""

import msgspec
from msgspec import Raw, Struct

from otel_cache.fingerprint import MESSAGES, SYSTEM, TOOLS, pack_place
from otel_cache.prompt.blocks import Block, message_blocks, system_blocks, tool_blocks
from otel_cache.prompt.envelope import Envelope, read_envelope

Placed = tuple[int, Block]

# Claude Code opens its system prompt with this varying line, which Anthropic's own API removes.
_BILLING_HEADER = b"x-anthropic-billing-header:"


class Layout(Struct):
    envelope: Envelope
    blocks: list[Placed]


class _Role(Struct, gc=False):
    role: object = None


_decode_role = msgspec.json.Decoder(_Role | str).decode


def read_layout(api: str | None, body: bytes) -> Layout | None:
    """Every block with its text, for use on this machine only. Raises ValueError for bad JSON."""
    envelope = read_envelope(api, body)
    if envelope is None:
        return None
    blocks = [(pack_place(TOOLS, tool.part), tool) for tool in tool_blocks(envelope.tools)]
    blocks += placed_system(envelope, envelope.messages, drop_billing_header=False)
    return Layout(envelope, blocks)


def count_system_messages(envelope: Envelope) -> int:
    """OpenAI's formats open the list of messages with the system prompt."""
    if not envelope.by_message:
        return 0
    for number, message in enumerate(envelope.messages):
        if getattr(_decode_role(message), "role", None) not in ("system", "developer"):
            return number
    return len(envelope.messages)


def placed_system(envelope: Envelope, messages: list[Raw], *, drop_billing_header: bool) -> list[Placed]:
    """The system prompt, followed by the given first messages."""
    system = system_blocks(envelope.system, envelope.default_lifetime)
    if drop_billing_header and system and system[0].data.startswith(_BILLING_HEADER):
        del system[0]
    placed = [(pack_place(SYSTEM, block.part), block) for block in system]
    for index, message in enumerate(messages):
        _, blocks = message_blocks(message, envelope.by_message, envelope.default_lifetime)
        placed += [(pack_place(MESSAGES, index, block.part), block) for block in blocks]
    return placed
