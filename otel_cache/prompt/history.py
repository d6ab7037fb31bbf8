"""The digests of a request's messages as running totals, which the next request can carry on."""

from collections.abc import Sequence

from msgspec import Struct

from otel_cache.prompt.blocks import ASSISTANT_ROLE, TOOL_ROLE, USER_ROLE
from otel_cache.prompt.digests import Digest, Values


class History(Struct, gc=False):
    """Never changed once made, so threads can share one. Blocks are numbered from 1."""

    # One for each message.
    roles: str
    links: list[bytes]
    # By the number of messages so far.
    ends: list[int]
    thinking_blocks: list[int]
    # One for each block.
    hashes: bytes
    # By block number: the bytes and the look-back steps so far, and the content block in its message.
    blocks: list[tuple[int, int, int]]
    markers: dict[int, int]
    has_image: bool
    # What was masked in the first message.
    masked: Values | None

    def extended(self, messages: Sequence[Digest], by_message: bool) -> "History":
        if not messages:
            return self
        links, ends, thinking = self.links.copy(), self.ends.copy(), self.thinking_blocks.copy()
        blocks, markers, has_image = self.blocks.copy(), self.markers.copy(), self.has_image
        roles, hashes, role = [self.roles], [self.hashes], self.roles[-1:]
        size, step, _ = blocks[-1]
        for message in messages:
            before, role = role, message.role
            # OpenAI's formats count each user message as a step, and each run of tool results.
            if by_message and (role == USER_ROLE or (role == TOOL_ROLE and before == ASSISTANT_ROLE)):
                step += 1
            for block_size, is_step, part, marker in message.blocks:
                size += block_size
                if is_step and not by_message:
                    step += 1
                if marker:
                    markers[len(blocks)] = marker
                blocks.append((size, step, part))
            roles.append(role)
            hashes.append(message.hashes)
            links.append(message.link)
            ends.append(len(blocks) - 1)
            thinking.append(thinking[-1] + message.thinking_blocks)
            has_image |= message.has_image
        masked = self.masked if self.roles else messages[0].values
        return History(
            "".join(roles), links, ends, thinking, b"".join(hashes), blocks, markers, has_image, masked
        )


NO_HISTORY = History("", [], [0], [0], b"", [(0, 0, 0)], {}, False, None)
