"""Per service: does caching pay, why does it miss, what should change, and what will that save?"""

from typing import Any

import msgspec
from msgspec import Struct

from otel_cache.advice.caveats import against_rule_of_thumb, data_notes, doubt_about_gaps
from otel_cache.advice.findings import Cause, Finding, merge_causes, service_findings
from otel_cache.advice.plan import WORTHWHILE, Fix, Plan, Planner
from otel_cache.advice.policies import Policy, policy_rows, workload_policies
from otel_cache.query.session import Session
from otel_cache.reports.gaps import Gaps, service_gaps
from otel_cache.reports.totals import Totals, ratio, service_totals
from otel_cache.reports.workload import Workload, service_workloads
from otel_cache.store.engine import Row

# Less than this misses the daily rhythm of traffic, so a month cannot be projected from it.
_DAYS_FOR_MONTH = 2
_DAYS_IN_MONTH = 30
_FEW_CALLS = 10
_FEW_TIMINGS = 3
_LARGE_ERROR = 0.1
_PRICED_CAUSES = ("not_marked", "concurrent", "look_back", "expired", "breakpoint_misplaced")


class FirstToken(Struct, frozen=True):
    """Median seconds to the first token."""

    hit_s: float
    miss_s: float


class Verdict(Struct, frozen=True, kw_only=True):
    totals: Totals
    action: str
    causes: list[Cause]
    findings: list[Finding]
    fixes: list[Fix]
    plan: Plan | None
    replay_error: float | None
    # An estimate: the plan's saving at the observed pace, over 30 days.
    monthly_saving_usd: float | None
    enough_data: bool
    # Missing calls or a poor replay may hide a change that would pay.
    advice_withheld: bool
    gaps: Gaps
    first_token: FirstToken | None
    # Sentences on what limits this verdict, or where it departs from a rule of thumb.
    notes: list[str]

    @property
    def service(self) -> str:
        return self.totals.service

    @property
    def dearest_fault(self) -> Finding | None:
        """What to look into, of the faults whose remedy is not priced and may be worth more than the plan."""
        worth = max(WORTHWHILE * (self.totals.input_cost_usd or 0), self.plan.saving_usd if self.plan else 0)
        priced: tuple[str, ...] = () if self.advice_withheld and not self.plan else _PRICED_CAUSES
        if self.plan and any(step.action == "stabilize_prefix" for step in self.plan.steps):
            priced += ("volatile_value", "reordered")
        faults = (
            it
            for it in self.findings
            if it.advice
            and (it.cost_usd is None or (it.cost_usd >= worth and (it.inferred or it.cause not in priced)))
        )
        return next(faults, None) if self.enough_data else None

    def as_json(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self)
        del fields["findings"], fields["gaps"]
        return {**fields.pop("totals"), **fields, "p75_gap_s": self.gaps.p75_s}

    def as_row(self) -> dict[str, Any]:
        """Flat, for a spreadsheet."""
        nested = ("models", "assumptions", "causes", "fixes", "plan", "first_token", "notes")
        top = next((cause for cause in self.causes if cause.cause != "first_seen"), None)
        return {name: value for name, value in self.as_json().items() if name not in nested} | {
            "top_cause": top and top.cause,
            "top_cause_where": top and top.where,
            "plan": self.plan and " + ".join(step.action for step in self.plan.steps),
            "plan_saving_usd": self.plan and self.plan.saving_usd,
        }


def verdicts(session: Session) -> list[Verdict]:
    """The service with the most to recover comes first."""
    all_totals = service_totals(session)
    workloads = service_workloads(session)
    findings = service_findings(session)
    costs = policy_rows(session)
    gaps = {it.service: it for it in service_gaps(session)}
    evidence = {row["service"]: row for row in session.rows("service_evidence")}
    found = [
        _verdict(
            totals,
            [workload_policies(it, costs[it.workload]) for it in workloads[totals.service]],
            findings.get(totals.service, []),
            gaps.get(totals.service) or Gaps(service=totals.service, reusable_share={}),
            evidence.get(totals.service, {}),
        )
        for totals in all_totals
    ]
    return sorted(found, key=_rank)


def _rank(verdict: Verdict) -> tuple[float, float]:
    saving = verdict.plan.saving_usd if verdict.plan else 0
    return -round(saving, 9), -round(verdict.totals.input_cost_usd or 0, 9)


def _verdict(
    totals: Totals, options: list[list[Policy]], findings: list[Finding], gaps: Gaps, evidence: Row
) -> Verdict:
    workloads = [policies[0].workload for policies in options]
    doubts = [doubt_about_gaps(totals, workload, evidence) for workload in workloads]
    if (
        totals.coverage == "complete"
        and not evidence.get("keys_overlap")
        and any(it.partly_seen for it in workloads)
    ):
        totals = msgspec.structs.replace(totals, coverage="unknown", sample_rate=None)
    trusted = [
        [policy for policy in policies if not (doubt and policy.extends_lifetime)]
        for policies, doubt in zip(options, doubts, strict=True)
    ]
    error = _replay_error(workloads)
    planner = Planner(
        trusted + _explicit_cache_options(totals, workloads), totals.input_cost_usd or 0, error or 0
    )
    plan = planner.plan()
    notes = [doubt for doubt in dict.fromkeys(doubts) if doubt]
    notes += data_notes(workloads, evidence)
    withheld = any(doubts) or (error or 0) > _LARGE_ERROR
    if not withheld and (departure := against_rule_of_thumb(gaps, plan, workloads)):
        notes.append(departure)
    timed = min(evidence.get("timed_hits", 0), evidence.get("timed_misses", 0)) >= _FEW_TIMINGS
    return Verdict(
        totals=totals,
        action=plan.steps[0].action if plan else "keep",
        causes=merge_causes(findings),
        findings=findings,
        fixes=planner.fixes(),
        plan=plan,
        replay_error=error,
        monthly_saving_usd=_monthly(totals, plan, evidence),
        enough_data=plan is not None or totals.calls - totals.calls_without_usage >= _FEW_CALLS,
        advice_withheld=withheld,
        gaps=gaps,
        first_token=FirstToken(evidence["hit_s"], evidence["miss_s"]) if timed else None,
        notes=notes,
    )


def _explicit_cache_options(totals: Totals, workloads: list[Workload]) -> list[list[Policy]]:
    """Gemini's named caches are paid for by the service, not by any one call."""
    overhead = totals.cache_creation_cost_usd + totals.storage_cost_usd
    loss = -(totals.net_saving_usd or 0)
    users = [it for it in workloads if it.hashed_calls < it.calls and (it.api or "").startswith("gemini")]
    if not (overhead and users and loss > 0 and sum(it.calls for it in users) >= _FEW_CALLS):
        return []
    saving = overhead - sum((it.uncached_cost or 0) - (it.cost_usd or 0) for it in users)
    keep = Policy(workload=users[0], actions=frozenset(), saving_usd=0)
    return [[keep, Policy(workload=users[0], actions=frozenset(["turn_off"]), saving_usd=saving)]]


def _replay_error(workloads: list[Workload]) -> float | None:
    hashed = [it for it in workloads if it.hashed_calls]
    if not any(it.tokens_cached for it in hashed):
        return None
    return ratio(abs(sum(it.error_usd or 0 for it in hashed)), sum(it.cost_usd or 0 for it in hashed))


def _monthly(totals: Totals, plan: Plan | None, evidence: Row) -> float | None:
    """From the last whole days, so that the day's quiet and busy hours count equally."""
    days = evidence.get("whole_days") or 0
    if not (plan and totals.sample_rate) or days < _DAYS_FOR_MONTH or totals.calls < _FEW_CALLS:
        return None
    share: float = evidence["share_in_whole_days"]
    return plan.saving_usd * share / days * _DAYS_IN_MONTH / totals.sample_rate
