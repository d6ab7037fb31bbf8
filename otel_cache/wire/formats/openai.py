"""OpenAI's Chat Completions and Responses, and the many servers that imitate them. Input is inclusive."""

import re
from typing import Any

import msgspec

from otel_cache.wire.formats.base import BAD_JSON, LONG_WRITE_HEADER, Format, settle_audio
from otel_cache.wire.values import count, first_count, mapping, mappings, word

_HOSTED_TOOL = re.compile(rb'_call"(?:(?<=search_call")|(?<=interpreter_call")|(?<="mcp_call"))').search
_CLOSING = ("response.completed", "response.incomplete", "response.failed", "response.done")


class _OpenAiUsage(Format):
    """Servers mix the names of the two formats, so both read all of them."""

    def on_usage(self, usage: dict[str, Any]) -> None:
        get = usage.get
        total = first_count(get("prompt_tokens"), get("input_tokens"))
        if total is None:
            return
        detail = mapping(get("prompt_tokens_details") or get("input_tokens_details")).get
        read = first_count(
            detail("cached_tokens"),
            get("cache_read_input_tokens"),
            get("prompt_cache_hit_tokens"),
            get("cached_tokens"),
            get("num_cached_tokens"),
            detail("cache_read_input_tokens"),
        )
        write = first_count(
            detail("cache_write_tokens"),
            detail("cache_creation_tokens"),
            detail("cache_creation_input_tokens"),
            detail("created_cache_tokens"),
            get("cache_creation_input_tokens"),
        )
        output = _output(usage, total)
        cached = (read or 0) + (write or 0)
        if "cache_read_input_tokens" in usage and get("total_tokens") == total + cached + (output or 0):
            # The grand total shows that this gateway passed on Anthropic's uncached count.
            total += cached
        self.call.contradictory = cached > total
        if cached > total:
            total, read = reconcile(total, read, write or 0, self.call.provider)
        self.set_counts(total, read, write, self._long_write(usage, detail) if write else None, output)
        if audio := count(detail("audio_tokens")):
            settle_audio(
                self.call, audio, count(mapping(detail("cached_tokens_details")).get("audio_tokens"))
            )

    def _long_write(self, usage: dict[str, Any], detail: Any) -> int | None:
        if split := mapping(detail("cache_write_tokens_details")):
            return count(split.get("ttl_12h_tokens")) or 0
        claude = (
            detail("cache_creation_token_details") or detail("cache_creation") or usage.get("cache_creation")
        )
        if split := mapping(claude):
            return count(split.get("ephemeral_1h_input_tokens")) or 0
        return count(self.headers.get(LONG_WRITE_HEADER))


def reconcile(total: int, read: int | None, write: int, provider: str | None) -> tuple[int, int | None]:
    """The total and the read, where the parts exceed the total."""
    if read and max(read, write) <= total and (read == write or provider == "openrouter"):
        # Tokens that were written and read back within one call count once, as a write.
        return total, max(read - write, 0)
    # Most likely the uncached count, passed off as the total.
    return total + (read or 0) + write, read


def background_speed(options: Any) -> str | None:
    """The discounted window that a request's `background_options` ask for. No response repeats it."""
    window = mapping(options).get("completion_window")
    return f"background_{window}" if window in ("2h", "8h") else None


def _output(usage: dict[str, Any], total: int) -> int | None:
    output = first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    if output is not None and (both := count(usage.get("total_tokens"))) and both > total + output:
        # xAI counts reasoning beside the completion, not within it.
        details = mapping(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
        if count(details.get("reasoning_tokens")) == both - total - output:
            return both - total
    return output


class _Chunk(msgspec.Struct, gc=False):
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None
    service_tier: Any = None
    error: Any = None
    x_groq: Any = None
    timings: Any = None
    choices: msgspec.Raw = msgspec.Raw()


class Chat(_OpenAiUsage):
    decoder = msgspec.json.Decoder(_Chunk)
    sign_off = b"[DONE]"
    # Every chunk may say "usage":null, so the needle is the ending of a count's name.
    needles = (b'_tokens"', sign_off, b'"error"', b'"cache_n"')
    # Its only objects are the event, one choice and its delta. Usage, timings and errors would be a fourth.
    plain_event = re.compile(
        rb'data: \{[^{]*+(?<=\[)\{[^{]*+(?:(?<="delta":)|(?<="delta": ))\{[^{]*+(?<=\}\n\n)'
    )

    _OUTPUT = re.compile(
        rb'"(?:content|text|reasoning|reasoning_content|refusal)"\s*:\s*(?:"[^"]|\[\s*\{)'
        rb'|"(?:tool_calls|function_call|audio)"\s*:\s*(?:\[\s*)?\{'
    ).search

    def on_event(self, event: _Chunk, payload: bytes) -> None:
        self.set_names(event.id, event.model, event.provider)
        self.set_tier(event.service_tier)
        usage = mapping(event.usage)
        if event.error:
            self.failed = True
        if event.x_groq:
            groq = mapping(event.x_groq)
            self.failed |= bool(groq.get("error"))
            usage = usage or mapping(groq.get("usage"))
        if not self.saw_output and self._OUTPUT(event.choices):
            self.saw_output = True
        if not usage and payload.find(b'"prompt_tokens"') >= 0:
            usage = _usage_in_choice(event.choices)
        if event.timings:
            usage = _usage_in_timings(mapping(event.timings)) | usage
        if usage:
            self.on_usage(usage)

    def is_whole(self, reached_end: bool) -> bool:
        return reached_end and self.call.input_tokens is not None


_CHOICES = msgspec.json.Decoder()


def _usage_in_choice(choices: msgspec.Raw) -> dict[str, Any]:
    """Where Moonshot's streams put it."""
    try:
        return next((mapping(choice.get("usage")) for choice in mappings(_CHOICES.decode(choices))), {})
    except BAD_JSON:
        return {}


def _usage_in_timings(timings: dict[str, Any]) -> dict[str, Any]:
    """Where llama.cpp puts it."""
    if (reused := count(timings.get("cache_n"))) is None:
        return {}
    prompt = reused + (count(timings.get("prompt_n")) or 0)
    return {"prompt_tokens": prompt, "completion_tokens": timings.get("predicted_n"), "cached_tokens": reused}


class _Response(msgspec.Struct, gc=False):
    type: Any = None
    id: Any = None
    model: Any = None
    provider: Any = None
    status: Any = None
    usage: Any = None
    service_tier: Any = None
    error: Any = None
    prompt_cache_diagnostics: Any = None
    response: "_Response | None" = None


class Responses(_OpenAiUsage):
    decoder = msgspec.json.Decoder(_Response)
    needles = (b'"response"', b'"error"')
    plain_event = re.compile(rb"event: response\.\w++\.delta\ndata: [^\n]*+\n\n")

    def on_event(self, event: _Response, payload: bytes) -> None:
        kind = event.type
        if type(kind) is str and kind.endswith((".delta", ".partial_image")):
            self.saw_output = True
            return
        response = event.response or event
        self.set_names(response.id, response.model, response.provider)
        self.set_tier(response.service_tier)
        if kind == "error" or response.error or response.status == "failed":
            self.failed = True
        self.done |= kind in _CLOSING
        if found := mapping(response.prompt_cache_diagnostics):
            outcome = word(found.get("type"))
            self.call.miss_reason = None if outcome == "cache_hit" else word(found.get("reason")) or outcome
        if usage := mapping(response.usage):
            self.on_usage(usage)
            self.call.multi_pass = _HOSTED_TOOL(payload) is not None
