"""Causes and changes in words, in the terms of each provider's API."""

from otel_cache.advice.policies import Action, Marker, Policy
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
    "not_marked": ("The request did not ask for caching.", "Add {marker} where the shared part ends."),
    "below_minimum": (
        "The prefix is shorter than the {minimum:,} tokens that this model caches.",
        "Cache more of the prompt, or grow the shared part to the minimum with material that helps.",
    ),
    "not_honored": (
        "The request asked properly, and nothing was written or read.",
        "Check that this model and endpoint cache, and that no gateway strips the markers.",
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
        "Keep an intermediate marker: leave {marker} on the end of the previous turn too.",
    ),
    "expired": (
        "The entry's lifetime had passed{gap}.",
        "A longer lifetime or refresh requests would keep it, if they cost less than they save.",
    ),
    "breakpoint_misplaced": (
        "No cache entry ends where the shared part ends.",
        "Put {marker} on the last block that calls share.",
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
_RULES = {
    "last_block": "the last block of each request",
    "before_last_block": "the block before each request's last",
    "before_last_message": "the end of the message before each request's last",
    "previous_turn": "the block that the previous turn marked",
}


def describe_cause(row: Row, workload: Workload) -> tuple[str, str | None]:
    explanation, advice = _DETAILS.get(row["detail"]) or CAUSES[row["cause"]]
    if row["cause"] == "unexplained":
        if row["inferred"]:
            return _NO_EVIDENCE
        if (workload.request_model or "").startswith(("us.", "eu.", "apac.", "jp.", "au.", "global.")):
            advice = _CROSS_REGION
        elif not workload.takes_markers:
            advice = "This cache is best effort. A steady cache key, where the API has one, raises the odds."
    if row["cause"] == "expired" and workload.long_life_s == workload.short_life_s:
        advice = "This model has one lifetime. Group the calls that share a prefix closer together."
    if row["cause"] in ("volatile_value", "reordered") and workload.unstable_at:
        advice = _repairs(workload)
    facts = {
        "marker": _marker(workload),
        "minimum": workload.minimum_tokens,
        "reach": workload.look_back_steps,
        "distance": f" (a turn added up to {row['longest_turn']})" if row["longest_turn"] else "",
        "gap": f" (the median gap was {_rounded_time(row['median_gap_s'])})" if row["median_gap_s"] else "",
    }
    return explanation.format_map(facts), advice and advice.format_map(facts)


def describe_change(policy: Policy, action: Action) -> str:
    workload = policy.workload
    implicit = workload.cache_kind == "implicit"
    match action:
        case "stabilize_prefix":
            return _repairs(workload)
        case "lengthen_prefix":
            return (
                f"Add about {workload.pad_tokens or 0:,.0f} tokens of stable material, such as examples, to "
                f"the system prompt. That clears the minimum of {workload.minimum_tokens:,} with a margin."
            )
        case "turn_on" | "move_breakpoint":
            return _placement(policy, action)
        case "turn_off" if implicit:
            return 'Set "prompt_cache_options": {"mode": "explicit"} and send no breakpoints.' + _unless(
                workload
            )
        case "turn_off" if (workload.api or "").startswith("gemini"):
            return (
                "Send the content with each request: creating and storing the cache costs more than it saves."
            )
        case "turn_off":
            return f"Remove the cache markers: the writes cost more than the reads save.{_unless(workload)}"
        case "change_ttl":
            head, tail = _ttl(policy.head_ttl_s), _ttl(policy.tail_ttl_s)
            if workload.asks_for_long and policy.extends_lifetime:
                return f'The requests ask for "{head}" and do not get it: check the gateway and account.'
            if head != tail:
                return f'Set "ttl": "{head}" on the fixed markers, and "{tail}" on the one that moves.'
            if implicit and workload.api == "openai.chat" and head == "12h":
                return 'Move to the Responses API, and set "ttl": "12h" in prompt_cache_options.'
            where = "on every marker" if workload.cache_kind == "explicit" else "in prompt_cache_options"
            return f'Set "ttl": "{head}" {where}.'
        case "keep_warm":
            how = '"prewarm": true' if implicit else "the least output allowed"
            return (
                f"During a pause, resend the last request with {how} every "
                f"{(policy.refresh_every_s or 0) / 60:g} min, at most {policy.max_refreshes} in a row."
            )
        case "warm_first":
            return "In a fan-out, send one request for each shared prefix, and the rest once it answers."


def for_one_prompt(advice: str, workload: Workload) -> str:
    size = f"of about {workload.head_tokens or 0:,} tokens"
    if workload.prompt:
        return f"Only for prompt {workload.prompt}, with tools and system prompt {size}: {advice}"
    return f"Only for calls whose system prompt is none of the route's common ones: {advice}"


def _unless(workload: Workload) -> str:
    """A name at the top of a prompt looks like new content, and only the text can show otherwise."""
    return (
        ""
        if workload.reads
        else " If the prompts should share a start, `explain --diff` shows where they part."
    )


def _repairs(workload: Workload) -> str:
    places = dict.fromkeys(place.where for place in workload.unstable_at)
    blocks = [where for where in places if where != "tools"]
    target = "behind the last breakpoint" if workload.takes_markers else "to the end of the prompt"
    tools = "Send the tools sorted by name, with fixed key order and no changing values in them."
    values = f"Move every time, id or number that changes in {' and '.join(blocks) or 'the prefix'} {target}."
    if "tools" not in places:
        return values
    return f"{tools} {values}" if blocks else tools


def _placement(policy: Policy, action: Action) -> str:
    workload, markers = policy.workload, policy.markers
    implicit = workload.cache_kind == "implicit"
    mode = '"prompt_cache_options": {"mode": "%s"}'
    ending = "." if action == "turn_on" else ", and nowhere else."
    # OpenAI's own breakpoint follows a conversation, even one whose history the request does not carry.
    if implicit and markers[-1].rule == "last_block":
        markers = tuple(marker for marker in markers if marker.rule == "fixed")
        ending += f" {'Keep' if workload.in_implicit_mode else 'Set'} {mode % 'implicit'}."
        if not markers:
            return f"Set {mode % 'implicit'}, and send no breakpoints."
    elif implicit:
        ending += f" Set {mode % 'explicit'}."
    if implicit and any(marker.where == "system[0]" for marker in markers):
        ending += " `instructions` takes no marker: move its text into a developer message, and mark that."
    return f"Put {_marker(workload)} on {' and on '.join(map(_place, markers))}{ending}"


def _marker(workload: Workload) -> str:
    if workload.cache_kind == "implicit":
        return '"prompt_cache_breakpoint": {"mode": "explicit"}'
    if workload.api == "bedrock.converse" or "nova" in (workload.model or ""):
        return 'a {"cachePoint": {"type": "default"}}'
    return '"cache_control": {"type": "ephemeral"}'


def _place(marker: Marker) -> str:
    if marker.rule != "fixed":
        return _RULES[marker.rule]
    block = f"{marker.where}.content[{marker.block}]" if marker.block is not None else str(marker.where)
    if marker.byte is None:
        return block
    return f"the first part of {block}, split where its shared text ends (at or after byte {marker.byte:,})"


def _ttl(seconds: int | None) -> str:
    minutes = (seconds or 0) // 60
    return f"{minutes // 60}h" if minutes >= 60 else f"{minutes}m"


def _rounded_time(seconds: float) -> str:
    return f"{seconds / 3600:,.0f} h" if seconds >= 3 * 3600 else f"{seconds / 60:,.0f} min"
