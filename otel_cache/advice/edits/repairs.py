"""The actions that change the prompts. Each one's tag is the name of its file in queries/repairs."""

from typing import Any, Literal, Self

from msgspec.structs import asdict

from otel_cache.advice.apis import BreakpointForm, api_to_move_to, breakpoint_form, request_path
from otel_cache.advice.edits.base import Edit, joined
from otel_cache.causes import DETAILS
from otel_cache.reports.faults import Place
from otel_cache.reports.workload import Workload

# By the `detail` of an edit of the history: its name in the JSON, and what to do instead.
_EDITS = {
    "thinking_removed": ("thinking", "keep the thinking blocks"),
    "images_removed": ("images", "keep the images"),
    "tool_results_changed": ("tool_results", "leave the tool results whole"),
    "block_removed": ("dropped_block", "leave a reminder or note in the turn that it was sent with"),
    "ids_changed": ("ids", "keep the ids of tool calls"),
    "arguments_changed": ("arguments", "do not serialise the arguments of tool calls again"),
    None: ("text", "do not rewrite their text"),
}
_SCOPES = {
    "host": "host",
    "region": "region",
    "workspace": "workspace or organisation",
    "account": "API key",
    "upstream": "upstream provider",
    "cache_key": "cache key",
}
_HOW_TO_PIN = {
    "upstream": 'On OpenRouter, name the reply\'s `provider` in "provider": {"order": [...]}.',
    "cache_key": "The key is the request's `prompt_cache_key`, or on some servers `cache_salt` or `user_id`.",
}
# The settings that spoil the cache from each section on.
_SETTINGS = {
    "tools": "output format, reasoning effort, verbosity and service tier",
    "system": "speed",
    "messages": "tool choice, thinking settings and beta flags",
}
# A text is hashed in some 30 pieces. What varies in fewer than three of them has only a bound, not a size.
_MEASURABLE_SHARE = 0.1


class VaryingPlace(Place, frozen=True, kw_only=True):
    path: str | None

    def __str__(self) -> str:
        start, end = self.byte_range or (0, 0)
        varying, fixed = self.varying_bytes or 0, self.spoiled_bytes or 0
        is_measured = varying >= _MEASURABLE_SHARE * (end + fixed)
        size = f"About {varying:,}" if is_measured else f"Up to {end - start:,}"
        spoils = f", ahead of about {fixed:,} bytes of fixed text" if fixed else ""
        return f"{size} bytes vary in {self.path or self.where}, within bytes {start:,} to {end:,}{spoils}."


class StabilizePrefix(Edit, frozen=True, kw_only=True, tag="stabilize_prefix"):
    title = "Stabilize the prefix"
    mends = ("volatile_value", "reordered", "volatile_text")
    may_harm_others = False

    places: tuple[VaryingPlace, ...]
    sort_tools: bool
    # Where values go. Text goes into the user's message of the turn in which it is new, and stays there.
    move_to: Literal["behind_last_breakpoint", "end_of_prompt"]
    # The provider's own breakpoint would land behind the moved text, so the fixed text needs its own.
    marks_fixed_text: bool
    form: BreakpointForm | None

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        places = tuple(
            VaryingPlace(**asdict(it), path=request_path(workload, it.where, it.block))
            for it in workload.faults.unstable_at
        )
        marks = workload.in_implicit_mode and any(it.part == "message" for it in places)
        api = api_to_move_to(workload, "breakpoints") if marks else None
        return cls(
            places=places,
            sort_tools=any(place.where == "tools" for place in places),
            move_to="behind_last_breakpoint" if workload.takes_breakpoints else "end_of_prompt",
            marks_fixed_text=marks,
            form=breakpoint_form(workload, api) if marks else None,
            move_to_api=api,
            new_conversations_only=workload.binds_thinking,
        )

    def sentence(self) -> str:
        sort = "Send the tools sorted by name, with fixed key order and no changing values in them."
        is_shuffled = any(it.varies == "order" for it in self.places)
        return joined(
            self.sort_tools and sort,
            is_shuffled and " ".join(DETAILS["system_shuffled"]),
            self._on_text(),
            self._on_values(),
        )

    def _on_text(self) -> str | None:
        places = [it for it in self.places if it.varies == "text"]
        if not places:
            return None
        parts = {it.part for it in places}
        remedy = "Move that text behind the fixed text, as a block of its own."
        if "system" in parts:
            remedy = (
                "Move that text into the user's message, behind any fixed text there, "
                "and leave it in that message on later turns."
            )
        marking = None
        if self.marks_fixed_text:
            marking = f"Put {self.form} on the fixed text."
        elif self.move_to == "behind_last_breakpoint" and "message" in parts:
            marking = "A breakpoint belongs on the fixed text, not on what follows it."
        return joined(*places, remedy, marking)

    def _on_values(self) -> str | None:
        places = [it.path or it.where for it in self.places if it.varies == "values" and it.where != "tools"]
        if not places and self.places:
            return None
        target = (
            "to the end of the prompt" if self.move_to == "end_of_prompt" else "behind the last breakpoint"
        )
        blocks = " and ".join(dict.fromkeys(places)) or "the prefix"
        # Pieces are masked, so the digits in varying text cannot be told from a clock beside it.
        if places and set(places) <= {it.path or it.where for it in self.places if it.varies == "text"}:
            return f"If a time, id or number changes elsewhere in {blocks}, move it {target} too."
        return f"Move every time, id or number that changes in {blocks} {target}."

    def summary(self) -> dict[str, Any]:
        # A varying value outranks the tools' order, as it does among the causes.
        return {"where": min((place.where for place in self.places), key="tools".__eq__, default=None)}


class FixTools(Edit, frozen=True, kw_only=True, tag="fix_tools"):
    title = "Send one list of tools"
    mends = ("tool_set_changed",)
    adds_tokens = True

    tools: int
    tokens: int
    path: str | None

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        return cls(
            tools=workload.faults.union_tools or 0,
            tokens=workload.faults.union_tokens or 0,
            path=request_path(workload, "tools", None),
            new_conversations_only=workload.binds_thinking,
        )

    def sentence(self) -> str:
        return (
            f"Send the same list of tools with every call, from the first turn on and in one order: all "
            f"{self.tools:,} that these calls use, about {self.tokens:,} tokens. Say in the message which "
            "of them apply. Each version of a tool counts here: if a definition changes, as an `enum` may, "
            "send just one that fits all calls."
        )

    def summary(self) -> dict[str, Any]:
        return {"where": "tools"}


class AppendOnly(Edit, frozen=True, kw_only=True, tag="append_only"):
    title = "Only add to the history"
    mends = ("edited",)
    adds_tokens = True

    changes: tuple[str, ...]

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        return cls(changes=tuple(_EDITS[detail][0] for detail in workload.faults.edit_kinds))

    def sentence(self) -> str:
        instead = dict(_EDITS.values())
        remedies = "; ".join(instead[change] for change in self.changes)
        return f"Send earlier turns exactly as they were first sent{remedies and ': '}{remedies}."

    def summary(self) -> dict[str, Any]:
        return {"where": "messages"}


class TrimInSteps(Edit, frozen=True, kw_only=True, tag="trim_in_steps"):
    title = "Trim the history in steps"
    mends = ("history_trimmed",)
    adds_tokens = True

    trim_at_messages: int
    keep_messages: int

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        faults = workload.faults
        return cls(trim_at_messages=faults.trim_at_messages or 0, keep_messages=faults.keep_messages or 0)

    def sentence(self) -> str:
        return (
            f"Do not drop the oldest messages on every turn. Let the history grow, and when it would reach "
            f"{self.trim_at_messages:,} messages, cut it back to the newest {self.keep_messages:,}."
        )

    def summary(self) -> dict[str, Any]:
        return {
            "where": "messages",
            "trim_at_messages": self.trim_at_messages,
            "keep_messages": self.keep_messages,
        }


class PinScope(Edit, frozen=True, kw_only=True, tag="pin_scope"):
    title = "Keep calls on one cache"
    mends = ("scope_changed",)
    may_harm_others = False

    varies: tuple[str, ...]
    within: Literal["conversation", "route"]

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        return cls(
            varies=tuple(workload.faults.scope_varies),
            within="conversation" if workload.faults.pins_conversations else "route",
        )

    def sentence(self) -> str:
        names = " and ".join(_SCOPES[it] for it in self.varies)
        return joined(
            f"Each {names} has a cache of its own.",
            f"Keep each conversation on the {names} of its first call."
            if self.within == "conversation"
            else f"Send all of these calls with the same {names}.",
            *map(_HOW_TO_PIN.get, self.varies),
        )


class PinSettings(Edit, frozen=True, kw_only=True, tag="pin_settings"):
    title = "Keep the settings fixed"
    mends = ("settings_changed",)
    may_harm_others = False

    # The first section that a change of them spoils.
    level: str

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        return cls(level=workload.faults.settings_level or "messages")

    def sentence(self) -> str:
        return (
            f"Keep the {_SETTINGS[self.level]} the same for a whole conversation. "
            f"One of them changes between turns, which spoils the cache from the {self.level} on."
        )


class LengthenPrefix(Edit, frozen=True, kw_only=True, tag="lengthen_prefix"):
    title = "Lengthen the prefix"
    mends = ("below_minimum",)
    adds_tokens = True

    tokens: int
    # Enough under any tokenizer, since a word is at least one token.
    words: int
    minimum_tokens: int
    # With no system prompt the shared part ends with the tools, and so does any breakpoint on it.
    add_to: Literal["system_prompt", "last_tool"] = "system_prompt"

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        tokens = int(workload.pad_tokens or 0)
        return cls(
            tokens=tokens,
            words=tokens,
            minimum_tokens=workload.min_tokens,
            add_to="system_prompt" if workload.has_system_prompt else "last_tool",
            new_conversations_only=workload.binds_thinking,
        )

    def sentence(self) -> str:
        text = (
            "the last tool's description" if self.add_to == "last_tool" else "the system prompt's last block"
        )
        return (
            f"Add about {self.tokens:,} tokens of text that never changes, such as examples, to the end of "
            f"{text}: {self.words:,} words are enough. "
            f"The model caches nothing shorter than {self.minimum_tokens:,} tokens."
        )

    def summary(self) -> dict[str, Any]:
        return {"pad_tokens": self.tokens}
