"""The doctor's findings, each with its remedy."""

from otel_cache.doctor import Diagnosis
from otel_cache.render.numbers import plural
from otel_cache.render.output import console, facts, styled

_STYLES = {"ok": "green", "note": "cyan", "warning": "yellow", "problem": "bold red"}


def print_diagnoses(found: list[Diagnosis]) -> None:
    grid = facts()
    for it in found:
        message = f"{it.service}: {it.message}" if it.service else it.message
        grid.add_row(styled(it.level, _STYLES[it.level]), styled(message))
        if it.remedy:
            grid.add_row("", styled(f"-> {it.remedy}", "bold" if it.level == "problem" else ""))
    problems, warnings = (sum(it.level == level for it in found) for level in ("problem", "warning"))
    console().print(
        grid, "", styled(f"{plural(problems, 'problem')}, {plural(warnings, 'warning')}."), sep="\n"
    )
