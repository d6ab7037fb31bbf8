"""Random mixtures of the faults that people report, on every API.

Example: python -m tests.closed_loop.fault_mixtures 0 40 --changes
"""

import argparse
import json
import os
import random
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from otel_cache.hash_key import KEY_VARIABLE
from tests.closed_loop import faults as fault
from tests.closed_loop.judging import advised, is_near, judge, rerun, summary
from tests.support import workloads as urls
from tests.support.workloads import Workload, bill, calls_of, clock, send_all, sends_of

CLAUDE_MARKS = {"markers": {"system": "5m", "last": "5m"}}
GPT_MARKS = {"markers": {"system": "30m"}}
ON_BEDROCK = "us.anthropic.claude-sonnet-4-6"
TARGETS = {
    "messages": {"url": urls.MESSAGES, "model": "claude-sonnet-5", **CLAUDE_MARKS},
    "converse": {"url": urls.CONVERSE, "model": ON_BEDROCK, **CLAUDE_MARKS},
    "invoke": {"url": urls.INVOKE, "model": ON_BEDROCK, **CLAUDE_MARKS},
    "responses": {"url": urls.RESPONSES, "model": "gpt-6-sol", **GPT_MARKS},
    "chat": {"url": urls.CHAT, "model": "gpt-5.6-terra", **GPT_MARKS},
    "automatic": {"url": urls.CHAT, "model": "gpt-5"},
    "gemini": {"url": urls.GEMINI, "model": "gemini-3.6-flash"},
    "tools-last": {"url": urls.OPENROUTER, "model": "deepseek/deepseek-v4-pro-0813"},
    "no-rule": {"url": urls.ZAI, "model": "GLM-5"},
}
CLAUDE, OPENAI = ("messages", "converse", "invoke"), ("responses", "chat", "automatic")
SHAPES = {
    "one-off": {"conversations": 36, "gap_s": (5, 40)},
    "chat": {
        "conversations": 4,
        "turns": 11,
        "gap_s": (40, 120),
        "question_tokens": 150,
        "reply_tokens": 350,
    },
    "agent": {"conversations": 4, "turns": 11, "gap_s": (40, 120), "pause_s": (5, 30), "reply_tokens": 350},
}
CONVERSATIONS = ("chat", "agent")
# For a window to slide, or for pruning to pay.
LONG = {"conversations": 2, "turns": 30}


@dataclass(frozen=True)
class Fault:
    name: str
    alter: object
    # Any of these names it.
    causes: tuple[str, ...]
    shapes: tuple[str, ...] = tuple(SHAPES)
    targets: tuple[str, ...] = tuple(TARGETS)
    needs_document: bool = False


def _text(kind, spot, per, in_message=False):
    """Text with nothing fixed behind it needs only a breakpoint ahead of it."""
    causes = ("volatile_text", *["breakpoint_misplaced"] * (spot == "bottom"))
    return Fault(
        f"{kind} per {per} at the {spot} of the {'first message' if in_message else 'system prompt'}",
        partial(fault.varying_text, kind=kind, spot=spot, per=per, in_message=in_message),
        causes + ("edited",) * (in_message and per != "conversation"),
        needs_document=in_message,
    )


def _named(alter, *causes, **limits):
    return Fault(alter.__name__, alter, causes, **limits)


def _clock(prompt, turn):
    prompt.system[0]["text"] = clock(turn) + prompt.system[0]["text"]


# By kind, in the order in which they alter a prompt.
FAULTS = {
    "question": [_named(fault.question_first, "volatile_text", needs_document=True)],
    "text": [
        _text(kind, spot, per, in_message)
        for kind in fault.TEXTS
        for spot in ("top", "middle", "bottom")
        for per in ("call", "turn", "conversation")
        for in_message in (False, False, True)
    ],
    "clock": [Fault("clock", _clock, ("volatile_value", "volatile_text"))],
    "tools": [
        _named(fault.picked_tools, "tool_set_changed"),
        _named(fault.growing_tools, "tool_set_changed", shapes=CONVERSATIONS),
    ],
    "history": [
        _named(fault.dropped_thinking, "edited", shapes=("agent",)),
        _named(fault.dropped_results, "edited", shapes=("agent",)),
        _named(fault.regenerated_ids, "edited", shapes=("agent",)),
        _named(fault.reserialized_arguments, "edited", shapes=("agent",)),
        _named(fault.removed_reminder, "edited", shapes=("agent",)),
        _named(fault.dropped_images, "edited", shapes=CONVERSATIONS),
    ],
    "scope": [
        # Bedrock's cache belongs to an account, whichever of its keys signs.
        _named(fault.rotated_keys, "scope_changed", targets=("messages", *OPENAI, "gemini", "no-rule")),
        _named(fault.random_cache_key, "scope_changed", targets=OPENAI),
        _named(fault.changing_upstream, "scope_changed", targets=("tools-last",)),
        _named(fault.changing_tool_choice, "settings_changed", shapes=CONVERSATIONS, targets=CLAUDE),
        _named(fault.changing_effort, "settings_changed", shapes=CONVERSATIONS, targets=OPENAI),
    ],
    "window": [
        _named(fault.window_of_messages, "history_trimmed", shapes=CONVERSATIONS),
        _named(fault.window_of_bytes, "history_trimmed", shapes=CONVERSATIONS),
    ],
    "end": [
        _named(alter, "breakpoint_misplaced", "edited", shapes=CONVERSATIONS)
        for alter in (fault.last_block, fault.last_message)
    ],
}
# How often each kind is drawn.
KINDS = (*FAULTS, "text", "text", "history", "history", "scope")


class Mixture(NamedTuple):
    service: str
    target: str
    shape: str
    faults: tuple[Fault, ...]
    # Makes it healthy traffic that looks like a fault.
    look_alike: str | None = None

    def __str__(self):
        names = self.look_alike or "; ".join(it.name for it in self.faults)
        return f"{self.service}: {self.target}, {self.shape}: {names}"

    def workload(self, *alterations, **fields):
        """Its breakpoints are right for the traffic without the faults."""
        has_document = any(it.needs_document for it in self.faults)
        shape = [fault.document] * has_document + [fault.agent] * (self.shape == "agent")
        slides = any(it in FAULTS["window"] for it in self.faults)
        fields = TARGETS[self.target] | SHAPES[self.shape] | (LONG if slides else {}) | fields
        if self.shape == "one-off" and (ttl := fields.get("markers", {}).get("system")):
            explicit = {"prompt_cache_options": {"mode": "explicit"}} if self.target in OPENAI else {}
            fields |= {
                "markers": {"system": ttl} | ({"last": ttl} if has_document else {}),
                "settings": explicit,
            }
        alter = fault.together(*shape, *alterations)
        return Workload(self.service, tools=8, system_tokens=fault.RULES_TOKENS, alter=alter, **fields)

    def log(self):
        if self.look_alike:
            return send_all(LOOK_ALIKES[self.look_alike](self))
        return send_all(sends_of(self.workload(*(it.alter for it in self.faults))))

    def log_without_faults(self):
        return send_all(sends_of(self.workload()))


def _with_routing_calls(mixture):
    router = replace(mixture.workload(fault.routing_prompt), url=urls.CHAT, model="gpt-4.1", markers={})
    routed = [replace(it, start_s=it.start_s - 2, conversation="") for it in sends_of(router)]
    return routed + sends_of(mixture.workload())


def _pruned(mixture):
    """Long results, cut so seldom that keeping them would cost more than the misses do."""
    alterations = partial(fault.agent, result_tokens=1500), partial(fault.dropped_results, every=14)
    return sends_of(mixture.workload(*alterations, conversations=1, turns=110, pause_s=(5, 15)))


LOOK_ALIKES = {
    "shared tool results": lambda it: sends_of(it.workload(partial(fault.agent, shared=True))),
    "a prompt for each user": lambda it: sends_of(it.workload(fault.own_prompt)),
    "a routing call": _with_routing_calls,
    "pruning that pays": _pruned,
}


def mixture(seed):
    """One to three faults. Nine seeds in a row meet every target."""
    dice, target = random.Random(f"faults/{seed}"), list(TARGETS)[seed % len(TARGETS)]
    shape, count = dice.choice(["one-off", "chat", "agent", "agent"]), dice.choice([1, 1, 2, 2, 3])
    drawn = []
    while len(drawn) < count:
        possible = [it for it in FAULTS[dice.choice(KINDS)] if shape in it.shapes and target in it.targets]
        if possible and _can_join(new := dice.choice(possible), drawn):
            drawn.append(new)
    in_order = dict.fromkeys(it for own in FAULTS.values() for it in own if it in drawn)
    return Mixture(f"m{seed}", target, shape, tuple(in_order))


def _can_join(new, drawn):
    """A window would cut a document off."""
    both = [new, *drawn]
    if any(it.needs_document for it in both) and any(it in FAULTS["window"] for it in both):
        return False
    repeats = any(new in FAULTS[kind] and it in FAULTS[kind] for it in drawn for kind in ("window", "end"))
    return not repeats and new.name not in {it.name for it in drawn}


def look_alike(seed):
    """Any 36 seeds in a row meet every pair of a look-alike and a target."""
    name, target = list(LOOK_ALIKES)[seed % len(LOOK_ALIKES)], list(TARGETS)[seed % len(TARGETS)]
    return Mixture(f"h{seed}", target, "chat", (), name)


def mixed_calls(seeds):
    """For tests that compare two stores."""
    return [call for seed in seeds for call in calls_of(mixture(seed).log())]


class Trial(NamedTuple):
    mixture: Mixture
    log: list
    verdict: dict
    # With the plan followed. None without a plan.
    mended_log: list | None

    @property
    def plan(self):
        return self.verdict["plan"]

    @property
    def real_usd(self):
        return bill(self.log) - bill(self.mended_log)

    @property
    def is_near(self):
        return is_near(self.plan["saving_usd"], self.real_usd, bill(self.log))

    def lost_usd(self):
        """What the faults add to the bill, apart from the full price of any tokens that they add."""
        healthy = self.mixture.log_without_faults()
        added_usd = _uncached_usd(self.log) - _uncached_usd(healthy)
        return bill(self.log) - bill(healthy) - max(0, added_usd)

    def __str__(self):
        return f"{self.mixture}\n{summary(self.verdict, self.plan and self.real_usd)}"


def _uncached_usd(log):
    return sum(entry.usage.uncached_cost_usd for entry in log)


def trials(db, mixtures):
    logs = {it: it.log() for it in mixtures}
    verdicts = judge(db, [call for log in logs.values() for call in calls_of(log)])
    plans = {it: verdicts[it.service]["plan"] for it in logs}
    return [
        Trial(it, log, verdicts[it.service], plans[it] and rerun(log, plans[it]["changes"]))
        for it, log in logs.items()
    ]


def verdicts_once_mended(db, tried):
    return judge(db, [call for it in tried if it.plan for call in calls_of(it.mended_log)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed to stop before")
    parser.add_argument("--healthy", action="store_true", help="try the look-alikes in place of the faults")
    parser.add_argument("--changes", action="store_true", help="print each plan's edits")
    parser.add_argument("--keep", type=Path, help="a new directory that keeps the stores")
    options = parser.parse_args()
    os.environ.setdefault(KEY_VARIABLE, "evidence")
    seeds = range(options.first, options.end or options.first + 1)
    with TemporaryDirectory() as scratch:
        directory = options.keep or Path(scratch)
        tried = trials(directory / "before", map(look_alike if options.healthy else mixture, seeds))
        after = verdicts_once_mended(directory / "after", tried) if any(it.plan for it in tried) else {}
    for trial in tried:
        print(trial)
        if trial.plan and (again := advised(after[trial.mixture.service])):
            print("  once mended:", ", ".join(sorted(again)))
        for change in trial.plan["changes"] if trial.plan and options.changes else ():
            print("   ", json.dumps(change["edit"]))
