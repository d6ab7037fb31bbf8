"""Reduces messages to fast, unkeyed digests. They hold no text, and never leave the process."""

import re
import struct
from collections.abc import Sequence

from msgspec import Raw, Struct
from xxhash import xxh3_64_digest

from otel_cache.fingerprint import MESSAGES, TOOL_OUTPUT, pack_place
from otel_cache.prompt.blocks import (
    ASSISTANT_ROLE,
    THINKING,
    TOOL_RESULT,
    TOOL_USE,
    Block,
    PlacedBlock,
    digest_block,
    message_blocks,
    purpose_of,
)
from otel_cache.prompt.opening import Opening, OpeningMemo, digest_opening, is_plain_question
from otel_cache.prompt.parse import Prompt

_THOUGHT_SIGNATURE = re.compile(rb'("thought(?:S|_s)ignature"\s*:\s*)"[^"]*"')
# A block without its content or its size, in these fields. The role is its message's, and zero after the
# message's first block. A block begins a step unless it continues a run of tool calls or results.
SHAPE = struct.Struct("<BBB?I")
ROLE, PURPOSE, BREAKPOINT, BEGINS_STEP, INDEX = range(5)


class Tally(Struct, kw_only=True, gc=False):
    """What some messages hold, of the things that edits of a history change."""

    thinking_blocks: int = 0
    images: int = 0
    result_bytes: int = 0
    # Digests of the tool calls' ids and arguments, in order. Empty where there are none.
    call_ids: bytes = b""
    arguments: bytes = b""

    def plus(self, later: "Tally") -> "Tally":
        return Tally(
            thinking_blocks=self.thinking_blocks + later.thinking_blocks,
            images=self.images + later.images,
            result_bytes=self.result_bytes + later.result_bytes,
            call_ids=xxh3_64_digest(self.call_ids + later.call_ids) if later.call_ids else self.call_ids,
            arguments=xxh3_64_digest(self.arguments + later.arguments) if later.arguments else self.arguments,
        )


class Digest(Struct, kw_only=True, gc=False):
    """One message."""

    # One of each for each block.
    hashes: bytes
    shapes: bytes
    sizes: list[int]
    # Leaves out thinking, which clients often drop from history.
    link: bytes
    # None if there is nothing to count.
    tally: Tally | None
    # Of a first message, unless it is a plain question.
    opening: Opening | None = None


class History(Struct, kw_only=True, gc=False):
    """The digests of a request's messages, joined, which the next request can carry on.

    Never changed once made, so threads can share one.
    """

    # One of each for each block.
    hashes: bytes = b""
    shapes: bytes = b""
    # One for each message.
    links: bytes = b""
    # Running totals: by the number of blocks so far, and by that of messages.
    sizes: list[int]
    tallies: list[Tally]
    opening: Opening | None = None

    def extended(self, messages: Sequence[Digest]) -> "History":
        hashes, shapes, links = [self.hashes], [self.shapes], [self.links]
        sizes, tallies = self.sizes.copy(), self.tallies.copy()
        size, tally = sizes[-1], tallies[-1]
        for message in messages:
            hashes.append(message.hashes)
            shapes.append(message.shapes)
            links.append(message.link)
            for block_size in message.sizes:
                sizes.append(size := size + block_size)
            if message.tally:
                tally = tally.plus(message.tally)
            tallies.append(tally)
        return History(
            hashes=b"".join(hashes),
            shapes=b"".join(shapes),
            links=b"".join(links),
            sizes=sizes,
            tallies=tallies,
            opening=messages[0].opening if messages and not self.links else self.opening,
        )


NOTHING = Tally()
NO_HISTORY = History(sizes=[0], tallies=[NOTHING])


def digest_first_message(prompt: Prompt, message: Raw, item: int, memo: OpeningMemo) -> Digest:
    """Its hashes are of the masked text. `item` is its index in the request."""
    role, blocks = message_blocks(prompt, message)
    digest = _digest_blocks(role, blocks)
    if not is_plain_question(blocks):
        placed = [PlacedBlock(pack_place(MESSAGES, item, block.index), block) for block in blocks]
        digest.opening = digest_opening(placed, memo, may_be_question=True)
        digest.hashes = b"".join(digest.opening.digests)
    return digest


def digest_message(prompt: Prompt, message: Raw) -> Digest:
    role, blocks = message_blocks(prompt, message)
    digest = _digest_blocks(role, blocks)
    # Clients replace Gemini's signatures when they resume a conversation, which is still the same one.
    if role == ASSISTANT_ROLE and prompt.by_message and _THOUGHT_SIGNATURE.search(message):
        unsigned = Raw(_THOUGHT_SIGNATURE.sub(rb"\1null", bytes(message)))
        digest.link = _digest_blocks(*message_blocks(prompt, unsigned)).link
    return digest


def _digest_blocks(role: str, blocks: list[Block]) -> Digest:
    hashes, spoken, shapes = [], [], []
    sizes: list[int] = []
    before = tally = None
    for block in blocks:
        kind, purpose = block.kind, purpose_of(block, role)
        hashes.append(digest := digest_block(block, block.data))
        if kind != THINKING:
            spoken.append(digest)
        begins_step = kind != before or kind not in (TOOL_USE, TOOL_RESULT)
        shapes.append(
            SHAPE.pack(0 if sizes else ord(role), purpose, block.breakpoint, begins_step, block.index)
        )
        sizes.append(block.size)
        before = kind
        if kind == THINKING or purpose == TOOL_OUTPUT or block.images or block.arguments:
            tally = _count(block, purpose, tally or Tally())
    # Thinking that is a whole message is still a link.
    linked = hashes if len(hashes) == 1 else spoken
    return Digest(
        hashes=b"".join(hashes),
        shapes=b"".join(shapes),
        sizes=sizes,
        link=linked[0] if len(linked) == 1 else xxh3_64_digest(b"".join(linked)),
        tally=tally,
    )


def _count(block: Block, purpose: int, tally: Tally) -> Tally:
    tally.thinking_blocks += block.kind == THINKING
    tally.images += block.images
    if purpose == TOOL_OUTPUT:
        tally.result_bytes += block.size
    elif block.arguments:
        tally.arguments = xxh3_64_digest(tally.arguments + block.arguments)
        if block.call_id:
            tally.call_ids = xxh3_64_digest(tally.call_ids + block.call_id)
    return tally
