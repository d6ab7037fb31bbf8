"""Amazon Bedrock: Converse, and InvokeModel, whose body is in the model's own format."""

from typing import Any

import msgspec

from otel_cache.wire.formats.anthropic import Messages
from otel_cache.wire.formats.base import Format
from otel_cache.wire.formats.openai import Chat
from otel_cache.wire.values import count, first_count, mapping, mappings


class _Event(msgspec.Struct, gc=False, rename="camel"):
    usage: Any = None
    service_tier: Any = None
    trace: Any = None
    content_block_delta: Any = None
    metadata: "_Event | None" = None


class Converse(Format):
    """Also Nova's own format. The input count leaves out reads and writes."""

    decoder = msgspec.json.Decoder(_Event)
    needles = (b'"usage"',)

    def on_event(self, event: _Event, payload: bytes) -> None:
        self.saw_output |= event.content_block_delta is not None
        closing = event.metadata or event
        self.set_names(None, mapping(mapping(closing.trace).get("promptRouter")).get("invokedModelId"))
        self.set_tier(mapping(closing.service_tier).get("type"))
        if usage := mapping(closing.usage):
            self.on_usage(usage)
            self.done = True

    def on_usage(self, usage: dict[str, Any]) -> None:
        get = usage.get
        uncached = first_count(get("inputTokens"), get("inputTokenCount"))
        if uncached is None:
            return
        read = first_count(get("cacheReadInputTokens"), get("cacheReadInputTokenCount")) or 0
        write = first_count(get("cacheWriteInputTokens"), get("cacheWriteInputTokenCount")) or 0
        long = None
        if details := mappings(get("cacheDetails")):
            long = sum(count(part.get("inputTokens")) or 0 for part in details if part.get("ttl") == "1h")
        output = first_count(get("outputTokens"), get("outputTokenCount"))
        self.set_counts(uncached + read + write, read, write, long, output)


class _Shape(msgspec.Struct, gc=False):
    type: Any = None
    choices: msgspec.Raw = msgspec.Raw()
    generation: msgspec.Raw = msgspec.Raw()
    output_text: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw, name="outputText")
    outputs: msgspec.Raw = msgspec.Raw()
    metrics: Any = msgspec.field(default=None, name="amazon-bedrock-invocationMetrics")
    # Llama and Titan
    prompt_token_count: Any = None
    generation_token_count: Any = None
    input_text_token_count: Any = msgspec.field(default=None, name="inputTextTokenCount")
    results: Any = None


_COUNT_HEADERS = {
    "inputTokens": "x-amzn-bedrock-input-token-count",
    "outputTokens": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokens": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokens": "x-amzn-bedrock-cache-write-input-token-count",
}
_TIER_HEADER = "x-amzn-bedrock-service-tier"
BEDROCK_HEADERS = (_TIER_HEADER, *_COUNT_HEADERS.values())


class Invoke(Format, dict=True, gc=True):
    """The model's own usage wins. Bedrock's counts, in headers or on the last event, fill in for it."""

    decoder = msgspec.json.Decoder(_Shape)
    needles = (b'"usage"', b"invocationMetrics", b'"message_stop"', b'"error"')

    def __post_init__(self) -> None:
        call, headers = self.call, self.headers
        self._claude = Messages(call, headers)
        self._chat = Chat(call, headers)
        self._nova = Converse(call, headers)
        self.set_tier(headers.get(_TIER_HEADER))
        self._nova.on_usage({field: headers.get(header) for field, header in _COUNT_HEADERS.items()})

    def on_event(self, event: _Shape, payload: bytes) -> None:
        call = self.call
        native = self._claude if event.type else self._chat if event.choices else self._nova
        native.changed = False
        native.read(payload)
        if metrics := mapping(event.metrics):
            self.done = True
            hidden = first_count(
                metrics.get("cacheReadInputTokenCount"), metrics.get("cacheWriteInputTokenCount")
            )
            if call.input_tokens is None or (
                hidden and not (call.cache_read_tokens or call.cache_write_tokens)
            ):
                self._nova.on_usage(metrics)
                self.changed = True
        elif call.input_tokens is None and not call.streamed:
            outputs = [result.get("tokenCount") for result in mappings(event.results)]
            total = first_count(event.prompt_token_count, event.input_text_token_count)
            self.set_counts(total, 0, 0, 0, first_count(event.generation_token_count, *outputs))
        self.saw_output |= native.saw_output or bool(event.generation or event.output_text or event.outputs)
        self.changed |= native.changed
        self.failed |= native.failed
        self.done |= native.done

    def on_usage(self, usage: dict[str, Any]) -> None:
        if "input_tokens" in usage:
            self._claude.on_usage(usage)
        elif "prompt_tokens" in usage:
            self._chat.on_usage(usage)
        else:
            self._nova.on_usage(usage)
        self.changed = True

    def is_whole(self, reached_end: bool) -> bool:
        return self._claude.is_whole(reached_end) or self._chat.is_whole(reached_end)
