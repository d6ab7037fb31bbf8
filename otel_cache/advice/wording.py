"""The causes of a miss in words, in the terms of each provider's API."""

from otel_cache.advice.apis import breakpoint_form
from otel_cache.advice.edits import StabilizePrefix
from otel_cache.causes import CAUSES
from otel_cache.reports.workload import Workload
from otel_cache.store.engine import Row

# What happened and what to do, where more is known than the cause.
_DETAILS = {
    "thinking_removed": (
        "Thinking blocks were removed from earlier turns.",
        "Send each assistant message back as it came, thinking included.",
    ),
    "tools_removed": (
        "The tools were removed, and the history behind them was lost too.",
        "Keep sending the same tools, and forbid their use with the tool choice.",
    ),
    "tools_added": ("Tools were added ahead of the history.", "Send the same tools from the first turn on."),
    "model_changed": ("The model changed, and each has its own cache.", "Keep a conversation on one model."),
}
_NO_EVIDENCE = (
    "These calls carry no prefix hashes, so the cause cannot be told.",
    "Record them with `otel-cache run` or the instrumentation.",
)
_CROSS_REGION = "Suspect the region: a cross-region profile sends calls to regions with caches of their own."


def describe_cause(row: Row, workload: Workload) -> tuple[str, str | None]:
    cause = CAUSES[row["cause"]]
    explanation, advice = _DETAILS.get(row["detail"]) or (cause.explanation, cause.advice)
    if row["cause"] == "unexplained":
        if row["inferred"]:
            return _NO_EVIDENCE
        if (workload.request_model or "").startswith(("us.", "eu.", "apac.", "jp.", "au.", "global.")):
            advice = _CROSS_REGION
        elif not workload.takes_breakpoints:
            advice = "This cache is best effort. A steady cache key, where the API has one, raises the odds."
    if row["cause"] == "expired" and workload.long_ttl_s == workload.short_ttl_s:
        advice = "This model has one TTL. Group the calls that share a prefix closer together."
    if row["cause"] in ("volatile_value", "reordered") and workload.unstable_at:
        advice = StabilizePrefix.for_workload(workload).sentence()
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
