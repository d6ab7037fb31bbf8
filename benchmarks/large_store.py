"""Builds a store of any size from the demo's fleet. Each copy of the fleet has prompts of its own."""

import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from msgspec.structs import replace

from otel_cache.demo.store import simulated_calls
from otel_cache.fingerprint import Fingerprint
from otel_cache.store import open_store

HASH_RANGE = 1 << 48
SEGMENT_CALLS = 50_000
# All the hashes of content. One that copies shared would make them look like one prompt with a fault.
HASHES = [
    name for name in Fingerprint.__struct_fields__ if name.endswith("_hash") and name != "partition_hash"
]
HASH_LISTS = (
    "point_stable",
    "point_values",
    "point_section_stable",
    "point_section_values",
    "tool_hashes",
    "piece_hashes",
)


@cache
def _originals():
    return list(simulated_calls())


def _copy(call, number, rng, salt, shift_us, services):
    def salted(value):
        # Multiplying keeps the copies' hashes unrelated, so that they compress no better than real ones.
        return value and (value * salt) % HASH_RANGE

    prints = call.fingerprint
    hashes = {name: salted(getattr(prints, name)) for name in HASHES}
    hashes |= {name: list(map(salted, getattr(prints, name) or ())) for name in HASH_LISTS}
    return replace(
        call,
        service=f"{call.service}-{number % services}" if services > 1 else call.service,
        trace_id=rng.randbytes(16).hex(),
        span_id=rng.randbytes(8).hex(),
        response_id=f"msg_{rng.randbytes(12).hex()}",
        start_us=call.start_us + shift_us,
        fingerprint=replace(prints, **hashes),
    )


def copied_calls(numbers: range, *, fleets: int = 1, one_prompt: bool = False):
    """`fleets` multiplies the demo's six services. With `one_prompt`, every call has the same hashes."""
    originals, rng = _originals(), random.Random(numbers.start)
    for number in numbers:
        copy, index = divmod(number, len(originals))
        if index == 0 or number == numbers.start:
            own = random.Random(f"copy {copy}")
            salt, shift_us = own.getrandbits(48) | 1, own.randrange(86_400_000_000)
        if one_prompt:
            yield _copy(originals[0], 0, rng, 1, number * 100_000, 1)
        else:
            yield _copy(originals[index], copy, rng, salt, shift_us, fleets)


def _write(directory, options, numbers):
    open_store(directory).write(list(copied_calls(numbers, **options)))


def fill(directory: Path, calls: int, segment_calls: int = SEGMENT_CALLS, **options) -> None:
    parts = [range(calls)[start : start + segment_calls] for start in range(0, calls, segment_calls)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(partial(_write, directory, options), parts))


def build(directory: Path, calls: int, **options) -> Path:
    fill(directory, calls, **options)
    open_store(directory).compact(force=True)
    return directory


if __name__ == "__main__":
    build(Path(sys.argv[1]), int(sys.argv[2]))
