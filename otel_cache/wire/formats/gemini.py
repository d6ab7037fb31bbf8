"""Gemini: generateContent, Interactions and explicit caches. Input is inclusive, and a zero is left out."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from otel_cache.wire.formats.base import Format, settle_audio
from otel_cache.wire.values import count, first_count, mapping, mappings, name, rfc3339_us, word

# Vertex's REST clients ask for enumerations as numbers.
_TIERS = {
    "on_demand": "standard",
    "1": "standard",
    "provisioned_throughput": "provisioned",
    "2": "provisioned",
    "on_demand_priority": "priority",
    "3": "priority",
    "on_demand_flex": "flex",
    "4": "flex",
    "on_demand_offpeak": "offpeak",
}
_AUDIO = ("AUDIO", "audio", 4)


class _Chunk(msgspec.Struct, gc=False, rename="camel"):
    response_id: Any = None
    model_version: Any = None
    usage_metadata: Any = None
    error: Any = None


class _GeminiUsage(Format):
    def set_passes(self, prompt: int, tools: int, read: int, output: int) -> None:
        """`tools` is the input of the further passes that server-side tools cause."""
        self.set_counts(prompt + tools, read, 0, 0, output)
        self.call.contradictory = read > prompt + tools
        if tools and prompt:
            self.call.multi_pass, self.call.prompt_tokens = True, prompt

    def set_audio(self, prompt: Any, tools: Any, read: Any) -> None:
        """Each is a list of counts by modality."""
        if audio := _audio_tokens(prompt) + _audio_tokens(tools):
            settle_audio(self.call, audio, _audio_tokens(read) if read else None)


def _audio_tokens(by_modality: Any) -> int:
    for part in mappings(by_modality):
        if part.get("modality") in _AUDIO:
            return first_count(*map(part.get, ("tokenCount", "token_count", "tokens"))) or 0
    return 0


class GenerateContent(_GeminiUsage):
    decoder = msgspec.json.Decoder(_Chunk)
    needles = (b'TokenCount"', b'"finishReason"', b'"error"')

    _COUNTS = (
        "promptTokenCount",
        "toolUsePromptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
    )
    _MODALITIES = ("promptTokensDetails", "toolUsePromptTokensDetails", "cacheTokensDetails")
    _ENDED = re.compile(rb'"(?:finish|block)Reason"\s*:\s*["1-9]').search
    _counts: tuple[int, ...] = (0, 0, 0, 0, 0)
    _stopped: bool = False

    def on_event(self, event: _Chunk, payload: bytes) -> None:
        self.set_names(event.response_id, event.model_version)
        self.failed |= bool(event.error)
        self.saw_output = self.saw_output or payload.find(b'"parts"') >= 0
        # No event closes the stream, and usage can follow the finish reason, so `done` stays unset.
        self._stopped = self._stopped or (payload.find(b'Reason"') >= 0 and bool(self._ENDED(payload)))
        if usage := mapping(event.usage_metadata):
            self.on_usage(usage)

    def on_usage(self, usage: dict[str, Any]) -> None:
        # Each chunk is a running total, but may leave out a count that an earlier one gave.
        prompt, tools, read, answer, thoughts = (
            count(usage.get(field)) or before
            for field, before in zip(self._COUNTS, self._counts, strict=True)
        )
        self._counts = prompt, tools, read, answer, thoughts
        self.set_passes(prompt, tools, read, answer + thoughts)
        self.set_audio(*map(usage.get, self._MODALITIES))
        self.set_tier(usage.get("serviceTier"))
        self.set_tier(_TIERS.get(str(usage.get("trafficType")).lower()))

    def is_whole(self, reached_end: bool) -> bool:
        return self._stopped


class _Interaction(msgspec.Struct, gc=False):
    event_type: Any = None
    id: Any = None
    model: Any = None
    status: Any = None
    service_tier: Any = None
    usage: Any = None
    error: Any = None
    interaction: "_Interaction | None" = None


class Interactions(_GeminiUsage):
    decoder = msgspec.json.Decoder(_Interaction)
    needles = (b'"interaction"', b'"usage"', b'"error"')

    def on_event(self, event: _Interaction, payload: bytes) -> None:
        kind = word(event.event_type) or ""
        self.saw_output |= kind.endswith(".delta")
        self.done |= kind.startswith("interaction.complete")
        found = event.interaction or event
        self.failed |= kind == "error" or bool(event.error) or found.status == "failed"
        if found is not event or not kind:
            self.set_names(found.id, found.model)
            self.set_tier(found.service_tier)
        # A step's `usage` is the running total too. Its `step_usage` is never read.
        if usage := mapping(found.usage):
            self.on_usage(usage)

    def on_usage(self, usage: dict[str, Any]) -> None:
        total, tools, read, answer, thoughts = (
            count(usage.get(f"total_{part}_tokens")) or 0
            for part in ("input", "tool_use", "cached", "output", "thought")
        )
        self.set_passes(total, tools, read, answer + thoughts)
        self.set_audio(*(usage.get(f"{part}_tokens_by_modality") for part in ("input", "tool_use", "cached")))
        if 0 < (first := count(usage.get("initial_input_tokens")) or 0) < total:
            self.call.multi_pass, self.call.prompt_tokens = True, first


class _Cache(msgspec.Struct, gc=False, rename="camel"):
    name: Any = None
    model: Any = None
    expire_time: Any = None
    usage_metadata: Any = None


class CachedContent(Format):
    """The reply to creating, updating or deleting an explicit cache. Only creating it bills input."""

    decoder = msgspec.json.Decoder(_Cache)
    needles = (b'"name"',)

    def on_event(self, event: _Cache, payload: bytes) -> None:
        call = self.call
        call.cache_name = cache_name(event.name) or call.cache_name
        self.set_names(None, (name(event.model) or "").rpartition("/")[2])
        if type(event.expire_time) is str:
            with suppress(ValueError):
                call.cache_expires_us = rfc3339_us(event.expire_time)
        self.on_usage(mapping(event.usage_metadata))
        self.changed = True

    def on_usage(self, usage: dict[str, Any]) -> None:
        if self.call.operation == "cache_create":
            size = count(usage.get("totalTokenCount"))
            self.set_counts(size, 0, size, 0, 0)

    def is_whole(self, reached_end: bool) -> bool:
        return reached_end and self.call.operation == "cache_delete"


def cache_name(value: Any) -> str | None:
    """The short form, since Vertex spells the project in the long one now by id and now by number."""
    checked = name(value)
    return checked and f"cachedContents/{checked.rpartition('/')[2]}"
