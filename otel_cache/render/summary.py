"""A verdict as its reader sees it. The terminal and the page both lay this out, so they say the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from otel_cache.advice.apis import NEW_CONVERSATIONS_ONLY
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.findings import Finding
from otel_cache.advice.plan import WORTHWHILE, Change, Estimate
from otel_cache.advice.policies import FEW_CALLS
from otel_cache.advice.verdict import Verdict
from otel_cache.causes import CAUSES
from otel_cache.render.faults import one_for_each_fault
from otel_cache.render.numbers import duration, number, percent, plural, tokens, usd
from otel_cache.reports.totals import Totals, known_sum, ratio

# Only a service with nothing to mend is "good", even if its caching pays.
Tone = Literal["good", "warn", "bad", "neutral"]

_OTHER_TITLES = {
    "keep": "Keep as it is",
    "look_into": "Look into the misses",
    "(few calls)": "Not enough data",
    "(unclear)": "The data cannot tell",
}
_MOST_FAULTS = 3
_NAMES_LISTED = 3
# A narrower range than this share of the saving is not worth a reader's time.
_WIDE_RANGE = 0.03


class Fact(Struct, frozen=True):
    """The detail reads on from the value."""

    label: str
    value: str
    detail: str = ""


class Instruction(Struct, frozen=True, kw_only=True):
    action: str
    title: str
    text: str
    # Or the models, of calls that have no route.
    routes: list[str]
    call_sites: list[str]


class Option(Struct, frozen=True, kw_only=True):
    """The plan, or one fix alone."""

    actions: list[str]
    is_plan: bool
    estimate: Estimate

    @property
    def saving_range(self) -> str | None:
        it = self.estimate
        low, high = usd(it.saving_low_usd), usd(it.saving_high_usd)
        wide = it.saving_high_usd - it.saving_low_usd > _WIDE_RANGE * it.saving_usd
        return f"{low} to {high}" if wide and low != high else None


class Summary(Struct, frozen=True, kw_only=True):
    """Every figure is of the calls that were judged, unless it says otherwise."""

    verdict: Verdict
    tone: Tone
    # It follows the service's name, so it starts in lower case.
    headline: str
    # Where caching changed: "since version 1.5.0".
    since: str | None
    facts: list[Fact]
    # The plan comes first.
    options: list[Option]
    changes: list[Instruction]
    # The faults with no priced remedy, and what all of them cost.
    faults: list[Instruction]
    loss_usd: float | None
    # What holds for the advice as a whole.
    remarks: list[Fact]
    notes: list[str]

    @property
    def faults_come_first(self) -> bool:
        plan, fault = self.verdict.plan, self.verdict.dearest_fault
        # The plan's breakpoints are for the block as it is, and would undo those of its remedy.
        if plan and fault and fault.detail == "block_grows":
            return False
        return self.verdict.needs_looking_into and (plan is None or (self.loss_usd or 0) > plan.saving_usd)

    @property
    def first_step(self) -> str:
        """An action, or why there is none. It is `keep` only where that is known to be right."""
        if self.faults_come_first:
            return "look_into"
        if self.verdict.action != "keep" or _is_settled(self.verdict):
            return self.verdict.action
        judged = self.verdict.judged
        is_few = judged.calls_with_usage < FEW_CALLS and not judged.has_only_sums
        return "(few calls)" if is_few else "(unclear)"


def summarize(verdict: Verdict) -> Summary:
    faults = one_for_each_fault(verdict.unpriced_faults)[:_MOST_FAULTS] if verdict.dearest_fault else []
    return Summary(
        verdict=verdict,
        tone=_tone(verdict),
        headline=" ".join(_headline(verdict)),
        since=_since(verdict),
        facts=list(_facts(verdict)),
        options=list(_options(verdict)),
        changes=_changes(verdict),
        faults=[_look_into(it) for it in faults],
        loss_usd=_loss_usd(verdict),
        remarks=list(_remarks(verdict, faults)),
        notes=list(_notes(verdict)),
    )


def action_title(action: str) -> str:
    return _OTHER_TITLES.get(action) or ACTIONS[action].title or action


def listed(names: Sequence[str]) -> str:
    shown, rest = names[:_NAMES_LISTED], names[_NAMES_LISTED:]
    return ", ".join(shown) + (f" and {len(rest)} more" if rest else "")


def unpriced_note(models: Sequence[str]) -> str:
    return f"No price for {listed(models)}: left out of the dollars. Add prices with `--config`."


def share_of_bill(saving_usd: float, services: Sequence[Totals]) -> str | None:
    """An upper bound where part of the bill is unknown. None where no output could be priced."""
    share = percent(ratio(saving_usd, known_sum(it.known_cost_usd for it in services)), 0)
    if all(it.total_cost_usd is not None for it in services):
        return share
    return f"at most {share}" if any(it.known_cost_usd != it.input_cost_usd for it in services) else None


def _is_settled(verdict: Verdict) -> bool:
    """There is nothing to do, and the data would have shown it if there were."""
    is_known = verdict.enough_data and verdict.judged.input_cost_usd is not None
    return verdict.action == "keep" and is_known and not verdict.advice_withheld


def _is_healthy(verdict: Verdict) -> bool:
    return _is_settled(verdict) and verdict.judged.status == "paying"


def _tone(verdict: Verdict) -> Tone:
    if verdict.judged.status == "losing" and verdict.enough_data:
        return "bad"
    if verdict.action != "keep":
        return "warn"
    return "good" if _is_healthy(verdict) else "neutral"


def _loss_usd(verdict: Verdict) -> float | None:
    return (verdict.unpriced_loss_usd or None) if verdict.needs_looking_into else None


def _since(verdict: Verdict) -> str | None:
    if not (current := verdict.current):
        return None
    if current.version is None:
        return f"since {current.since:%Y-%m-%d %H:%M} UTC"
    return f"since version {current.version}"


def _headline(verdict: Verdict) -> Iterator[str]:
    judged, net = verdict.judged, verdict.judged.net_saving_usd or 0
    share = percent(ratio(abs(net), judged.uncached_cost_usd), 0)
    it = f"{since[0].upper()}{since[1:]} it" if (since := _since(verdict)) else "It"
    saved = f"{it} saved {usd(net)}, {share} of the uncached cost."
    state = {
        "paying": f"caching {'works, nothing to do' if _is_healthy(verdict) else 'pays'}. {saved}",
        "losing": f"caching loses money. {it} cost {usd(-net)} ({share}) more than no caching.",
        "marginal": "caching only breaks even." if judged.uncached_cost_usd else "the model is free.",
        "off": "nothing is cached.",
        "unknown": "whether caching pays is unknown, since usage or prices are missing.",
    }[judged.status]
    yield f"{_loss(verdict)}. Overall, {state}" if verdict.dearest_fault else state
    if verdict.plan:
        cut = percent(ratio(verdict.plan.saving_usd, judged.input_cost_usd), 0)
        of_bill = share_of_bill(verdict.plan.saving_usd, [judged])
        and_bill = f", and the whole bill by {of_bill}" if of_bill else ""
        yield f"The plan below would cut the input cost by about {cut}{and_bill}."
    elif judged.has_only_sums:
        yield "Sums of calls cannot show what to change."
    elif judged.calls_with_usage < FEW_CALLS:
        yield f"Not enough data for advice: {plural(judged.calls_with_usage, 'call')} with usage."


def _loss(verdict: Verdict) -> str:
    if loss_usd := _loss_usd(verdict):
        lost = f"{usd(loss_usd)} of {usd(verdict.judged.input_cost_usd)} was"
    else:
        missed = sum(it.tokens for it in verdict.unpriced_faults)
        lost = f"{tokens(missed)} of {tokens(verdict.judged.input_tokens)} input tokens were"
    return f"{lost} lost to misses that need looking into"


def _facts(verdict: Verdict) -> Iterator[Fact]:
    judged = verdict.judged
    at_least = "at least " if judged.uncounted_sums else ""
    yield Fact("Calls", f"{at_least}{judged.calls:,}", ", ".join(_about_calls(verdict)))
    if judged.hit_rate is not None:
        of_calls = "" if judged.call_hit_rate is None else f", {percent(judged.call_hit_rate)} of calls"
        yield Fact("Hit rate", percent(judged.hit_rate), f"of input tokens{of_calls}")
    if judged.reads_per_write is not None:
        yield Fact("Reads per write", number(judged.reads_per_write), _break_even(judged))
    if judged.input_cost_usd is None:
        yield Fact("Input cost", "unknown")
    else:
        uncached = f"against {usd(judged.uncached_cost_usd)} uncached"
        yield Fact("Input cost", usd(judged.input_cost_usd), uncached)
    if judged.total_cost_usd is not None:
        yield Fact("Whole bill", usd(judged.total_cost_usd), f"with {usd(judged.output_cost_usd)} of output")
    elif judged.known_cost_usd is not None:
        yield Fact("Whole bill", f"at least {usd(judged.known_cost_usd)}", "as not all of it can be priced")
    if judged.storage_cost_usd or judged.cache_creation_cost_usd:
        to_store = f"to create and {usd(judged.storage_cost_usd)} to store, included in the input cost"
        yield Fact("Named caches", usd(judged.cache_creation_cost_usd), to_store)
    if verdict.gaps.p75_s is not None:
        yield Fact("Gap between uses", duration(verdict.gaps.p75_s), "at the 75th percentile")
    if times := verdict.first_token:
        yield Fact("First token", duration(times.hit_s), f"on a hit, {duration(times.miss_s)} on a miss")
    if verdict.current:
        totals = verdict.totals
        cost = "" if totals.input_cost_usd is None else f"for {usd(totals.input_cost_usd)}, "
        at_rate = f"{cost}at a hit rate of {percent(totals.hit_rate)}"
        yield Fact("Whole period", plural(totals.calls, "call"), at_rate)


def _about_calls(verdict: Verdict) -> Iterator[str]:
    judged = verdict.judged
    yield _since(verdict) or "in this period"
    if judged.calls_without_usage:
        yield f"{judged.calls_without_usage:,} without usage"
    if judged.below_minimum_share:
        yield f"{percent(judged.below_minimum_share)} below the minimum length"


def _break_even(totals: Totals) -> str:
    if totals.break_even_reads is None:
        return ""
    if not totals.break_even_reads:
        return "against break-even 0, as writing costs nothing extra"
    offered = [(model, ttl) for model in totals.models for ttl in model.lifetimes]
    used = [(model, ttl) for model, ttl in offered if ttl.written_tokens] or offered[:1]
    basis = "this mix of models and TTLs"
    if len(used) == 1:
        ((model, ttl),) = used
        basis = f"{model.model}, {duration(ttl.ttl_s)}" if ttl.ttl_s else str(model.model)
    return f"against break-even {number(totals.break_even_reads)} ({basis})"


def _options(verdict: Verdict) -> Iterator[Option]:
    if not verdict.plan:
        return
    planned = [step.action for step in verdict.plan.steps]
    yield Option(actions=planned, is_plan=True, estimate=verdict.plan)
    for fix in verdict.fixes:
        if [fix.action] != planned:
            yield Option(actions=[fix.action], is_plan=False, estimate=fix)


def _changes(verdict: Verdict) -> list[Instruction]:
    """Changes in the same words are one instruction."""
    alike: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for change in verdict.plan.changes if verdict.plan else ():
        alike[change.action, _without_warning(change.advice)].append(change)
    sites = defaultdict(list)
    for finding in verdict.findings:
        sites[finding.route, finding.model, finding.prompt].append(finding.call_site)
    return [
        Instruction(
            action=action,
            title=action_title(action),
            text=text,
            routes=_distinct(it.route or it.model for it in changes),
            call_sites=_distinct(site for it in changes for site in sites[it.route, it.model, it.prompt]),
        )
        for (action, text), changes in alike.items()
    ]


def _look_into(fault: Finding) -> Instruction:
    size = f"{tokens(fault.tokens)} tokens" if fault.cost_usd is None else usd(fault.cost_usd)
    place = f" at {fault.where}" if fault.where else ""
    return Instruction(
        action="look_into",
        title=f"{CAUSES[fault.cause].title}{place}: {size} lost",
        text=f"{fault.explanation} {_without_warning(fault.advice or '')}",
        routes=_distinct([fault.route or fault.model]),
        call_sites=_distinct([fault.call_site]),
    )


def _remarks(verdict: Verdict, faults: list[Finding]) -> Iterator[Fact]:
    changes = verdict.plan.changes if verdict.plan else []
    advice = [it.advice for it in changes] + [it.advice or "" for it in faults]
    if any(NEW_CONVERSATIONS_ONLY in it for it in advice):
        yield Fact("Take care", NEW_CONVERSATIONS_ONLY)
    if verdict.plan and len(verdict.plan.steps) > 1:
        pays_alone = any(fix.action == verdict.plan.steps[0].action for fix in verdict.fixes)
        reason = "the saving is of them all" if pays_alone else "the first does not pay alone"
        yield Fact("Note", f"Make these changes together: {reason}.")
    if verdict.monthly_saving_usd is not None:
        yield Fact("A month", f"about {usd(verdict.monthly_saving_usd)}", "saved, at this pace")
    if _is_settled(verdict):
        yield Fact("Do", f"Nothing: no change would save {WORTHWHILE:.0%}.")
    elif verdict.action == "keep" and verdict.enough_data:
        yield Fact("Do", "Nothing that this data can show.")


def _notes(verdict: Verdict) -> Iterator[str]:
    totals = verdict.totals
    yield from verdict.notes
    if totals.unpriced_models:
        yield unpriced_note(totals.unpriced_models)
    yield from totals.assumptions
    accuracy = {
        f"{percent(verdict.delivered_share)} of expected reads arrived.": verdict.delivered_share,
        f"Replay error {percent(verdict.replay_error)}.": verdict.replay_error,
        f"Prices as of {totals.price_date}.": totals.price_date,
        f"Coverage {totals.coverage}.": totals.coverage,
    }
    yield " ".join(sentence for sentence, figure in accuracy.items() if figure is not None)


def _without_warning(advice: str) -> str:
    """It is said once, after all the advice."""
    return advice.replace(f" {NEW_CONVERSATIONS_ONLY}", "")


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
