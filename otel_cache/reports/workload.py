"""A group of calls that can be given one policy, and how well the replay matches its bill."""

from collections import defaultdict

import msgspec
from msgspec import Struct

from otel_cache.fingerprint import unpack_place
from otel_cache.query.session import Session
from otel_cache.reports.places import Place, content_block, path

FROM_A_SAMPLE = "Causes, gaps and savings are estimated from a sample of the calls; --exact replays them all."

# With more reads than this that no recorded call explains, the store holds only part of the traffic.
_UNFORESEEN_SHARE = 0.1


class Workload(Struct, frozen=True, kw_only=True):
    workload: int
    service: str
    route: str | None
    provider: str | None
    model: str | None
    request_model: str | None
    api: str | None
    cache_kind: str | None
    # Not zero where the route mixes several prompts, and this is one of them.
    prompt_family: int
    shares_route: bool
    stratum: int
    head_tokens: int | None
    # Every place to repair before the prefix is stable, in the prompt's order.
    unstable_at: tuple[Place, ...] = ()

    # The counts are of the replayed calls: all of them, or a sample of one in `call_weight`.
    is_sampled: bool
    call_weight: float
    calls: int
    hashed_calls: int
    marked_calls: int
    takes_markers: bool
    tokens_cached: int
    cost_usd: float | None
    uncached_cost: float | None

    minimum_tokens: int
    pad_tokens: float | None
    short_life_s: int
    long_life_s: int
    look_back_steps: int
    head_long: bool
    tail_long: bool
    asks_for_long: bool
    in_implicit_mode: bool

    # The replay of the unchanged traffic, minus the bill.
    error_usd: float | None
    # Whether enough reads were expected to tell how often the provider delivers them.
    is_measured: bool | None
    unforeseen_reads: int | None
    reads: int | None

    @property
    def partly_seen(self) -> bool:
        """A few unforeseen reads are only the cache that was warm when recording began."""
        return (self.unforeseen_reads or 0) > 2 + _UNFORESEEN_SHARE * (self.reads or 0)

    @property
    def prompt(self) -> str | None:
        return f"{self.prompt_family:012x}"[:6] if self.prompt_family else None


def service_workloads(session: Session) -> dict[str, list[Workload]]:
    found, places = defaultdict(list), defaultdict(list)
    for row in sorted(session.rows("unstable_places"), key=lambda row: unpack_place(row["place"])):
        where = path(row["place"], whole_section=row["place"] == 0)
        places[row["workload"]].append(Place(str(where), content_block(row["place"])))
    rows = [row | {"unstable_at": places[row["workload"]]} for row in session.rows("replay_accuracy")]
    workloads = msgspec.convert(rows, list[Workload], strict=False)
    for workload in sorted(
        workloads, key=lambda it: (it.service, it.route or "", it.model or "", it.prompt_family)
    ):
        found[workload.service].append(workload)
    return found
