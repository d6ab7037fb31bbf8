"""The causes of a miss in words, in the terms of each provider's API."""

from otel_cache.advice.apis import breakpoint_form
from otel_cache.advice.edits import ACTIONS
from otel_cache.causes import CAUSES, DETAILS
from otel_cache.reports.workload import Workload
from otel_cache.store.engine import Row

_NO_EVIDENCE = (
    "These calls carry no prefix hashes, so the cause cannot be told.",
    "Record them with `otel-cache run` or the instrumentation.",
)
_CROSS_REGION = "Suspect the region: a cross-region profile sends calls to regions with caches of their own."


def describe_cause(row: Row, workload: Workload) -> tuple[str, str | None]:
    cause = CAUSES[row["cause"]]
    explanation, advice = DETAILS.get(row["detail"]) or (cause.explanation, cause.advice)
    if row["cause"] == "unexplained":
        if row["inferred"]:
            return _NO_EVIDENCE
        if (workload.request_model or "").startswith(("us.", "eu.", "apac.", "jp.", "au.", "global.")):
            advice = _CROSS_REGION
        elif not workload.takes_breakpoints:
            advice = "This cache is best effort. A steady cache key, where the API has one, raises the odds."
    if row["cause"] == "expired" and workload.long_ttl_s == workload.short_ttl_s:
        advice = "This model has one TTL. Group the calls that share a prefix closer together."
    for action in ACTIONS.values():
        if row["cause"] in action.mends and (remedy := action.remedy(workload, row["detail"])):
            advice = remedy
    facts = {
        "breakpoint": breakpoint_form(workload),
        "minimum": workload.min_tokens,
        "reach": workload.look_back_steps,
        "distance": f" (a turn added up to {row['longest_turn']})" if row["longest_turn"] else "",
        "gap": f" (the median gap was {_rounded_time(row['median_gap_s'])})" if row["median_gap_s"] else "",
    }
    return explanation.format_map(facts), advice and advice.format_map(facts)


def _rounded_time(seconds: float) -> str:
    return f"{seconds / 3600:,.0f} h" if seconds >= 3 * 3600 else f"{seconds / 60:,.0f} min"
