"""A request that a test made, with its text. It never leaves the test's process."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from otel_cache.call import Call
from otel_cache.fingerprint import MESSAGES, unpack_place
from otel_cache.prompt.layout import Layout, count_system_messages


@dataclass
class Request:
    number: int
    call: Call = field(repr=False)
    body: bytes = field(repr=False)
    layout: Layout = field(repr=False)

    @property
    def route(self) -> str | None:
        return self.call.route

    @cached_property
    def block_ends(self) -> list[int]:
        """Where each block ends, in bytes of prompt."""
        return list(accumulate(block.size for _, block in self.layout.blocks))

    @property
    def size(self) -> int:
        return self.block_ends[-1] if self.block_ends else 0

    @cached_property
    def head_size(self) -> int:
        """The tools and the system prompt, which OpenAI's formats keep among the messages."""
        first_turn = MESSAGES, count_system_messages(self.layout.envelope)
        return sum(block.size for place, block in self.layout.blocks if unpack_place(place)[:2] < first_turn)

    @cached_property
    def marker_ends(self) -> list[int]:
        ends = {
            end for end, (_, block) in zip(self.block_ends, self.layout.blocks, strict=True) if block.marker
        }
        return sorted(ends | ({self.size} if self.layout.envelope.tail_marker else set()))

    def __str__(self) -> str:
        return f"request {self.number} ({self.call.call_site or 'unknown caller'})"
