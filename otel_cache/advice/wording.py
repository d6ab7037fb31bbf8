"""The causes of a miss in words, in the terms of each provider's API."""

from otel_cache.advice.apis import breakpoint_form
from otel_cache.advice.edits import StabilizePrefix
from otel_cache.reports.workload import Workload
from otel_cache.store.engine import Row

# For each cause: what happened, and what to do about it.
CAUSES: dict[str, tuple[str, str | None]] = {
    "volatile_value": (
        "A time, id or number changes inside an otherwise stable prefix.",
        "Move the changing value behind the last breakpoint, into the newest message.",
    ),
    "reordered": (
        "The same tools or schema keys came in another order.",
        "Sort the tools by name, and build each schema with its keys in one order.",
    ),
    "not_marked": ("The request did not ask for caching.", "Add {breakpoint} where the shared part ends."),
    "below_minimum": (
        "The prefix is shorter than the {minimum:,} tokens that this model caches.",
        "Cache more of the prompt, or grow the shared part to the minimum with material that helps.",
    ),
    "not_honored": (
        "The request asked properly, and nothing was written or read.",
        "Check that this model and endpoint cache, and that no gateway strips the breakpoints.",
    ),
    "unexplained": (
        "The prefix should have been warm.",
        "Suspect routing: a gateway or provider that spreads calls over backends, each with its own cache.",
    ),
    "concurrent": (
        "The call began while the write it needed was still in flight.",
        "Send one request, wait until its response begins, then send the rest.",
    ),
    "look_back": (
        "The entry lay beyond the breakpoint's reach of {reach} blocks{distance}.",
        "Keep an intermediate breakpoint: leave {breakpoint} on the end of the previous turn too.",
    ),
    "expired": (
        "The entry's TTL had passed{gap}.",
        "A longer TTL or refresh requests would keep it, if they cost less than they save.",
    ),
    "breakpoint_misplaced": (
        "No cache entry ends where the shared part ends.",
        "Put {breakpoint} on the last block that calls share.",
    ),
    "scope_changed": (
        "The host, region, workspace or cache key changed.",
        "Send calls that share a prefix to one deployment, with one cache key.",
    ),
    "settings_changed": (
        "A parameter in the cache key changed, such as tool choice, thinking or the output format.",
        "Keep these parameters the same for a whole conversation.",
    ),
    "history_trimmed": (
        "The conversation lost its oldest turns, so everything after them moved.",
        "Trim rarely and in large steps, so that many turns share each start.",
    ),
    "edited": (
        "Earlier content changed.",
        "Only append to a conversation; `explain --diff` shows what changed.",
    ),
    "first_seen": ("New content, which no cache could hold.", None),
}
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
    explanation, advice = _DETAILS.get(row["detail"]) or CAUSES[row["cause"]]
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
