"""A saved state of each service's caching, for a later check to hold it to."""

from pathlib import Path

import msgspec
from msgspec import Struct

from otel_cache.advice.verdict import Verdict
from otel_cache.errors import OtelCacheError

MAX_FILE_BYTES = 64 << 20


class Level(Struct, frozen=True):
    """The names are those of `verdict --format json`, so its output serves as a baseline too."""

    service: str
    hit_rate: float | None
    input_cost_usd: float | None
    uncached_cost_usd: float | None


class _Baseline(Struct):
    services: list[Level]


def save_baseline(path: Path, found: list[Verdict]) -> None:
    levels = [msgspec.convert(it.totals, Level, from_attributes=True) for it in found]
    content = msgspec.json.encode(_Baseline(sorted(levels, key=lambda level: level.service)))
    try:
        path.write_bytes(msgspec.json.format(content) + b"\n")
    except OSError as error:
        raise OtelCacheError(f"cannot write the baseline {path}: {error.strerror}") from None


def read_baseline(path: Path) -> dict[str, Level]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise OtelCacheError(f"{path} is larger than the limit of 64 MiB for a baseline")
        levels = msgspec.json.decode(content.decode("utf-8-sig"), type=_Baseline).services
    except OSError as error:
        raise OtelCacheError(
            f"cannot read the baseline {path}: {error.strerror}. Make one with --save-baseline."
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise OtelCacheError(f"{path} is not a baseline from --save-baseline: {error}") from None
    return {level.service: level for level in levels}
