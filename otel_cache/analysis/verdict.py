"""Per service: does caching pay, why does it miss, what should change, and what will that save?"""

from datetime import timedelta
from math import ceil
from typing import Any

import msgspec
from msgspec import Struct

from otel_cache.analysis.findings import Cause, Finding, merge_causes, service_findings
from otel_cache.analysis.gaps import Gaps, service_gaps
from otel_cache.analysis.period import format_time
from otel_cache.analysis.plan import WORTHWHILE, Fix, Plan, Planner
from otel_cache.analysis.policies import Policy, policy_rows, workload_policies
from otel_cache.analysis.session import Session
from otel_cache.analysis.totals import Totals, ratio, service_totals
from otel_cache.analysis.workload import FROM_A_SAMPLE, Workload, service_workloads
from otel_cache.store.engine import Row

# Less than this misses the daily rhythm of traffic, so a month cannot be projected from it.
_SPAN_FOR_MONTH = timedelta(days=2)
_DAYS_IN_MONTH = 30
_FEW_CALLS = 10
_FEW_TIMINGS = 3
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
    gaps: Gaps
    first_token: FirstToken | None
    # Sentences on what limits this verdict, or where it departs from a rule of thumb.
    notes: list[str]

    @property
    def service(self) -> str:
        return self.totals.service

    @property
    def dearest_fault(self) -> Finding | None:
        """What to look into, of the faults whose remedy the replay has not priced already."""
        worth = WORTHWHILE * (self.totals.input_cost_usd or 0)
        faults = (
            it
            for it in self.findings
            if it.advice
            and (
                it.cost_usd is None
                or (it.cost_usd >= worth and (it.inferred or it.cause not in _PRICED_CAUSES))
            )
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
    doubts = [_doubt_about_gaps(totals, workload, evidence) for workload in workloads]
    trusted = [
        [policy for policy in policies if not (doubt and policy.extends_lifetime)]
        for policies, doubt in zip(options, doubts, strict=True)
    ]
    planner = Planner(
        trusted + _explicit_cache_options(totals, workloads), findings, totals.input_cost_usd or 0
    )
    plan = planner.plan()
    notes = [doubt for doubt in dict.fromkeys(doubts) if doubt]
    notes += _notes(workloads, evidence)
    if not any(doubts) and (rule_of_thumb := _rule_of_thumb(gaps, plan, workloads)):
        notes.append(rule_of_thumb)
    timed = min(evidence.get("timed_hits", 0), evidence.get("timed_misses", 0)) >= _FEW_TIMINGS
    return Verdict(
        totals=totals,
        action=plan.steps[0].action if plan else "keep",
        causes=merge_causes(findings),
        findings=findings,
        fixes=planner.fixes(),
        plan=plan,
        replay_error=_replay_error(workloads),
        monthly_saving_usd=_monthly(totals, plan, workloads),
        enough_data=plan is not None or totals.calls - totals.calls_without_usage >= _FEW_CALLS,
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


def _doubt_about_gaps(totals: Totals, workload: Workload, evidence: Row) -> str | None:
    """Calls that were not recorded make gaps look longer than they are."""
    withheld = "so gaps look longer than they are, and no longer lifetime is advised."
    if evidence.get("keys_overlap"):
        return f"Several hash keys are in use, {withheld} Give every process one OTEL_CACHE_HASH_KEY."
    if totals.coverage == "sampled":
        return f"The calls are sampled, {withheld} Dollars cover the recorded calls only."
    if workload.partly_seen:
        return f"Calls that were not recorded warm this cache too, {withheld}"
    if totals.coverage == "unknown" and workload.hashed_calls and not workload.tokens_cached:
        return "These spans may be sampled, so no longer lifetime is advised. If not, pass --sample-rate 1."
    return None


def _notes(workloads: list[Workload], evidence: Row) -> list[str]:
    notes = [FROM_A_SAMPLE] if any(it.is_sampled for it in workloads) else []
    if unhashed := round(sum((it.calls - it.hashed_calls) * it.call_weight for it in workloads)):
        notes.append(
            f"{unhashed:,} of the calls have no prefix hashes: their causes are inferred from counts and timing. "
            "`otel-cache run` adds exact causes, their places and priced fixes."
        )
    if evidence.get("approximate_calls"):
        notes.append(
            "Hashes come from another instrumentation's copy of the prompts, so causes are approximate."
        )
    if len(workloads) == 1 and evidence.get("first_long_us") and evidence.get("first_short_us"):
        for old, new, change in (("long", "short", "shorter"), ("short", "long", "longer")):
            if evidence[f"last_{old}_us"] < (since := evidence[f"first_{new}_us"]):
                notes.append(f"Writes have had a {change} lifetime since {format_time(since)} UTC.")
    return notes


def _rule_of_thumb(gaps: Gaps, plan: Plan | None, workloads: list[Workload]) -> str | None:
    """The rule: take the long lifetime when the 75th-percentile gap lies between the two."""
    if gaps.p75_s is None or len(gaps.lifetimes_s) < 2:
        return None
    short, long = gaps.lifetimes_s
    changes = [change for change in plan.changes if change.action == "change_ttl"] if plan else []
    goes_long = any((change.head_ttl_s or 0) > short for change in changes)
    if short < gaps.p75_s <= long:
        if not goes_long and not any(it.head_long for it in workloads):
            gain = f"{WORTHWHILE:.0%}"
            return (
                f"The 75th-percentile gap suggests the long lifetime, but in the replay it adds under {gain}."
            )
    elif goes_long:
        return "The 75th-percentile gap does not suggest the long lifetime, but in the replay it pays."
    return None


def _replay_error(workloads: list[Workload]) -> float | None:
    hashed = [it for it in workloads if it.hashed_calls]
    if not any(it.tokens_cached for it in hashed):
        return None
    return ratio(abs(sum(it.error_usd or 0 for it in hashed)), sum(it.cost_usd or 0 for it in hashed))


def _monthly(totals: Totals, plan: Plan | None, workloads: list[Workload]) -> float | None:
    if not (plan and totals.sample_rate and totals.first_call and totals.last_call):
        return None
    span = totals.last_call - totals.first_call
    if span < _SPAN_FOR_MONTH or totals.calls < _FEW_CALLS:
        return None
    if totals.coverage == "complete" and any(it.partly_seen for it in workloads):
        return None
    # Whole days, since the quiet hours at either end belong to the traffic too.
    return plan.saving_usd / totals.sample_rate * _DAYS_IN_MONTH / ceil(span / timedelta(days=1))
