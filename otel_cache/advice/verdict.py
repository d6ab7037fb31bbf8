"""Per service: does caching pay, why does it miss, what should change, and what will that save?"""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from otel_cache.advice.caveats import (
    against_rule_of_thumb,
    data_notes,
    rests_on_a_guess,
    why_gaps_mislead,
    why_keys_mislead,
)
from otel_cache.advice.closed_clients import (
    out_of_reach_note,
    out_of_reach_usd,
    unlinked_turns_note,
    with_client_advice,
    within_reach,
)
from otel_cache.advice.dear_remedies import dear_remedy_notes, without_dear_remedies
from otel_cache.advice.findings import Cause, Finding, merge_causes, service_findings
from otel_cache.advice.plan import Fix, Plan, Planner
from otel_cache.advice.policies import FEW_CALLS, Policy, service_policies
from otel_cache.advice.unpriced import unpriced_loss
from otel_cache.query.period import ChangePoint, to_datetime
from otel_cache.query.session import Session
from otel_cache.reports.gaps import Gaps, service_gaps
from otel_cache.reports.totals import Totals, ratio, service_totals
from otel_cache.reports.workload import Workload, service_workloads
from otel_cache.store.engine import Row

# Less than this misses the daily rhythm of traffic, so a month cannot be projected from it.
_DAYS_FOR_MONTH = 2
_DAYS_IN_MONTH = 30
_FEW_TIMINGS = 3
# A replay that is off by this share of the bill, lost reads aside, may hide a change that pays.
_LARGE_BIAS = 0.1


class FirstToken(Struct, frozen=True):
    """Median seconds to the first token."""

    hit_s: float
    miss_s: float


class Current(Struct, frozen=True, kw_only=True):
    """The calls since caching last changed."""

    since: datetime
    # The version that changed it, if one did.
    version: str | None
    calls: int
    hit_rate: float | None
    input_cost_usd: float | None
    uncached_cost_usd: float | None
    output_cost_usd: float | None
    total_cost_usd: float | None
    # A sentence on what came before.
    before: str


class Verdict(Struct, frozen=True, kw_only=True):
    # Of the whole period, but for the status.
    totals: Totals
    # Of the calls that the status and all the fields below describe: those since the change, if there is one.
    judged: Totals
    current: Current | None = None
    action: str
    causes: list[Cause]
    findings: list[Finding]
    fixes: list[Fix]
    plan: Plan | None
    replay_error: float | None
    # Of the tokens that the replay predicts to be read, the share that were.
    delivered_share: float | None
    # An estimate: the plan's saving at the observed pace, over 30 days.
    monthly_saving_usd: float | None
    enough_data: bool
    # Missing calls, a poor replay or a closed client may hide a change that would pay.
    advice_withheld: bool
    gaps: Gaps
    first_token: FirstToken | None
    # Sentences on what limits this verdict, or where it departs from a rule of thumb.
    notes: list[str]
    # The faults whose remedy is not priced, dearest first, and what they cost.
    unpriced_faults: list[Finding]
    unpriced_loss_usd: float | None
    # The first of them, if they are worth looking into.
    dearest_fault: Finding | None

    @property
    def service(self) -> str:
        return self.totals.service

    @property
    def needs_looking_into(self) -> bool:
        """A plan may stand beside the loss, and sums of calls show a loss with no fault."""
        return self.dearest_fault is not None or self.action == "look_into"

    def as_json(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self)
        for name in ("judged", "findings", "gaps", "unpriced_faults", "dearest_fault"):
            del fields[name]
        return {**fields.pop("totals"), **fields, "p75_gap_s": self.gaps.p75_s}

    def as_row(self) -> dict[str, Any]:
        """Flat, for a spreadsheet."""
        nested = ("models", "assumptions", "causes", "fixes", "plan", "first_token", "notes", "current")
        top = next((cause for cause in self.causes if cause.cause != "first_seen"), None)
        return {name: value for name, value in self.as_json().items() if name not in nested} | {
            "top_cause": top and top.cause,
            "top_cause_where": top and top.where,
            "plan": self.plan and " + ".join(step.action for step in self.plan.steps),
            "plan_saving_usd": self.plan and self.plan.saving_usd,
            "current_since": self.current and self.current.since,
            "current_input_cost_usd": self.current and self.current.input_cost_usd,
        }


def verdicts(session: Session) -> list[Verdict]:
    """The service with the most to recover comes first."""
    all_totals = service_totals(session)
    workloads = service_workloads(session)
    findings = service_findings(session, workloads)
    policies = service_policies(session, workloads)
    gaps = {it.service: it for it in service_gaps(session)}
    evidence = {row["service"]: row for row in session.rows("service_evidence")}
    found = [
        _verdict(
            totals,
            policies.get(totals.service, []),
            findings.get(totals.service, []),
            gaps.get(totals.service) or Gaps(service=totals.service, reusable_share={}),
            evidence.get(totals.service, {}),
        )
        for totals in all_totals
    ]
    if session.changes:
        found = _within_the_period(found, session)
    return sorted(found, key=_rank)


def _within_the_period(found: list[Verdict], session: Session) -> list[Verdict]:
    """Sets each verdict on the calls since a change beside the whole period's bill."""
    whole = {it.service: it for it in service_totals(session.whole())}

    @cache
    def evidence() -> dict[str, Row]:
        return {row["service"]: row for row in session.whole().rows("service_evidence")}

    def placed(verdict: Verdict) -> Verdict:
        if (change := session.changes.get(verdict.service)) is None:
            return verdict
        now, totals, monthly_usd = verdict.judged, whole[verdict.service], verdict.monthly_saving_usd
        if verdict.plan and (monthly_usd is None or change.dormant_calls):
            # The calls since show no day's rhythm of their own, so the period's pace stands in.
            saving_usd = _saving_in_period(verdict.plan, now, totals, change)
            at_its_rate = replace(totals, sample_rate=now.sample_rate)
            monthly_usd = saving_usd and _monthly(saving_usd, at_its_rate, evidence()[now.service])
        return replace(
            verdict,
            totals=replace(totals, status=now.status, coverage=now.coverage),
            current=Current(
                since=to_datetime(change.at_us),
                version=change.after.version,
                calls=now.calls,
                hit_rate=now.hit_rate,
                input_cost_usd=now.input_cost_usd,
                uncached_cost_usd=now.uncached_cost_usd,
                output_cost_usd=now.output_cost_usd,
                total_cost_usd=now.total_cost_usd,
                before=change.sentence,
            ),
            monthly_saving_usd=monthly_usd,
        )

    return [*map(placed, found)]


def _saving_in_period(plan: Plan, now: Totals, whole: Totals, change: ChangePoint) -> float | None:
    """What the plan would save on as many calls as the period has. A dormant route has all of its own."""
    are_dormant = {(it.route, it.model) in change.dormant_calls for it in plan.changes}
    dormant_calls = sum(change.dormant_calls.values())
    if are_dormant == {True}:
        return plan.saving_usd
    if True in are_dormant or now.calls - dormant_calls < FEW_CALLS:
        return None
    return plan.saving_usd * (whole.calls - dormant_calls) / (now.calls - dormant_calls)


def _rank(verdict: Verdict) -> tuple[float, float]:
    at_stake = (verdict.plan.saving_usd if verdict.plan else 0) + (verdict.unpriced_loss_usd or 0)
    return -round(at_stake, 9), -round(verdict.totals.input_cost_usd or 0, 9)


def _verdict(
    totals: Totals, options: list[list[Policy]], findings: list[Finding], gaps: Gaps, evidence: Row
) -> Verdict:
    workloads = [policies[0].workload for policies in options]
    caveats = [why_gaps_mislead(totals, workload) for workload in workloads]
    key_caveats = [*map(why_keys_mislead, workloads)]
    if totals.coverage == "complete" and any(it.is_partly_seen for it in workloads):
        totals = replace(totals, coverage="unknown", sample_rate=None)
    trusted = [
        _trusted(policies, gaps_mislead=bool(caveat))
        for policies, caveat in zip(options, caveats, strict=True)
    ]
    bias = _share_of_bill(workloads, lambda it: it.bias_usd) or 0
    findings = [with_client_advice(finding, workloads) for finding in findings]
    offered = within_reach(trusted) + _explicit_cache_options(totals, workloads)
    planner = Planner(offered, findings, totals.input_cost_usd or 0, bias)
    plan = planner.plan()
    notes = [caveat for caveat in dict.fromkeys(key_caveats + caveats) if caveat]
    notes += data_notes(workloads, evidence)
    withheld = any(key_caveats + caveats) or bias > _LARGE_BIAS
    if not withheld and (departure := against_rule_of_thumb(gaps, plan, workloads)):
        notes.append(departure)
    out_of_reach = out_of_reach_usd(findings, workloads)
    if unlinked := unlinked_turns_note(findings, workloads, evidence):
        notes.append(unlinked)
    has_calls = totals.calls_with_usage >= FEW_CALLS
    unsure = {it.workload for it, caveat in zip(workloads, caveats, strict=True) if caveat}
    unpriced = unpriced_loss(
        totals,
        options,
        findings,
        plan,
        unsure_of_gaps=unsure,
        is_withheld=withheld,
        out_of_reach_usd=sum(out_of_reach.values()),
    )
    notes += unpriced.notes
    fixes = planner.fixes()
    if not withheld:
        findings = without_dear_remedies(findings, options, [*fixes, *filter(None, [plan])])
        notes += dear_remedy_notes(findings, totals)
    timed = min(evidence.get("timed_hits", 0), evidence.get("timed_misses", 0)) >= _FEW_TIMINGS
    return Verdict(
        totals=totals,
        judged=totals,
        action=plan.steps[0].action if plan else "look_into" if unpriced.is_dear else "keep",
        causes=merge_causes(findings),
        findings=findings,
        fixes=fixes,
        plan=plan,
        replay_error=_share_of_bill(workloads, lambda it: it.error_usd),
        delivered_share=_delivered_share(workloads),
        monthly_saving_usd=_monthly(plan.saving_usd, totals, evidence) if plan else None,
        enough_data=plan is not None or (has_calls and (bool(workloads) or unpriced.is_dear)),
        advice_withheld=withheld or bool(out_of_reach or unlinked),
        gaps=gaps,
        first_token=FirstToken(evidence["hit_s"], evidence["miss_s"]) if timed else None,
        notes=notes
        + [out_of_reach_note(it, ratio(usd, totals.input_cost_usd) or 0) for it, usd in out_of_reach.items()],
        unpriced_faults=unpriced.faults,
        unpriced_loss_usd=unpriced.loss_usd,
        dearest_fault=next(iter(unpriced.faults), None) if unpriced.is_dear else None,
    )


def _trusted(policies: list[Policy], *, gaps_mislead: bool) -> list[Policy]:
    sound = [it for it in policies if it.is_safe and not rests_on_a_guess(it)]
    if not gaps_mislead:
        return sound
    # Where a longer TTL is withheld and would save more, turning caching off is its opposite.
    withheld_usd = max((it.saving_usd for it in sound if it.extends_ttl), default=0)
    return [
        it
        for it in sound
        if not it.extends_ttl and not ("turn_off" in it.actions and it.saving_usd < withheld_usd)
    ]


def _explicit_cache_options(totals: Totals, workloads: list[Workload]) -> list[list[Policy]]:
    """Gemini's named caches are paid for by the service, not by any one call."""
    overhead = totals.cache_creation_cost_usd + totals.storage_cost_usd
    loss = -(totals.net_saving_usd or 0)
    users = [it for it in workloads if it.hashed_calls < it.calls and (it.api or "").startswith("gemini")]
    if not (overhead and users and loss > 0 and sum(it.calls for it in users) >= FEW_CALLS):
        return []
    saving = overhead - sum((it.uncached_usd or 0) - (it.billed_usd or 0) for it in users)
    keep = Policy(workload=users[0], actions=frozenset(), saving_usd=0)
    return [[keep, Policy(workload=users[0], actions=frozenset(["turn_off"]), saving_usd=saving)]]


def _share_of_bill(workloads: list[Workload], amount_usd: Callable[[Workload], float | None]) -> float | None:
    hashed = [it for it in workloads if it.hashed_calls]
    if not any(it.cached_tokens for it in hashed):
        return None
    return ratio(sum(amount_usd(it) or 0 for it in hashed), sum(it.billed_usd or 0 for it in hashed))


def _delivered_share(workloads: list[Workload]) -> float | None:
    measured = [
        (it.delivered_share, it.predicted_tokens or 0) for it in workloads if it.delivered_share is not None
    ]
    return ratio(sum(share * tokens for share, tokens in measured), sum(tokens for _, tokens in measured))


def _monthly(saving_usd: float, totals: Totals, evidence: Row) -> float | None:
    """From the last whole days, so that the day's quiet and busy hours count equally."""
    days = evidence.get("whole_days") or 0
    if not totals.sample_rate or days < _DAYS_FOR_MONTH or totals.calls < FEW_CALLS:
        return None
    share: float = evidence["share_in_whole_days"]
    return saving_usd * share / days * _DAYS_IN_MONTH / totals.sample_rate
