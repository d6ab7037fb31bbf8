"""Builds a store of any size from the demo's fleet. Each copy of the fleet has prompts of its own."""

import random
import sys
from pathlib import Path

from msgspec.structs import replace

from otel_cache.demo.store import simulated_calls
from otel_cache.store.maintenance import compact_if_due
from otel_cache.store.writer import open_writer

HASH_RANGE = 1 << 48


def _copy(call, number, rng, salt, shift_us, services):
    def salted(value):
        # Multiplying keeps the copies' hashes unrelated, so that they compress no better than real ones.
        return value and (value * salt) % HASH_RANGE

    prints = call.fingerprint
    return replace(
        call,
        service=f"{call.service}-{number % services}" if services > 1 else call.service,
        trace_id=rng.randbytes(16).hex(),
        span_id=rng.randbytes(8).hex(),
        response_id=f"msg_{rng.randbytes(12).hex()}",
        start_us=call.start_us + shift_us,
        fingerprint=replace(
            prints,
            point_stable=[salted(value) for value in prints.point_stable],
            point_values=[salted(value) for value in prints.point_values],
            head_hash=salted(prints.head_hash),
            exact_head_hash=salted(prints.exact_head_hash),
            turn_hash=salted(prints.turn_hash),
            previous_turn_hash=salted(prints.previous_turn_hash),
        ),
    )


def build(directory: Path, calls: int, *, fleets: int = 1) -> Path:
    """`fleets` multiplies the demo's six services."""
    originals, writer, rng = list(simulated_calls()), open_writer(directory), random.Random(1)
    batch = []
    for number in range(-(-calls // len(originals))):
        salt, shift_us = rng.getrandbits(48) | 1, rng.randrange(86_400_000_000)
        wanted = originals[: calls - number * len(originals)]
        batch += [_copy(call, number, rng, salt, shift_us, fleets) for call in wanted]
        if len(batch) >= 50_000:
            writer.write(batch)
            batch = []
    writer.write(batch)
    compact_if_due(directory, force=True)
    return directory


if __name__ == "__main__":
    build(Path(sys.argv[1]), int(sys.argv[2]))
