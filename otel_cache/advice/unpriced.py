"""The faults that no plan settles, which keep a verdict from being an all-clear."""

from collections.abc import Container, Iterator

from msgspec import Struct

from otel_cache.advice.clients import closed_client
from otel_cache.advice.closed_clients import ORDINARY_LOSS
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.findings import Finding
from otel_cache.advice.plan import WORTHWHILE, Plan
from otel_cache.advice.policies import FEW_CALLS, Policy
from otel_cache.advice.wording import is_in_head, trims_rarely
from otel_cache.causes import NEVER_REPLAYED
from otel_cache.query.packs import tuning
from otel_cache.reports.totals import Totals, known_sum, ratio
from otel_cache.reports.workload import Workload

# A cache may round each read down by this much, and not every provider says so.
_ROUNDING_TOKENS = 128
# Every service is replayed under their remedies.
_PRICED_CAUSES = ("not_marked", "concurrent", "look_back", "expired", "breakpoint_misplaced")
# Each further setting or scope has a cache of its own to fill, and a new version repeats a little of the old.
_MISSED_ONCE = ("settings_changed", "scope_changed", "below_minimum")
_NO_CAUSE = "This data does not show why caching loses money. Calls recorded with `otel-cache run` do."
# The causes whose advice would undo an action.
_OPPOSED_TO = {
    "turn_off": (*_PRICED_CAUSES, "below_minimum"),
    "change_ttl": ("expired",),
    "trim_in_steps": ("edited",),
}


class UnpricedLoss(Struct, frozen=True, kw_only=True):
    # Dearest first.
    faults: list[Finding]
    # None where nothing has a price, or none of the faults has.
    loss_usd: float | None
    # Enough to look into. The faults count together, as one may be spread over many routes.
    is_dear: bool
    notes: list[str]


def unpriced_loss(
    totals: Totals,
    options: list[list[Policy]],
    findings: list[Finding],
    plan: Plan | None,
    *,
    unsure_of_gaps: Container[int],
    is_withheld: bool,
    out_of_reach_usd: float,
) -> UnpricedLoss:
    """`unsure_of_gaps` holds the workloads for which no longer TTL may be advised."""
    workloads, doubtful = [policies[0].workload for policies in options], _doubtful_repairs(options, totals)
    trusts_replay = plan is not None or not is_withheld
    faults = [*_faults(findings, workloads, plan, doubtful, unsure_of_gaps, trusts_replay=trusts_replay)]
    loss_usd = known_sum(it.cost_usd for it in faults) if faults or totals.input_cost_usd is None else 0.0
    if out_of_reach_usd > ORDINARY_LOSS * (totals.input_cost_usd or 0):
        loss_usd = (loss_usd or 0) + out_of_reach_usd
    priceless_tokens = sum(it.tokens for it in faults if it.cost_usd is None)
    shares = ratio(loss_usd, totals.input_cost_usd), ratio(priceless_tokens, totals.input_tokens)
    is_dear = any((share or 0) >= WORTHWHILE for share in shares)
    # Sums of calls show a loss without showing a fault.
    if totals.status == "losing" and totals.calls >= FEW_CALLS and not (plan or is_dear):
        return UnpricedLoss(
            faults=[], loss_usd=-(totals.net_saving_usd or 0), is_dear=True, notes=[_NO_CAUSE]
        )
    notes = [_doubtful_note(doubtful, totals)] if doubtful and not is_withheld else []
    return UnpricedLoss(faults=faults, loss_usd=loss_usd, is_dear=is_dear, notes=notes)


def _doubtful_repairs(options: list[list[Policy]], totals: Totals) -> dict[tuple[int, str], float]:
    """By workload and action, the likely saving of each worthwhile repair whose range includes a loss."""
    gains = {
        (policies[0].workload.workload, action): _gain(action, policies)
        for policies in options
        for action in policies[0].workload.faults.repairs
        if not any(action in it.actions and it.is_safe for it in policies)
    }
    return {key: usd for key, usd in gains.items() if usd >= WORTHWHILE * (totals.input_cost_usd or 0) > 0}


def _gain(action: str, policies: list[Policy]) -> float:
    def best(*, takes_it: bool) -> float:
        return max([0, *(it.saving_usd for it in policies if (action in it.actions) == takes_it)])

    return best(takes_it=True) - best(takes_it=False)


def _doubtful_note(doubtful: dict[tuple[int, str], float], totals: Totals) -> str:
    (_, action), usd = max(doubtful.items(), key=lambda it: it[1])
    share = usd / (totals.input_cost_usd or usd)
    return (
        f'"{ACTIONS[action].title}" may save about {share:.0%}, but its range includes a loss, '
        "so it is not in a plan. Try it on a part of the traffic."
    )


def _faults(
    findings: list[Finding],
    workloads: list[Workload],
    plan: Plan | None,
    doubtful: Container[tuple[int, str]],
    unsure_of_gaps: Container[int],
    *,
    trusts_replay: bool,
) -> Iterator[Finding]:
    """A remedy that was replayed is in the plan or does not pay: a miss that is cheaper is no fault."""
    # A closed client's setting does only a part of the repair that was replayed.
    repairs = {it.workload: () if closed_client(it) else it.faults.repairs for it in workloads}
    by_id = {it.workload: it for it in workloads}
    for finding in findings:
        if _leaves_nothing_to_mend(finding, by_id[finding.workload]):
            continue
        changes = [
            it
            for it in (plan.changes if plan else ())
            if (it.route, it.model, it.prompt) == (finding.route, finding.model, finding.prompt)
        ]
        planned = [it.action for it in changes]
        # The loss of a block that grows includes the fixed text at its start, which a split already saves.
        if finding.detail == "block_grows" and any(mark.byte for it in changes for mark in it.markers):
            continue
        has_replayed_remedy = finding.detail not in NEVER_REPLAYED
        is_opposed = has_replayed_remedy and any(finding.cause in _OPPOSED_TO.get(it, ()) for it in planned)
        if not finding.advice or is_opposed:
            continue
        settled = [it for it in repairs[finding.workload] if (finding.workload, it) not in doubtful]
        replayed = [ACTIONS[action].mends for action in (*settled, *planned)]
        is_priced = any(finding.cause in causes for causes in (_PRICED_CAUSES, *replayed))
        was_replayed = finding.cost_usd is not None and not finding.inferred and has_replayed_remedy
        is_withheld = finding.cause == "expired" and finding.workload in unsure_of_gaps
        if is_withheld or not (trusts_replay and is_priced and was_replayed):
            yield finding


def _leaves_nothing_to_mend(finding: Finding, workload: Workload) -> bool:
    if finding.cause == "unexplained":
        return finding.tokens < _ROUNDING_TOKENS * finding.calls
    if finding.cause in _MISSED_ONCE and workload.calls >= FEW_CALLS:
        return finding.calls <= int(tuning()["deploy_max_switches"])
    if finding.cause == "history_trimmed":
        return trims_rarely(finding.calls, workload)
    if is_in_head(finding.where, workload) or finding.detail == "system_shuffled":
        # The calls after a fix differ from those before it.
        return finding.cause in ("volatile_value", "reordered") and workload.has_steady_head
    return finding.cause == "edited" and workload.needs_its_edits
