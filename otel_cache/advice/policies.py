"""The priced policies of one workload, each described by the changes that it takes."""

from collections import defaultdict
from typing import Literal, get_args

from msgspec import Struct

from otel_cache import fingerprint
from otel_cache.query.session import Session
from otel_cache.reports.places import content_block, path
from otel_cache.reports.workload import Workload
from otel_cache.store.engine import Row

Action = Literal[
    "stabilize_prefix",
    "lengthen_prefix",
    "turn_on",
    "turn_off",
    "move_breakpoint",
    "change_ttl",
    "keep_warm",
    "warm_first",
]
# The order in which to make them: prefix repairs first.
ACTIONS: tuple[Action, ...] = get_args(Action)

_MOVING_RULES = {
    fingerprint.LAST_BLOCK: "last_block",
    fingerprint.BEFORE_LAST_BLOCK: "before_last_block",
    fingerprint.BEFORE_LAST_MESSAGE: "before_last_message",
}
# Caching less rests on reads that did not happen, which a handful of calls cannot show.
_CALLS_TO_CACHE_LESS = 10
# Recorded calls to best-effort caches miss about this share of the reads that they should get.
_UNMEASURED_MISSES = 0.3


class Marker(Struct, frozen=True):
    # "fixed", "last_block", "before_last_block", "before_last_message" or "previous_turn".
    rule: str
    where: str | None = None
    block: int | None = None
    # Split the block here, and mark its first part.
    byte: int | None = None


class Policy(Struct, frozen=True, kw_only=True):
    workload: Workload
    actions: frozenset[Action]
    saving_usd: float
    # How far estimated token positions and the replay's error may move the saving, down and up.
    below_usd: float = 0
    above_usd: float = 0
    markers: tuple[Marker, ...] = ()
    head_ttl_s: int | None = None
    tail_ttl_s: int | None = None
    refresh_every_s: int | None = None
    max_refreshes: int | None = None
    # It holds entries for longer than today, so it is only as good as the recorded gaps.
    extends_lifetime: bool = False


def policy_rows(session: Session) -> dict[int, list[Row]]:
    found = defaultdict(list)
    for row in session.rows("policy_costs"):
        found[row["workload"]].append(row)
    return found


def workload_policies(workload: Workload, rows: list[Row]) -> list[Policy]:
    """Those that save money over their whole range. Keeping things as they are comes first."""
    policies = [Policy(workload=workload, actions=frozenset(), saving_usd=0)]
    cost, uncached = workload.cost_usd, workload.uncached_cost
    if cost is None or uncached is None or workload.cache_kind is None:
        return policies
    may_cache_less = workload.calls >= _CALLS_TO_CACHE_LESS
    if cost > uncached and may_cache_less:
        policies.append(
            Policy(workload=workload, actions=frozenset(["turn_off"]), saving_usd=cost - uncached)
        )
    today = next((row for row in rows if _is_today(row)), None)
    if today is not None:
        # A placement that reads nothing is caching off by another name.
        least_read = 0 if may_cache_less else today["tokens_read"]
        for row in rows:
            policy = _policy(workload, row, today)
            if policy.saving_usd > policy.below_usd and row["tokens_read"] > least_read:
                policies.append(policy)
    return policies


def _is_today(row: Row) -> bool:
    return bool(row["layout"] == 0 and row["lifetime"] == "today" and not row["waits"])


def _policy(workload: Workload, row: Row, today: Row) -> Policy:
    taken: dict[Action, bool] = {
        "stabilize_prefix": row["stabilised"],
        "lengthen_prefix": row["padded"],
        "move_breakpoint" if workload.marked_calls else "turn_on": row["moved"],
        "change_ttl": not row["keeps_lifetime"],
        "keep_warm": row["refreshes"] > 0,
        "warm_first": row["waits"],
    }
    head_long, tail_long = {
        "today": (workload.head_long, workload.tail_long),
        "short": (False, False),
        "mixed": (True, False),
        "long": (True, True),
    }[row["lifetime"]]
    error = abs(workload.error_usd or 0) + row["sampling_usd"]
    unmeasured = not workload.takes_markers and not workload.is_measured
    new_reads_usd = max(row["read_saving_usd"] - today["read_saving_usd"], 0)
    longer = head_long > workload.head_long or tail_long > workload.tail_long
    return Policy(
        workload=workload,
        actions=frozenset(action for action, is_taken in taken.items() if is_taken),
        saving_usd=today["cost_usd"] - row["cost_usd"],
        below_usd=row["below_usd"] + error + unmeasured * _UNMEASURED_MISSES * new_reads_usd,
        above_usd=row["above_usd"] + error,
        markers=_markers(row),
        head_ttl_s=workload.long_life_s if head_long else workload.short_life_s,
        tail_ttl_s=workload.long_life_s if tail_long else workload.short_life_s,
        refresh_every_s=row["refresh_every_s"] if row["refreshes"] else None,
        max_refreshes=row["refreshes"] or None,
        extends_lifetime=longer or row["refreshes"] > 0,
    )


def _markers(row: Row) -> tuple[Marker, ...]:
    fixed = [(row[name], None) for name in ("base_at", "head_marker_at", "deep_at")]
    fixed.append((row["split_at"], row["split_at_byte"]))
    byte_at = {place: byte for place, byte in fixed if place is not None}
    markers = [
        Marker("fixed", path(place), content_block(place), byte_at[place])
        for place in sorted(byte_at, key=fingerprint.unpack_place)
    ]
    if row["previous_flag"]:
        markers.append(Marker("previous_turn"))
    if row["moving_flag"]:
        markers.append(Marker(_MOVING_RULES[row["moving_flag"]]))
    return tuple(markers)
