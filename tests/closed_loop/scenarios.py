"""Workloads with a known fault, and what a verdict must say about each."""
# ruff: noqa: E501

from dataclasses import dataclass, replace

from otel_cache.demo.text import code
from tests.closed_loop import alterations as alter
from tests.support.workloads import CHAT, CONVERSE, MESSAGES, RESPONSES, Workload, clock


@dataclass(frozen=True)
class Scenario:
    workloads: tuple[Workload, ...]
    # The dearest cause other than new content; None where no fault may be found. A set allows any member.
    cause: str | set | None
    action: str | set
    where: str | None = None
    # Further actions that the plan must hold.
    also: tuple[str, ...] = ()
    # Edits that an expert would make. The plan must really save nearly as much.
    expert: tuple[dict, ...] = ()
    # The saving rests on estimated token positions among widely different densities.
    estimated: bool = False
    miss_rate: float = 0


SCENARIOS: dict[str, Scenario] = {}


def scenario(name, shapes, cause, action, expert=(), **expected):
    shapes = shapes if isinstance(shapes, list) else [shapes]
    workloads = tuple(replace(Workload(name, seed=str(at)), **shape) for at, shape in enumerate(shapes))
    edits = tuple({"only_for": None} | SPELLINGS[workloads[0].url] | edit for edit in expert)
    SCENARIOS[name] = Scenario(workloads, cause, action, expert=edits, **expected)


def fixed(path, byte=None):
    return {"rule": "fixed", "path": path, "byte": byte}


def place(*breakpoints, ttl=None):
    rules = [{"rule": it, "byte": None} if isinstance(it, str) else it for it in breakpoints]
    return {"action": "move_breakpoint", "breakpoints": [it | {"ttl": ttl} for it in rules]}


def ttls(fixed_ttl, moving_ttl):
    return {"action": "change_ttl", "fixed_ttl": fixed_ttl, "moving_ttl": moving_ttl, "move_to_api": None}


def stabilize(system):
    return {
        "action": "stabilize_prefix",
        "sort_tools": True,
        "places": [{"path": system["path"], "byte_range": None}],
    }


def spelling(field, value, follows_block=False, cache_mode=None):
    form = {"field": field, "value": value, "follows_block": follows_block}
    return {"form": form, "cache_mode": cache_mode, "in_options": cache_mode is not None}


# What an expert's edits say in each API.
SPELLINGS = {
    MESSAGES: spelling("cache_control", {"type": "ephemeral"}),
    CONVERSE: spelling("cachePoint", {"type": "default"}, follows_block=True),
    **dict.fromkeys(
        (CHAT, RESPONSES), spelling("prompt_cache_breakpoint", {"mode": "explicit"}, cache_mode="explicit")
    ),
}
SYSTEM, FIRST_MESSAGE, FIRST_INPUT = (
    fixed("system[0]"),
    fixed("messages[0].content[0]"),
    fixed("input[0].content[0]"),
)
STABILIZE = stabilize(SYSTEM)
HEAD = {"markers": {"system": "5m"}}
TAIL = {"markers": {"last": "5m"}}
BOTH = {"markers": {"system": "5m", "last": "5m"}}
CHATS = {"conversations": 10, "turns": 7, "question_tokens": 250, "reply_tokens": 400, "gap_s": (40, 120)}
BEDROCK = {"url": CONVERSE, "model": "us.anthropic.claude-sonnet-4-6"}
GPT = {"url": RESPONSES, "model": "gpt-6-sol"}
GPT_CHAT = {"url": CHAT, "model": "gpt-5.6-terra"}
AUTOMATIC = {"url": CHAT, "model": "gpt-5"}
EXPLICIT = {"settings": {"prompt_cache_options": {"mode": "explicit"}}}
LONGER = {"change_ttl", "keep_warm"}
MISPLACED = "breakpoint_misplaced", "move_breakpoint"
VOLATILE = "volatile_value", "stabilize_prefix"
UNMARKED = "not_marked", "turn_on"

# fmt: off
# Healthy traffic
scenario("healthy-one-off", HEAD | {"tools": 5}, None, "keep")
scenario("healthy-chat", CHATS | BOTH, None, "keep")
scenario("healthy-agent", CHATS | BOTH | {"tools": 6, "alter": alter.tool_loop, "conversations": 3, "turns": 25}, None, "keep")
scenario("healthy-parallel-tools", CHATS | BOTH | {"tools": 6, "alter": alter.parallel_tool_loop}, None, "keep")
scenario("healthy-converse", CHATS | BOTH | BEDROCK | {"tools": 3}, None, "keep")
scenario("healthy-hourly", {"markers": {"system": "1h"}, "gap_s": (1800, 3300)}, None, "keep")
scenario("healthy-gpt-explicit", GPT | EXPLICIT | {"markers": {"system": "30m"}}, None, "keep")
scenario("healthy-gpt-chat", CHATS | GPT | {"markers": {"system": "30m"}}, None, "keep")
scenario("healthy-held-history", CHATS | GPT | {"held": True, "markers": {"system": "30m"}}, None, "keep")
scenario("healthy-own-system-prompt", CHATS | TAIL | {"alter": alter.own_system_prompt}, None, "keep")
scenario("healthy-constant-numbers", HEAD | {"alter": alter.price_list}, None, "keep")
scenario("healthy-automatic", CHATS | AUTOMATIC, None, "keep")

# Caching was never switched on
scenario("off-one-off", {"tools": 5}, *UNMARKED, expert=(place(SYSTEM),))
scenario("off-chat", CHATS, *UNMARKED, expert=(place(SYSTEM, "last_block"),))
scenario("off-agent", CHATS | {"tools": 6, "alter": alter.tool_loop}, *UNMARKED, expert=(place(SYSTEM, "last_block"),))
scenario("off-converse", CHATS | BEDROCK | {"tools": 3}, *UNMARKED, expert=(place(SYSTEM, "last_block"),))
scenario("off-dense-questions", {"question": code, "question_tokens": 2000}, *UNMARKED, estimated=True, expert=(place(SYSTEM),))
scenario("off-dense-document", {"alter": alter.dense_document_block, "question_tokens": 1500}, *UNMARKED, estimated=True, expert=(place("before_last_block"),))
scenario("off-document", {"alter": alter.document_block, "system_tokens": 100}, *UNMARKED, expert=(place("before_last_block"),))
scenario("off-document-inline", {"alter": alter.document_inline, "system_tokens": 100}, *UNMARKED, expert=(place(FIRST_MESSAGE | {"byte": 45_000}),))
scenario("off-five-documents", {"alter": alter.one_of_five_documents, "gap_s": (2, 20)}, *UNMARKED, expert=(place(SYSTEM, "before_last_block"),))
scenario("off-few-shot", {"alter": alter.few_shot, "system_tokens": 300}, *UNMARKED, expert=(place("before_last_message"),))
scenario("off-retrieval", CHATS | {"alter": alter.retrieved_context}, *UNMARKED, expert=(place(SYSTEM, "before_last_message"),))
scenario("off-own-system-prompt", CHATS | {"alter": alter.own_system_prompt}, *UNMARKED, expert=(place("last_block"),))
scenario("off-constant-numbers", {"alter": alter.price_list}, *UNMARKED, expert=(place(SYSTEM),))
scenario("off-sparse", {"gap_s": (900, 2400)}, "not_marked", "turn_on", expert=(place(SYSTEM, ttl="1h"),))
scenario("off-gpt", GPT | EXPLICIT, *UNMARKED, expert=(place(FIRST_INPUT),))
scenario("off-nothing-shared", {"alter": alter.own_system_prompt}, None, "keep")
scenario("off-too-rare", {"gap_s": (8 * 3600, 9 * 3600), "conversations": 18, "system_tokens": 1500, "question_tokens": 3000}, "not_marked", "keep")

# A prefix that drifts
scenario("clock", HEAD | {"volatile": clock, "tools": 2}, *VOLATILE, where="system[0]", expert=(STABILIZE,))
scenario("clock-chat", CHATS | BOTH | {"volatile": clock}, *VOLATILE, where="system[0]", expert=(STABILIZE,))
scenario("clock-converse", HEAD | BEDROCK | {"volatile": clock}, *VOLATILE, where="system[0]")
scenario("clock-automatic", AUTOMATIC | {"volatile": clock, "system_tokens": 6000}, *VOLATILE, expert=(stabilize(FIRST_MESSAGE),))
scenario("clock-gpt-chat", CHATS | GPT | {"volatile": clock}, *VOLATILE, expert=(stabilize(FIRST_INPUT),))
scenario("clock-among-constant-numbers", HEAD | {"volatile": clock, "system_tokens": 6000, "alter": alter.price_list}, *VOLATILE, expert=(STABILIZE,))
scenario("request-id", HEAD | {"volatile": alter.request_id}, *VOLATILE, where="system[0]")
scenario("counter", HEAD | {"volatile": alter.counter}, *VOLATILE, where="system[0]")
scenario("shuffled-tools", HEAD | {"tools": 8, "shuffled_tools": True}, "reordered", "stabilize_prefix", where="tools", expert=(STABILIZE,))
scenario("shuffled-tools-chat", CHATS | BOTH | {"tools": 8, "shuffled_tools": True}, "reordered", "stabilize_prefix", where="tools")
scenario("varying-numbers", HEAD | {"alter": alter.readings_first}, None, "turn_off")
scenario("varying-numbers-after-rules", HEAD | {"alter": alter.readings_in_system}, *MISPLACED, estimated=True, expert=(place(SYSTEM),))

# A breakpoint in the wrong place
scenario("marked-question", TAIL, *MISPLACED, expert=(place(SYSTEM),))
scenario("marked-dense-question", TAIL | {"question": code, "question_tokens": 2000}, *MISPLACED, estimated=True)
scenario("top-level-marker", {"settings": {"cache_control": {"type": "ephemeral"}}, "tools": 4}, *MISPLACED)
scenario("marked-tools-only", {"tools": 8, "markers": {"tools": "5m"}}, *MISPLACED, expert=(place(SYSTEM),))
scenario("chat-head-only", CHATS | HEAD, *MISPLACED, expert=(place(SYSTEM, "last_block"),))
scenario("document-unmarked", HEAD | {"alter": alter.document_block}, *MISPLACED, expert=(place("before_last_block"),))
scenario("document-marked-question", TAIL | {"alter": alter.document_block}, *MISPLACED, expert=(place("before_last_block"),))
scenario("document-inline", TAIL | {"alter": alter.document_inline, "system_tokens": 100}, *MISPLACED, expert=(place(FIRST_MESSAGE | {"byte": 45_000}),))
scenario("few-shot-unmarked", HEAD | {"alter": alter.few_shot}, *MISPLACED, expert=(place("before_last_message"),))
scenario("retrieval", CHATS | BOTH | {"alter": alter.retrieved_context}, {"breakpoint_misplaced", "edited"}, "move_breakpoint", expert=(place(SYSTEM, "before_last_message"),))
scenario("profile-after-rules", HEAD | {"alter": alter.own_system_block}, *MISPLACED, expert=(place(SYSTEM),))
scenario("profile-within-rules", HEAD | {"alter": alter.own_system_ending}, *MISPLACED, expert=(place(SYSTEM | {"byte": 16_000}),))
scenario("look-back", CHATS | BOTH | {"alter": alter.many_blocks}, "look_back", "move_breakpoint", expert=(place(SYSTEM, "previous_turn", "last_block"),))
scenario("gpt-paid-writes", GPT, *MISPLACED, expert=(place(FIRST_INPUT),))
scenario("gpt-paid-writes-chat-api", GPT_CHAT | {"tools": 4}, *MISPLACED, expert=(place(FIRST_MESSAGE),))
scenario("gpt-retrieval", CHATS | GPT | {"alter": alter.retrieved_context}, {"breakpoint_misplaced", "edited"}, "move_breakpoint", expert=(place(FIRST_INPUT, "previous_turn", "before_last_message"),))
scenario("gpt-document", GPT | {"alter": alter.document_block}, *MISPLACED, expert=(place("before_last_block"),))

# Nothing to read
scenario("nothing-shared", BOTH | {"alter": alter.own_system_prompt}, None, "turn_off")
scenario("gpt-nothing-shared", GPT | {"alter": alter.own_system_prompt}, None, "turn_off")
scenario("too-rare", HEAD | {"gap_s": (8 * 3600, 9 * 3600), "conversations": 18}, "expired", "turn_off")

# TTLs
scenario("expired", HEAD | {"gap_s": (1200, 3000)}, "expired", "change_ttl", expert=(ttls("1h", "1h"),))
scenario("expired-sometimes", HEAD | {"gap_s": (20, 420), "conversations": 120}, "expired", LONGER, expert=(ttls("1h", "1h"),))
scenario("expired-chat", CHATS | BOTH | {"pause_s": (600, 1500), "gap_s": (2000, 3000)}, "expired", LONGER, expert=(ttls("1h", "1h"),))
scenario("expired-head", CHATS | BOTH | {"system_tokens": 12_000, "turns": 3, "conversations": 25, "gap_s": (1800, 3000)}, "expired", "change_ttl", expert=(ttls("1h", "5m"),))
scenario("expired-converse", HEAD | BEDROCK | {"gap_s": (1200, 3000)}, "expired", "change_ttl")
scenario("expired-gpt", GPT | EXPLICIT | {"markers": {"system": "30m"}, "gap_s": (7200, 12_000), "conversations": 40}, "expired", "change_ttl", expert=(ttls("12h", "12h"),))
scenario("needless-hour", CHATS | {"markers": {"system": "1h", "last": "1h"}}, None, "change_ttl", expert=(ttls("5m", "5m"),))
scenario("just-over-an-hour", {"markers": {"system": "1h"}, "gap_s": (3900, 6000), "conversations": 50}, "expired", "keep_warm")

# Size, timing and the provider
scenario("short-prefix", HEAD | {"system_tokens": 800}, "below_minimum", "lengthen_prefix", estimated=True)
scenario("short-for-haiku", HEAD | {"model": "claude-haiku-4-5"}, "below_minimum", "lengthen_prefix", estimated=True)
scenario("far-too-short", HEAD | {"model": "claude-haiku-4-5", "system_tokens": 200}, "below_minimum", "keep")
scenario("fan-out", HEAD | {"fan_out": 10, "gap_s": (20_000, 30_000)}, "concurrent", "warm_first", expert=({"action": "warm_first"},))
scenario("stripped-markers", HEAD | {"honored": False}, "not_honored", "look_into")
scenario("random-misses", AUTOMATIC | {"conversations": 120}, "unexplained", "look_into", miss_rate=0.3)

# A conversation that loses its history
scenario("sliding-window", CHATS | BOTH | {"alter": alter.sliding_window, "turns": 14, "conversations": 5}, "history_trimmed", "trim_in_steps")
scenario("rewritten-summary", CHATS | BOTH | {"alter": alter.rewritten_summary}, "edited", "append_only", where="messages[0]", estimated=True, expert=(place(SYSTEM),))
scenario("changing-budget", CHATS | BOTH | {"alter": alter.thinking_budget}, "settings_changed", "pin_settings", expert=(place(SYSTEM),))
scenario("changing-model", CHATS | BOTH | {"alter": alter.model_switch, "turns": 4}, "settings_changed", {"keep", "move_breakpoint"})
scenario("changing-region", CHATS | BOTH | BEDROCK | {"alter": alter.host_per_turn, "turns": 6}, "scope_changed", "pin_scope")
scenario("changing-cache-key", CHATS | GPT | {"alter": alter.cache_key_per_call}, "scope_changed", "pin_scope")

# Two faults in one prompt
scenario("clock-and-unmarked", {"volatile": clock}, *VOLATILE, also=("turn_on",), expert=(STABILIZE, place(SYSTEM)))
scenario("clock-and-marked-question", TAIL | {"volatile": clock}, *VOLATILE, also=("move_breakpoint",), expert=(STABILIZE, place(SYSTEM)))
scenario("clock-and-expired", HEAD | {"volatile": clock, "gap_s": (1200, 3000)}, *VOLATILE, also=("change_ttl",), expert=(STABILIZE, ttls("1h", "1h")))
scenario("clock-and-shuffled-tools", HEAD | {"volatile": clock, "tools": 8, "shuffled_tools": True}, {"volatile_value", "reordered"}, "stabilize_prefix", expert=(STABILIZE,))
scenario("clock-and-gpt-writes", GPT | {"volatile": clock}, *VOLATILE, also=("move_breakpoint",), expert=(stabilize(FIRST_INPUT), place(FIRST_INPUT)))
scenario("marked-question-and-expired", TAIL | {"gap_s": (1200, 3000)}, {"breakpoint_misplaced", "expired"}, "move_breakpoint", also=("change_ttl",), expert=(place(SYSTEM, ttl="1h"),))
scenario("unmarked-fan-out", {"fan_out": 10, "gap_s": (20_000, 30_000)}, *UNMARKED, also=("warm_first",), expert=(place(SYSTEM), {"action": "warm_first"}))
scenario("unmarked-and-short", {"system_tokens": 800}, "not_marked", {"lengthen_prefix", "turn_on"}, also=("lengthen_prefix", "turn_on"), estimated=True)

# Two workloads in one service
scenario("routes-clock-and-expired", [HEAD | {"route": "triage", "volatile": clock}, HEAD | {"route": "digest", "gap_s": (1200, 3000), "conversations": 30}], *VOLATILE, also=("change_ttl",))
scenario("routes-on-and-off", [{"route": "triage"}, BOTH | {"route": "extract", "alter": alter.own_system_prompt}], "not_marked", {"turn_on", "turn_off"}, also=("turn_on", "turn_off"))
scenario("routes-healthy-and-misplaced", [CHATS | BOTH | {"route": "chat"}, TAIL | {"route": "triage"}], *MISPLACED)
scenario("models-claude-and-gpt", [HEAD | {"volatile": clock}, GPT | {"conversations": 30}], *VOLATILE, also=("move_breakpoint",))
scenario("mixed-chat-and-one-off", [CHATS, {}], *UNMARKED, expert=(place(SYSTEM, "last_block"),))
scenario("mixed-healthy-and-clock", [CHATS | BOTH, HEAD | {"volatile": clock}], *VOLATILE, expert=(STABILIZE,))
scenario("mixed-shared-and-unshared", [{}, {"alter": alter.own_system_prompt}], *UNMARKED, expert=(place(SYSTEM),))
# fmt: on
