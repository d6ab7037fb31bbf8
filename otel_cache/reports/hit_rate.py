"""Hit rates by service, and within a service by route, model, version or time."""

from collections.abc import Collection

from otel_cache.errors import OtelCacheError
from otel_cache.query.period import to_datetime
from otel_cache.query.session import Session
from otel_cache.store.engine import Row

NAMES = ("route", "model", "version")
MAX_BUCKETS = 100_000
_USUAL_BUCKETS = 30
_BUCKETS_S = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400)


def _active_span_us(session: Session) -> int:
    """From the first call of the period to its last."""
    (row,) = session.sql("SELECT max(start_us) - min(start_us) AS span_us FROM counted_calls")
    return int(row["span_us"] or 0)


def hit_rates(session: Session, by: Collection[str] = (), bucket_us: int | None = None) -> list[Row]:
    """`by` holds any of route, model, version and time. A row has only the names that were asked for."""
    if bucket_us is None and "time" in by:
        least_s = _active_span_us(session) / 1e6 / _USUAL_BUCKETS
        bucket_us = next((size for size in _BUCKETS_S if size > least_s), _BUCKETS_S[-1]) * 1_000_000
    elif bucket_us is not None and _active_span_us(session) > bucket_us * MAX_BUCKETS:
        raise OtelCacheError(f"that --bucket cuts the period into more than {MAX_BUCKETS:,} pieces")
    names = [name for name in NAMES if name in by]
    rows = session.rows("hit_rate", bucket_us=bucket_us, **{f"by_{name}": 1 for name in names})
    return [
        {
            "service": row["service"],
            **{name: row[name] for name in names},
            **({"time": to_datetime(row["time_us"])} if bucket_us else {}),
            **{name: value for name, value in row.items() if name not in (*NAMES, "time_us")},
        }
        for row in rows
    ]
