"""What all formats share: decoding an event, and the conventions for counts."""

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from otel_cache.call import Call
from otel_cache.wire.values import MAX_TOKENS, name, word

_USAGE = re.compile(r'(?<!\\)"usage(?:Metadata)?"\s*:\s*(?=\{)')
# Strict JSON forbids these, yet servers send them: NaN in log probabilities, half of a surrogate pair.
_LAX = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]")
_BILLS_WRITES = re.compile(r"claude|gpt-(?:5[.-][6-9]|[6-9])(?!\d)", re.IGNORECASE).search
_UNSET_TIERS = (None, "auto", "unspecified")
# LiteLLM answers under the caller's alias, and names the real model here.
_MODEL_HEADER = "x-litellm-model-name"
# Moonshot's count of the tokens written at the long TTL.
LONG_WRITE_HEADER = "msh-usage-cache-write-tokens-1h"
FORMAT_HEADERS = (_MODEL_HEADER, LONG_WRITE_HEADER)
# What reading JSON can raise.
BAD_JSON = (ValueError, RecursionError)


def decode(decoder: msgspec.json.Decoder[Any], payload: bytes) -> Any:
    """Raises ValueError, or RecursionError for absurd nesting."""
    try:
        return decoder.decode(payload)
    except msgspec.DecodeError:
        if not _LAX.search(payload):
            raise
    cleaned = json.dumps(json.loads(payload, parse_constant=lambda _: None), ensure_ascii=False)
    return decoder.decode(cleaned.encode(errors="replace"))


class Format(msgspec.Struct, gc=False):
    """Reads the JSON events of one response into a Call. A whole body is one event.

    Fields of an event are typed Any and checked one by one, so that an odd one does not cost the rest.
    Those that an event does not declare, such as the generated text, are skipped without being decoded.
    """

    decoder: ClassVar[msgspec.json.Decoder[Any]]
    # Once output has begun, an event that holds none of these is not parsed.
    needles: ClassVar[tuple[bytes, ...]]
    # Matches a server-sent event that holds only more output, which needs no framing either.
    plain_event: ClassVar[re.Pattern[bytes] | None] = None
    # The last event of a stream, where that is no JSON.
    sign_off: ClassVar[bytes | None] = None

    call: Call
    # The response's. Only those in `exchange.RESPONSE_HEADERS` are sure to be there.
    headers: Mapping[str, str]
    saw_output: bool = False
    done: bool = False
    failed: bool = False
    changed: bool = False

    def on_event(self, event: Any, payload: bytes) -> None:
        raise NotImplementedError

    def on_usage(self, usage: dict[str, Any]) -> None:
        raise NotImplementedError

    def is_whole(self, reached_end: bool) -> bool:
        """Whether a response that never sent a closing event is complete all the same."""
        return False

    def read(self, payload: bytes) -> bool:
        """False if the payload is no JSON object."""
        try:
            event = decode(self.decoder, payload)
        except BAD_JSON:
            self.done |= payload.strip() == self.sign_off
            return False
        self.on_event(event, payload)
        return True

    def offer(self, payload: bytes) -> None:
        """Reads the event only if it can matter."""
        if not self.saw_output or max(map(payload.find, self.needles)) >= 0:
            self.read(payload)

    def read_tail(self, tail: bytes) -> None:
        """Takes the usage from the end of an event that was too long to keep."""
        text = tail.decode(errors="replace")
        if starts := [found.end() for found in _USAGE.finditer(text)]:
            try:
                usage, _ = json.JSONDecoder().raw_decode(text, starts[-1])
            except BAD_JSON:
                return
            self.on_usage(usage)
            self.done = True

    def set_names(self, response_id: Any, model: Any, upstream: Any = None) -> None:
        """OpenRouter names the `upstream` that answered beside the model."""
        call = self.call
        if response_id != call.response_id and (checked := name(response_id)):
            call.response_id, self.changed = checked, True
        model = self.headers.get(_MODEL_HEADER) or model
        if model != call.model and (checked := name(model)):
            call.model, self.changed = checked.removeprefix("models/"), True
        if upstream is not None and (checked := name(upstream)):
            call.upstream = checked

    def set_tier(self, tier: Any) -> None:
        if tier is not None and (checked := word(tier)) not in _UNSET_TIERS:
            self.call.service_tier = checked

    def set_counts(
        self, total: int | None, read: int | None, write: int | None, long: int | None, output: int | None
    ) -> None:
        call = self.call
        # A provider bills what it reports. A gateway or a local server may just not say.
        self.changed |= settle_counts(call, total, read, write, long, output, call.provider is not None)


def settle_counts(
    call: Call,
    total: int | None,
    read: int | None,
    write: int | None,
    long: int | None,
    output: int | None,
    absent_is_zero: bool = False,
) -> bool:
    """Sets the call's counts, and says whether they changed. `total` includes reads and writes."""
    # No real prompt is empty, so a total of zero is a placeholder.
    if not total or total > MAX_TOKENS:
        return False
    if absent_is_zero or read is not None or write is not None:
        read = read or 0
        # Where the model bills writes, a source that gives only reads is hiding them.
        if write is None and (absent_is_zero or not _BILLS_WRITES(call.model or "")):
            write = 0
    long = min(long or 0, write) if write is not None and (long is not None or not write) else None
    before = call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens
    changed = before != (total, read, write, output) or long != call.cache_write_long_tokens
    call.input_tokens, call.cache_read_tokens, call.cache_write_tokens = total, read, write
    call.cache_write_long_tokens, call.output_tokens = long, output
    return changed


def settle_audio(call: Call, audio: int | None, audio_read: int | None) -> None:
    """Nearly every call has no audio, and then carries neither count."""
    if audio and call.input_tokens is not None:
        call.audio_tokens, call.audio_read_tokens = audio, audio_read
