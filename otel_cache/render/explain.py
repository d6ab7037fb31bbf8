"""Findings, a trace and a pair of requests in the terminal."""

from collections.abc import Mapping, Sequence

from otel_cache.advice.findings import Finding
from otel_cache.causes import CAUSES
from otel_cache.prompt.diff import Difference
from otel_cache.render.faults import breaks_prefix, one_for_each_fault
from otel_cache.render.numbers import percent, plural, tokens, usd
from otel_cache.render.output import console, facts, note, styled, table
from otel_cache.reports.trace import Miss, TracedCall
from otel_cache.reports.workload import FROM_A_SAMPLE

_TRACE_ID_DIGITS = 16


def print_findings(services: Mapping[str, Sequence[Finding]], limit: int) -> None:
    for index, (service, findings) in enumerate(services.items()):
        if index:
            console().print()
        _print_service(service, findings, limit)
    if any(it.where and breaks_prefix(it.cause) for findings in services.values() for it in findings):
        note("To see the text that changes: otel-cache run --show-diffs -- COMMAND")
    if any(finding.estimated for findings in services.values() for finding in findings):
        console().print(styled(FROM_A_SAMPLE, "dim"))


def _print_service(service: str, findings: Sequence[Finding], limit: int) -> None:
    screen = console()
    faults = one_for_each_fault(finding for finding in findings if finding.cause != "first_seen")
    new = sum(finding.tokens for finding in findings if finding.cause == "first_seen")
    unread = new + sum(finding.tokens for finding in faults)
    summary = f"{tokens(unread)} input tokens were not read; {tokens(new)} of them were new content."
    screen.print(styled(f"{service}: {summary}", "bold"))
    for rank, finding in enumerate(faults[:limit], 1):
        cost = "" if finding.cost_usd is None else f": {usd(finding.cost_usd)}"
        screen.print()
        screen.print(styled(f"{rank}. {_title(finding)}{cost}", "bold"))
        screen.print(facts((label, value) for label, value in _details(finding) if value))
    if len(faults) > limit:
        screen.print()
        screen.print(
            styled(f"{plural(len(faults) - limit, 'smaller finding')} not shown: see --limit.", "dim")
        )


def print_trace(calls: Sequence[TracedCall]) -> None:
    first = calls[0]
    rows: list[tuple[object, ...]] = []
    for number, call in enumerate(calls, 1):
        reasons = [f"{_title(miss)}: {tokens(miss.tokens)}" for miss in call.misses]
        reasons += [f"provider says {call.provider_reason}"] if call.provider_reason else []
        counts = map(tokens, (call.input_tokens, call.cache_read_tokens, call.cache_write_tokens))
        after = f"+{(call.start_time - first.start_time).total_seconds():,.1f} s"
        figures = (number, after, *counts, usd(call.input_cost_usd))
        rows.append((*figures, reasons[0] if reasons else ""))
        rows += [(*[""] * len(figures), reason) for reason in reasons[1:]]
    screen = console()
    screen.print(styled(f"Trace {first.trace_id}, {first.start_time:%Y-%m-%d %H:%M:%S} UTC", "bold"))
    names = dict.fromkeys(it for call in calls for it in (call.service, call.route, call.model) if it)
    screen.print(styled(", ".join(names), "dim"))
    screen.print(table([">#", ">Start", ">Input", ">Read", ">Written", ">Cost", "Not read because"], rows))


def print_difference(difference: Difference | None) -> None:
    screen = console()
    if difference is None:
        screen.print("The prefix holds: one request's prompt is the start of the other's.")
        return
    field = "functionDeclarations" if difference.where.startswith("tools") else "content"
    block = "" if difference.block is None else f".{field}[{difference.block}]"
    byte = "" if difference.byte is None else f", byte {difference.byte:,}"
    cause = CAUSES[difference.cause]
    screen.print(styled(f"{difference.cause} at {difference.where}{block}{byte}", "bold"))
    shared = f"{percent(difference.shared_bytes / (difference.total_bytes or 1), 0)} of the second request"
    if not difference.before_marker:
        shared += "; no breakpoint of the first lies beyond it"
    pairs = [("First", styled(difference.before, "red")), ("Second", styled(difference.after, "green"))]
    screen.print(facts([*pairs, ("Shared", shared), ("Why", cause.explanation), ("Change", cause.advice)]))


def _title(miss: Finding | Miss) -> str:
    title = miss.cause + (f" at {miss.where}" if miss.where else "")
    if miss.byte_range:
        title += ", bytes {:,} to {:,}".format(*miss.byte_range)
    return title + (" (inferred)" if miss.inferred else "")


def _details(finding: Finding) -> list[tuple[str, object]]:
    names = (finding.route, finding.model, finding.prompt and f"prompt {finding.prompt}")
    stated = f"{finding.provider_reason} ({plural(finding.provider_reason_calls, 'call')})"
    return [
        ("Why", finding.explanation),
        ("Missed", f"{tokens(finding.tokens)} tokens in {plural(finding.calls, 'call')}"),
        ("Provider says", finding.provider_reason and stated),
        ("Route", ", ".join(filter(None, names))),
        ("Call site", finding.call_site),
        ("Seen", f"{finding.first_call:%Y-%m-%d %H:%M} to {finding.last_call:%Y-%m-%d %H:%M} UTC"),
        ("Traces", " ".join(trace_id[:_TRACE_ID_DIGITS] for trace_id in finding.trace_ids)),
        ("Change", finding.advice),
    ]
