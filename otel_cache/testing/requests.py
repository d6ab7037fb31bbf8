"""A request that a test made, with its text. It never leaves the test's process."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from otel_cache.call import Call
from otel_cache.fingerprint import MESSAGES, Place, unpack_place
from otel_cache.prompt.blocks import PlacedBlock, all_blocks
from otel_cache.prompt.parse import Prompt, count_system_messages


@dataclass
class Request:
    number: int
    call: Call = field(repr=False)
    body: bytes = field(repr=False)
    prompt: Prompt = field(repr=False)

    @property
    def route(self) -> str | None:
        return self.call.route

    @cached_property
    def blocks(self) -> list[PlacedBlock]:
        return all_blocks(self.prompt)

    @cached_property
    def block_ends(self) -> list[int]:
        """Where each block ends, in bytes of prompt."""
        return list(accumulate(it.block.size for it in self.blocks))

    @property
    def size(self) -> int:
        return self.block_ends[-1] if self.block_ends else 0

    @cached_property
    def head_size(self) -> int:
        """The tools and the system prompt, which OpenAI's formats keep among the messages."""
        first_turn = Place(MESSAGES, count_system_messages(self.prompt))
        return sum(it.block.size for it in self.blocks if unpack_place(it.place) < first_turn)

    @cached_property
    def breakpoint_ends(self) -> list[int]:
        ends = {end for end, it in zip(self.block_ends, self.blocks, strict=True) if it.block.breakpoint}
        return sorted(ends | ({self.size} if self.prompt.last_breakpoint else set()))

    def __str__(self) -> str:
        return f"request {self.number} ({self.call.call_site or 'unknown caller'})"
