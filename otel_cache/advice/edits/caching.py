"""The actions that change how prompts are cached: their length, breakpoints, TTLs and timing."""

from typing import Any, ClassVar, Literal, Self

from msgspec import Struct

from otel_cache.advice.apis import BreakpointForm, breakpoint_form, output_limit_path, request_path
from otel_cache.advice.edits.base import Edit
from otel_cache.advice.policies import Breakpoint, Policy

_MOVING_RULES = {
    "last_block": "the last block of each request",
    "before_last_block": "the block before each request's last",
    "before_last_message": "the end of the message before each request's last",
    "previous_turn": "the block that the previous turn marked",
}


class LengthenPrefix(Edit, frozen=True, kw_only=True, tag="lengthen_prefix"):
    title = "Lengthen the prefix"
    adds_tokens = True

    tokens: int
    # Enough under any tokenizer, since a word is at least one token.
    words: int
    minimum_tokens: int

    @classmethod
    def of(cls, policy: Policy) -> Self:
        tokens = int(policy.workload.pad_tokens or 0)
        return cls(tokens=tokens, words=tokens, minimum_tokens=policy.workload.min_tokens)

    def sentence(self) -> str:
        return (
            f"Add about {self.tokens:,} tokens of stable material, such as examples, to the end of the "
            f"system prompt: {self.words:,} words are enough. That clears the minimum of "
            f"{self.minimum_tokens:,} with a margin."
        )

    def summary(self) -> dict[str, Any]:
        return {"pad_tokens": self.tokens}


class SentBreakpoint(Struct, frozen=True, kw_only=True):
    # "fixed", or one of the rules that follow a conversation.
    rule: str
    where: str | None
    block: int | None
    path: str | None
    # Split the block here, and mark its first part.
    byte: int | None
    # None for the provider's default, which need not be sent.
    ttl: str | None

    @classmethod
    def of(cls, advised: Breakpoint, policy: Policy) -> Self:
        ttl_s = policy.head_ttl_s if advised.rule == "fixed" else policy.tail_ttl_s
        return cls(
            rule=advised.rule,
            where=advised.where,
            block=advised.block,
            path=request_path(policy.workload, advised.where, advised.block),
            byte=advised.byte,
            ttl=None if ttl_s == policy.workload.short_ttl_s else _ttl(ttl_s),
        )

    def __str__(self) -> str:
        place = _MOVING_RULES.get(self.rule) or self.path or self.where
        if self.block is not None and place == self.where:
            place = f"block {self.block} of {place}"
        if self.byte is not None:
            split = f"split where its shared text ends (at or after byte {self.byte:,})"
            place = f"the first part of {place}, {split}"
        return f'{place} with "ttl": "{self.ttl}"' if self.ttl else str(place)


class TurnOn(Edit, frozen=True, kw_only=True, tag="turn_on"):
    title = "Turn caching on"
    ending: ClassVar[str] = "."

    form: BreakpointForm
    # To be sent, in place of all of today's.
    breakpoints: tuple[SentBreakpoint, ...]
    # Not to be sent: implicit mode has the same effect.
    left_to_provider: tuple[SentBreakpoint, ...]
    # OpenAI's `prompt_cache_options.mode`, and whether the requests are in it already.
    cache_mode: Literal["implicit", "explicit"] | None
    keeps_mode: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        workload = policy.workload
        wanted = [SentBreakpoint.of(it, policy) for it in policy.breakpoints]
        has_mode = workload.cache_kind == "implicit"
        # OpenAI's own breakpoint follows a conversation, even one whose history the request does not carry.
        implicit = has_mode and wanted[-1].rule == "last_block"
        return cls(
            form=breakpoint_form(workload),
            breakpoints=tuple(it for it in wanted if it.rule == "fixed" or not implicit),
            left_to_provider=tuple(it for it in wanted if it.rule != "fixed" and implicit),
            cache_mode="implicit" if implicit else "explicit" if has_mode else None,
            keeps_mode=implicit and workload.in_implicit_mode,
        )

    def sentence(self) -> str:
        if not self.breakpoints:
            return f"Set {_mode(self.cache_mode)}, and send no breakpoints."
        sentence = f"Put {self.form} on {' and on '.join(map(str, self.breakpoints))}{self.ending}"
        if self.cache_mode:
            sentence += f" {'Keep' if self.keeps_mode else 'Set'} {_mode(self.cache_mode)}."
        if any(it.path == "instructions" for it in self.breakpoints):
            sentence += (
                " `instructions` takes no breakpoint: move its text into a developer message, and mark that."
            )
        return sentence

    def summary(self) -> dict[str, Any]:
        wanted = self.breakpoints + self.left_to_provider
        return {
            "where": wanted[-1].where if all(it.rule == "fixed" for it in wanted) else "messages",
            "markers": tuple(Breakpoint(it.rule, it.where, it.block, it.byte) for it in wanted),
        }


class TurnOff(Edit, frozen=True, kw_only=True, tag="turn_off"):
    title = "Turn caching off"

    # The breakpoints to remove. None for Gemini, which pays for a named cache instead.
    form: BreakpointForm | None
    cache_mode: Literal["explicit"] | None
    # A name at the top of a prompt looks like new content, and only the text can show otherwise.
    nothing_was_read: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        workload = policy.workload
        has_mode = workload.cache_kind == "implicit"
        named_cache = not has_mode and (workload.api or "").startswith("gemini")
        return cls(
            form=None if named_cache else breakpoint_form(workload),
            cache_mode="explicit" if has_mode else None,
            nothing_was_read=not workload.reported_reads,
        )

    def sentence(self) -> str:
        if self.form is None:
            return (
                "Send the content with each request: creating and storing the cache costs more than it saves."
            )
        sentence = "Remove the breakpoints: the writes cost more than the reads save."
        if self.cache_mode:
            sentence = f"Set {_mode(self.cache_mode)} and send no breakpoints."
        if self.nothing_was_read:
            sentence += " If the prompts should share a start, `explain --diff` shows where they part."
        return sentence


class MoveBreakpoint(TurnOn, frozen=True, kw_only=True, tag="move_breakpoint"):
    title = "Move the breakpoint"
    ending = ", and nowhere else."


class ChangeTtl(Edit, frozen=True, kw_only=True, tag="change_ttl"):
    title = "Change the TTL"

    fixed_ttl: str
    moving_ttl: str
    # The breakpoints that take a TTL. None where the provider has none.
    form: BreakpointForm | None
    # Whether `prompt_cache_options.ttl` is to be `moving_ttl` too.
    in_options: bool
    move_to_api: Literal["openai.responses"] | None
    # The requests ask for it already, and something on the way drops it.
    already_asked: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        workload = policy.workload
        fixed, moving = _ttl(policy.head_ttl_s), _ttl(policy.tail_ttl_s)
        on_chat = workload.cache_kind == "implicit" and workload.api == "openai.chat"
        return cls(
            fixed_ttl=fixed,
            moving_ttl=moving,
            form=breakpoint_form(workload) if workload.takes_breakpoints else None,
            in_options=workload.cache_kind != "explicit",
            move_to_api="openai.responses" if on_chat and fixed == moving == "12h" else None,
            already_asked=workload.asks_long_ttl and policy.extends_ttl,
        )

    def sentence(self) -> str:
        ttl = f'"ttl": "{self.fixed_ttl}"'
        if self.already_asked:
            return (
                f'The requests ask for "{self.fixed_ttl}" and do not get it: check the gateway and account.'
            )
        if self.fixed_ttl != self.moving_ttl:
            return f'Set {ttl} on the fixed breakpoints, and "{self.moving_ttl}" on the one that moves.'
        if not self.in_options:
            return f"Set {ttl} on every breakpoint."
        start = "Move to the Responses API, and set" if self.move_to_api else "Set"
        return f"{start} {ttl} in prompt_cache_options{' and on every breakpoint' if self.form else ''}."


class KeepWarm(Edit, frozen=True, kw_only=True, tag="keep_warm"):
    title = "Keep the cache warm"

    every_s: int
    max_refreshes: int
    # A refresh is the last request again, with the field at `path` set to true or to its least value.
    refresh: Literal["prewarm", "least_output"]
    path: str | None

    @classmethod
    def of(cls, policy: Policy) -> Self:
        prewarms = policy.workload.cache_kind == "implicit"
        return cls(
            every_s=policy.refresh_every_s or 0,
            max_refreshes=policy.max_refreshes or 0,
            refresh="prewarm" if prewarms else "least_output",
            path="prompt_cache_options.prewarm" if prewarms else output_limit_path(policy.workload),
        )

    def sentence(self) -> str:
        how = '"prewarm": true' if self.refresh == "prewarm" else "the least output allowed"
        return (
            f"During a pause, resend the last request with {how} every {self.every_s / 60:g} min, "
            f"at most {self.max_refreshes} in a row."
        )

    def summary(self) -> dict[str, Any]:
        return {"refresh_every_s": self.every_s, "max_refreshes": self.max_refreshes}


class WarmFirst(Edit, frozen=True, kw_only=True, tag="warm_first"):
    title = "Warm before a fan-out"

    def sentence(self) -> str:
        return "In a fan-out, send one request for each shared prefix, and the rest once it answers."


def _mode(mode: str | None) -> str:
    return f'"prompt_cache_options": {{"mode": "{mode}"}}'


def _ttl(seconds: int | None) -> str:
    minutes = (seconds or 0) // 60
    return f"{minutes // 60}h" if minutes >= 60 else f"{minutes}m"
