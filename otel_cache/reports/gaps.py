"""How soon prefixes come again, and how much of the input each lifetime could serve."""

from collections import defaultdict

from msgspec import Struct

from otel_cache.query.session import Session
from otel_cache.reports.totals import ratio
from otel_cache.store.engine import Row

# The upper ends of the histogram's ranges, as the query draws them.
_EDGES = (1, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 43200, None)
_LIFETIMES = {"300": "reusable_5m", "1800": "reusable_30m", "3600": "reusable_1h", "43200": "reusable_12h"}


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
    # By lifetime in seconds: the share of input that repeats a prefix sent within it.
    reusable_share: dict[str, float | None]
    # The lifetimes that the service's models offer.
    lifetimes_s: tuple[int, ...] = ()
    histogram: tuple[Bucket, ...] = ()

    def as_row(self) -> dict[str, object]:
        """Flat, for a spreadsheet."""
        flat = {name: getattr(self, name) for name in ("service", "gaps", "p50_s", "p75_s", "p95_s")}
        return flat | {f"reusable_share_{life}": share for life, share in self.reusable_share.items()}


def service_gaps(session: Session) -> list[Gaps]:
    """In the order of the services' names."""
    measured = {row["service"]: row for row in session.rows("gap_percentiles")}
    buckets: dict[str, dict[int | None, Row]] = defaultdict(dict)
    for row in session.rows("gap_histogram"):
        buckets[row["service"]][row["up_to_s"]] = row
    services = sorted({row["service"] for row in session.rows("workload_names")})
    return [_gaps(service, measured.get(service), buckets[service]) for service in services]


def _gaps(service: str, row: Row | None, buckets: dict[int | None, Row]) -> Gaps:
    if row is None:
        return Gaps(service=service, reusable_share=dict.fromkeys(_LIFETIMES))
    empty = {"calls": 0, "shared_tokens": 0}
    return Gaps(
        service=service,
        hashed_calls=row["hashed_calls"],
        gaps=row["gap_count"],
        estimated=row["is_sampled"],
        p50_s=row["p50_s"],
        p75_s=row["p75_s"],
        p95_s=row["p95_s"],
        reusable_share={key: ratio(row[column], row["sent_tokens"]) for key, column in _LIFETIMES.items()},
        lifetimes_s=tuple(sorted({row["short_life_s"], row["long_life_s"]})),
        histogram=tuple(
            Bucket(start or 0, end, *(buckets.get(end, empty)[column] for column in empty))
            for start, end in zip((0, *_EDGES), _EDGES, strict=False)
        ),
    )
