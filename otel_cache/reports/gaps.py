"""How soon prefixes come again, and how much of the input each TTL could serve."""

from collections import defaultdict

import msgspec
from msgspec import Struct

from otel_cache.query.session import Session
from otel_cache.reports.totals import ratio
from otel_cache.store.engine import Row

_TTLS = {"300": "reusable_5m", "1800": "reusable_30m", "3600": "reusable_1h", "43200": "reusable_12h"}


class Bucket(Struct, frozen=True):
    from_s: int
    up_to_s: int | None
    calls: int
    shared_tokens: int


class Gaps(Struct, frozen=True, kw_only=True):
    """Without hashes, everything but the service is unknown."""

    service: str
    hashed_calls: int = 0
    gaps: int = 0
    # The figures are from a sample of a large number of calls.
    estimated: bool = False
    p50_s: float | None = None
    p75_s: float | None = None
    p95_s: float | None = None
    # By TTL in seconds: the share of input that repeats a prefix sent within it.
    reusable_share: dict[str, float | None]
    # The TTLs that the service's models offer.
    lifetimes_s: tuple[int, ...] = ()
    histogram: tuple[Bucket, ...] = ()

    def as_row(self) -> dict[str, object]:
        """Flat, for a spreadsheet."""
        flat = {name: getattr(self, name) for name in ("service", "gaps", "p50_s", "p75_s", "p95_s")}
        return flat | {f"reusable_share_{ttl}": share for ttl, share in self.reusable_share.items()}


def service_gaps(session: Session) -> list[Gaps]:
    """In the order of the services' names."""
    measured = {row["service"]: row for row in session.rows("gap_percentiles")}
    buckets = defaultdict(list)
    for row in session.rows("gap_histogram"):
        buckets[row["service"]].append(msgspec.convert(row, Bucket))
    services = sorted({row["service"] for row in session.rows("workload_names")})
    return [_gaps(service, measured.get(service), buckets[service]) for service in services]


def _gaps(service: str, row: Row | None, buckets: list[Bucket]) -> Gaps:
    if row is None:
        return Gaps(service=service, reusable_share=dict.fromkeys(_TTLS))
    return Gaps(
        service=service,
        hashed_calls=row["hashed_calls"],
        gaps=row["gap_count"],
        estimated=row["is_sampled"],
        p50_s=row["p50_s"],
        p75_s=row["p75_s"],
        p95_s=row["p95_s"],
        reusable_share={key: ratio(row[column], row["sent_tokens"]) for key, column in _TTLS.items()},
        lifetimes_s=tuple(sorted({row["short_life_s"], row["long_life_s"]})),
        histogram=tuple(buckets),
    )
