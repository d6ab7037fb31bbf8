"""Fills the report's templates."""

from collections import defaultdict

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_cache import __version__
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.plan import Plan
from otel_cache.causes import CAUSES
from otel_cache.overview import Report
from otel_cache.query.period import format_time
from otel_cache.render import numbers
from otel_cache.render.html import charts
from otel_cache.render.html.pins import prompt_pins
from otel_cache.render.text import printable
from otel_cache.render.verdict import headline, saving_range
from otel_cache.reports.totals import ratio

_ACTION_TITLES = {"keep": "Keep as it is", "look_into": "Look into the misses"} | {
    action: edit.title or action for action, edit in ACTIONS.items()
}


def _as_text(value: object) -> object:
    """HTML escaping lets through control characters, with which a name could reorder or hide other text."""
    return value if isinstance(value, Markup) else printable(str(value))


def _width(part: float | None, whole: float | None) -> str:
    return f"{min(1, max(0, ratio(part, whole) or 0)):.2%}"


def _instructions(plan: Plan) -> dict[tuple[str, str], list[str]]:
    """For each action and its advice, the routes or models that it is for."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in plan.changes:
        names = found[change.action, change.advice]
        if (name := change.route or change.model) and name not in names:
            names.append(name)
    return found


def render_report(report: Report, *, top: int) -> str:
    """The first `top` services get a section each, and all get a row in the table."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "usd": numbers.usd,
        "percent": numbers.percent,
        "number": numbers.number,
        "tokens": numbers.tokens,
        "duration": numbers.duration,
        "plural": numbers.plural,
        "time": format_time,
        "of": ratio,
        "width": _width,
        "headline": headline,
        "saving_range": saving_range,
        "instructions": _instructions,
        "pins": prompt_pins,
    }
    environment.globals |= {
        "charts": charts,
        "ACTIONS": _ACTION_TITLES,
        "CAUSES": CAUSES,
        "version": __version__,
    }
    return environment.get_template("report.html").render(report=report, top=top)
