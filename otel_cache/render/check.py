"""The result of a check, for a CI log or a pull request."""

import re

from otel_cache.regressions.check import Checked, overall
from otel_cache.render.numbers import percent, plural, usd
from otel_cache.render.output import console, facts, styled
from otel_cache.render.text import printable

_WORDS = {"passed": ("PASS", "green"), "failed": ("FAIL", "red"), "no_data": ("NO DATA", "yellow")}


def print_checks(checks: list[Checked]) -> None:
    for it in checks:
        word, style = _WORDS[it.result]
        summary = f"{it.status}, hit rate {percent(it.hit_rate)}, {plural(it.calls, 'call')}"
        console().print(styled(word, f"bold {style}") + styled(f" {it.service}: {summary}"))
        if details := _details(it):
            console().print(facts((f"  {label}", text) for label, text in details))


def markdown(checks: list[Checked]) -> str:
    lines = [
        f"### Prompt caching: {overall([it.result for it in checks]).replace('_', ' ')}",
        "",
        "| Service | Result | Status | Calls | Hit rate | Input cost |",
        "|---|---|---|--:|--:|--:|",
    ]
    for it in checks:
        name = _code(it.service).replace("|", "\\|")
        cells = (name, _WORDS[it.result][0], it.status, f"{it.calls:,}", percent(it.hit_rate))
        lines.append(f"| {' | '.join(cells)} | {_escaped(usd(it.input_cost_usd))} |")
    for it in (it for it in checks if it.reasons):
        lines += ["", f"#### {_code(it.service)}", ""]
        lines += [
            f"- {name}: {_code(text) if name == 'Code' else _escaped(text)}" for name, text in _details(it)
        ]
    return "\n".join(lines)


def _details(checked: Checked) -> list[tuple[str, str]]:
    where = f" at {checked.where}" if checked.where else ""
    details = {
        "Why": "; ".join(checked.reasons),
        "Cause": checked.cause and f"{checked.cause}{where}. {checked.explanation}",
        "Code": checked.call_site,
        "Fix": checked.advice,
    }
    return [(label, text) for label, text in details.items() if text]


def _code(name: str) -> str:
    """In a code span, a name from a span can neither link, format nor mention anyone."""
    return "`" + printable(name).replace("`", "'") + "`"


def _escaped(text: str) -> str:
    return re.sub(r"([\\*<>\[\]$])", r"\\\1", printable(text))
