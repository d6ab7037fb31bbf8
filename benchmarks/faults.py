"""Workloads that are large in one dimension, each with a fault that a repair mends."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from otel_cache.demo.text import prose
from tests.support.workloads import Workload, clock

_CALLS_A_TENANT, _CALLS_WITH_TOOLS, _API_KEYS = 3, 60, 8
_ONE_OFFS = Workload(
    "shop",
    model="claude-sonnet-4-6",
    system_tokens=1200,
    question_tokens=10,
    reply_tokens=10,
    gap_s=(1, 5),
    markers={"system": "5m"},
)


def _tenants(alter, tenants):
    return replace(_ONE_OFFS, conversations=tenants * _CALLS_A_TENANT, alter=alter)


def _tenant(turn):
    """A name without digits, which would make it a value."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(turn.conversation // _CALLS_A_TENANT))


def _name_first(prompt, turn):
    prompt.system[0]["text"] = f"You work for {_tenant(turn)}.\n{prompt.system[0]['text']}"


def _own_prompt_under_any_key(prompt, turn):
    prompt.system[0]["text"] = prose(_tenant(turn), _ONE_OFFS.system_tokens)
    prompt.headers = {"x-api-key": f"key-{random.Random(turn.start_s).randrange(_API_KEYS)}"}


def _own_short_prompt(prompt, turn):
    prompt.system[0]["text"] = prose(_tenant(turn), 900)


def _tools(tools, **fields):
    return replace(_ONE_OFFS, tools=tools, conversations=_CALLS_WITH_TOOLS, **fields)


def _most_tools(prompt, turn):
    chance = random.Random(turn.start_s)
    prompt.tools = [tool for tool in prompt.tools if chance.random() < 0.9]


def _conversation(alter, turns):
    markers = {"system": "5m", "last": "5m"}
    return replace(_ONE_OFFS, conversations=1, turns=turns, markers=markers, alter=partial(alter, turns))


def _clear_old_answers(turns, prompt, turn):
    for answer in prompt.messages[1:-6:2]:
        answer["content"][0]["text"] = "Cleared."


def _keep_a_quarter(turns, prompt, turn):
    prompt.messages = prompt.messages[-(turns // 4 * 2 + 1) :]


def _raise_thinking_budget(turns, prompt, turn):
    prompt.settings["thinking"] = {"type": "enabled", "budget_tokens": 1024 + turn.number // 4}


def _clock(calls):
    return replace(_ONE_OFFS, conversations=calls, volatile=clock)


@dataclass(frozen=True)
class Fault:
    workload: Callable[[int], Workload]
    unit: str
    large_size: int
    # What the verdict must name, or else the work that is to be measured was not done.
    finds: str
    has_key_for_each_call: bool = False


FAULTS = {
    "name-before-prompt": Fault(partial(_tenants, _name_first), "tenants", 5000, finds="stabilize_prefix"),
    "rotating-api-keys": Fault(
        partial(_tenants, _own_prompt_under_any_key), "tenants", 5000, finds="pin_scope"
    ),
    "short-prompts": Fault(partial(_tenants, _own_short_prompt), "tenants", 5000, finds="lengthen_prefix"),
    # No repair asks for as many tools as the larger size has.
    "varying-tools": Fault(partial(_tools, alter=_most_tools), "tools", 1000, finds="tool_set_changed"),
    "shuffled-tools": Fault(partial(_tools, shuffled_tools=True), "tools", 1000, finds="stabilize_prefix"),
    "edited-history": Fault(partial(_conversation, _clear_old_answers), "turns", 2000, finds="append_only"),
    "sliding-window": Fault(partial(_conversation, _keep_a_quarter), "turns", 2000, finds="trim_in_steps"),
    "changing-settings": Fault(
        partial(_conversation, _raise_thinking_budget), "turns", 2000, finds="pin_settings"
    ),
    "many-hash-keys": Fault(
        _clock, "containers", 10_000, finds="stabilize_prefix", has_key_for_each_call=True
    ),
}
