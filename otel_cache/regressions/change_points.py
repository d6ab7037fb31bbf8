"""Finds the deploy, or the moment, at which a service's caching last changed."""

from collections import defaultdict
from itertools import pairwise

from msgspec import Struct

from otel_cache.query.period import format_time, to_datetime
from otel_cache.query.session import Session
from otel_cache.regressions import statistics
from otel_cache.regressions.steps import best_cut, find_steps
from otel_cache.store.engine import Row

# Between versions: in shares of the uncached cost, and as a share of the dearer version's cost.
_LEAST_STEP = 0.05
_LEAST_RELATIVE_STEP = 0.1


class Side(Struct, frozen=True):
    """Some of a service's calls: those of a version, or of a stretch of time. None sets no limit."""

    version: str | None = None
    since_us: int | None = None
    until_us: int | None = None

    def of(self, session: Session, service: str | None) -> Session:
        return session.narrowed(
            service=service, version=self.version, since_us=self.since_us, until_us=self.until_us
        )

    def __str__(self) -> str:
        if self.version is not None:
            return f"version {self.version}"
        ends = {"from": self.since_us, "until": self.until_us}
        return " ".join(f"{word} {format_time(us)}" for word, us in ends.items() if us is not None) + " UTC"


class CachingChange(Struct, frozen=True):
    service: str
    at_us: int
    before: Side
    after: Side
    before_hit_rate: float
    after_hit_rate: float
    improved: bool

    @property
    def since_option(self) -> str:
        """The `--since` that leaves the earlier traffic out."""
        return f"{to_datetime(self.at_us):%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".")

    @property
    def sentence(self) -> str:
        deploy = f"with {self.after} " if self.after.version is not None else ""
        direction = "improved" if self.improved else "got worse"
        return (
            f"Caching {direction} {deploy}on {format_time(self.at_us)} UTC "
            f"(hit rate {self.before_hit_rate:.0%} before, {self.after_hit_rate:.0%} after), and this period "
            f"mixes both. For today's state add --since {self.since_option}, or see `otel-cache compare`."
        )


def find_change(session: Session, service: str) -> CachingChange | None:
    return find_changes(session.narrowed(service=service)).get(service)


def find_changes(session: Session) -> dict[str, CachingChange]:
    """For every service of the session that has one, from a single pass over the calls."""
    found = {name: latest_change(session, rows) for name, rows in service_slices(session).items()}
    return {name: change for name, change in found.items() if change}


def service_slices(session: Session) -> dict[str, list[Row]]:
    slices = defaultdict(list)
    for row in session.rows("call_slices"):
        slices[row["service"]].append(row)
    return dict(slices)


def versions_in_order(rows: list[Row]) -> list[list[Row]]:
    """Each version's slices, as they were deployed. A version that was rolled back to comes last."""
    by_version = defaultdict(list)
    for row in rows:
        if row["version"] is not None:
            by_version[row["version"]].append(row)
    ordered = list(by_version.values())
    ending = rows[-max(statistics.FEW_CALLS, len(rows) // 10) :]
    return sorted(ordered, key=lambda slices: any(row["version"] == slices[0]["version"] for row in ending))


def latest_change(session: Session, rows: list[Row]) -> CachingChange | None:
    """A deploy is the better explanation, unless caching changed again within the version that it brought."""
    priced = sum(row["priced_calls"] for row in rows) * 2 > sum(row["calls"] for row in rows)
    priced = priced and any(row["uncached_sum"] for row in rows)
    for before, after in reversed(list(pairwise(versions_in_order(rows)))):
        if _differ(_costs(before, priced), _costs(after, priced)):
            # After a rollback, the version's calls go on from where the other's end.
            later = [row for row in after if row["first_us"] >= before[0]["first_us"]] or after
            since = [row for row in rows if row["first_us"] >= later[0]["first_us"]]
            since = [row for row in since if row["version"] != before[0]["version"]]
            sides = Side(before[0]["version"]), Side(after[0]["version"])
            deploy = _change(before, after, later[0]["first_us"], sides, priced)
            return _change_in_time(session, since, priced) or deploy
    return _change_in_time(session, rows, priced)


def _costs(rows: list[Row], priced: bool) -> list[statistics.Sums]:
    """Cost over uncached cost. With no prices, the share of tokens that were not read stands in."""
    if priced:
        return [statistics.cost_ratio(row) for row in rows]
    return [
        statistics.Sums(calls, x, x - y, xx, xx - xy, xx - 2 * xy + yy)
        for calls, x, y, xx, xy, yy in map(statistics.hit_rate, rows)
    ]


def _differ(before: statistics.Series, after: statistics.Series) -> bool:
    levels = statistics.level(before), statistics.level(after)
    large = abs(levels[1] - levels[0]) >= max(_LEAST_STEP, _LEAST_RELATIVE_STEP * max(levels))
    return large and statistics.distance(before, after) >= statistics.STANDARD_ERRORS


def _change_in_time(session: Session, rows: list[Row], priced: bool) -> CachingChange | None:
    edges = find_steps(_costs(rows, priced))
    if len(edges) < 3:
        return None
    before, after = rows[edges[-3] : edges[-2]], rows[edges[-2] :]
    at_us = _moment(session, before, after, priced)
    if at_us <= before[0]["first_us"]:
        return None
    sides = Side(since_us=before[0]["first_us"], until_us=at_us), Side(since_us=at_us)
    change = _change(before, after, at_us, sides, priced)
    return None if _only_the_mix_moved(session, change) else change


def _only_the_mix_moved(session: Session, change: CachingChange) -> bool:
    """Each route and model caches as it did, and only their shares of the traffic differ."""
    before, after = (
        {
            (row["route"], row["model"]): row
            for row in side.of(session, change.service).rows("hit_rate", by_route=1, by_model=1)
            if row["input_tokens"]
        }
        for side in (change.before, change.after)
    )
    if len(before) < 2 or not after.keys() <= before.keys():
        return False
    moved = sum(
        row["input_tokens"] * abs(row["hit_rate"] - before[key]["hit_rate"]) for key, row in after.items()
    )
    tokens: int = sum(row["input_tokens"] for row in after.values())
    return bool(moved < tokens * abs(change.after_hit_rate - change.before_hit_rate) / 3)


def _moment(session: Session, before: list[Row], after: list[Row], priced: bool) -> int:
    """Looks closer at the two slices around the step."""
    near = [before[-1], after[0]]
    if any(row["calls"] > 1 for row in near):
        span = Side(since_us=near[0]["first_us"], until_us=max(row["last_us"] for row in near) + 1)
        near = span.of(session, near[0]["service"]).rows("call_slices")
    levels = statistics.level(_costs(before, priced)), statistics.level(_costs(after, priced))
    starts: list[int] = [*(row["first_us"] for row in near), near[-1]["last_us"] + 1]
    return starts[best_cut(_costs(near, priced), *levels)]


def _change(
    before: list[Row], after: list[Row], at_us: int, sides: tuple[Side, Side], priced: bool
) -> CachingChange:
    old, new = (statistics.level([statistics.hit_rate(row) for row in rows]) for rows in (before, after))
    improved = statistics.level(_costs(after, priced)) < statistics.level(_costs(before, priced))
    return CachingChange(before[0]["service"], at_us, *sides, old, new, improved)
