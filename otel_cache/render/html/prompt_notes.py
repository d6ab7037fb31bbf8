"""Pins on the map of a prompt: where its prefix breaks, and where its breakpoints belong."""

from collections import defaultdict
from typing import NamedTuple

from otel_cache.advice.findings import Finding
from otel_cache.advice.plan import WORTHWHILE
from otel_cache.advice.policies import Marker
from otel_cache.advice.verdict import Verdict
from otel_cache.render.html.words import CAUSES
from otel_cache.reports.prompt_map import PromptMap

_BREAKS = ("volatile_value", "reordered", "edited", "history_trimmed")
_MOST_BREAKS = 3
# The part that each moving marker lies in, and its place in words.
_MOVING = {
    "last_block": ("newest turn", "on the last block"),
    "before_last_block": ("newest turn", "on the block before the last"),
    "before_last_message": ("newest turn", "just before the last message"),
    "previous_turn": ("history", "at the end of the previous turn"),
}


class Pin(NamedTuple):
    # "break" or "marker".
    kind: str
    text: str
    where: str | None = None


def _part_at(where: str, prompt: PromptMap) -> str:
    section, _, index = where.rstrip("]").partition("[")
    if section in ("tools", "system"):
        return section
    if not index:
        return "history"
    # OpenAI's formats send the system prompt as the first message.
    as_message = (prompt.workload.api or "").startswith("openai") and _has(prompt, "system")
    return {-1: "system", 0: "first message"}.get(int(index) - as_message, "history")


def _has(prompt: PromptMap, name: str) -> bool:
    return any(part.part == name for part in prompt.parts)


def _break_pin(finding: Finding) -> Pin:
    within = ", bytes {:,} to {:,}".format(*finding.byte_range) if finding.byte_range else ""
    return Pin("break", f"Breaks here: {CAUSES[finding.cause].lower()}", f"{finding.where}{within}")


def _marker_pin(marker: Marker, prompt: PromptMap) -> tuple[str, Pin]:
    if marker.rule in _MOVING:
        part, place = _MOVING[marker.rule]
        return part, Pin("marker", f"A breakpoint belongs {place}")
    split = "" if marker.byte is None else f", split near byte {marker.byte:,}"
    return _part_at(marker.where or "", prompt), Pin(
        "marker", "A breakpoint belongs here", f"{marker.where}{split}"
    )


def prompt_pins(prompt: PromptMap, verdict: Verdict) -> dict[str, list[Pin]]:
    """By the name of the part."""
    workload = prompt.workload
    breaks = [
        finding
        for finding in verdict.findings
        if finding.workload == workload.workload
        and finding.cause in _BREAKS
        and finding.where
        and (finding.cost_usd is None or finding.cost_usd >= WORTHWHILE * (workload.cost_usd or 0))
    ]
    changes = [
        change
        for change in (verdict.plan.changes if verdict.plan else [])
        if (change.route, change.model, change.prompt) == (workload.route, workload.model, workload.prompt)
    ]
    placed = [(_part_at(it.where or "", prompt), _break_pin(it)) for it in breaks[:_MOST_BREAKS]]
    markers = dict.fromkeys(marker for change in changes for marker in change.markers)
    placed += [_marker_pin(marker, prompt) for marker in markers]
    shared = [part.part for part in prompt.parts if part.tokens_stable >= part.tokens / 2]
    stays = (
        workload.takes_markers and workload.marked_calls and all(it.action != "turn_off" for it in changes)
    )
    if shared and stays and not markers:
        placed.append((shared[-1], Pin("marker", "The shared prefix ends here. The breakpoints can stay")))
    pins = defaultdict(list)
    for part, pin in placed:
        pins[part if _has(prompt, part) else prompt.parts[-1].part].append(pin)
    return pins
