"""How each instrumentation describes a call.

A new dialect is a row in DIALECTS or EVENT_DIALECTS, or a name in NAMES.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, Literal

from msgspec import Struct

from otel_cache import attributes as standard

Names = Mapping[str, tuple[str, ...]]

# Every spelling of a fact, the most trusted first. These mean the same in any dialect.
NAMES: Names = {
    "operation": (
        "ai.operationId",
        "langfuse.observation.type",
        standard.OPERATION_NAME,
        "openinference.span.kind",
        "llm.request.type",
    ),
    "provider": (standard.PROVIDER_NAME, "ai.model.provider", "gen_ai.system", "llm.provider", "llm.system"),
    "host": (standard.SERVER_ADDRESS,),
    "base_url": ("gen_ai.openai.api_base",),
    "region": ("cloud.region",),
    "workspace": ("anthropic.workspace.id",),
    "request_model": (standard.REQUEST_MODEL, "llm.request.model_name", "ai.model.id"),
    "model": (
        standard.RESPONSE_MODEL,
        "llm.response.model_name",
        "llm.model_name",
        "ai.response.model",
        "langfuse.observation.model.name",
    ),
    "response_id": (standard.RESPONSE_ID, "ai.response.id"),
    "previous_response_id": ("gen_ai.request.previous_response.id",),
    "service_tier": (
        "anthropic.response.service_tier",
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "llm.openai.service_tier",
    ),
    # What the request asked for counts only where nothing says what it got.
    "requested_tier": ("openai.request.service_tier", "gen_ai.openai.request.service_tier"),
    "parameters_json": ("langfuse.observation.model.parameters", "llm.invocation_parameters"),
    "route": (standard.ROUTE, standard.AGENT_NAME, "ai.telemetry.functionId", "traceloop.workflow.name"),
    "session": ("session.id", "conversation.id"),
    "file": ("code.file.path", "code.filepath"),
    "line": ("code.line.number", "code.lineno"),
    "streamed": ("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming"),
    # LiteLLM answered from its own cache of responses, and called no provider.
    "replayed": ("litellm.cache_hit",),
    "error": (standard.ERROR_TYPE,),
    "ttft_s": (
        standard.TIME_TO_FIRST_CHUNK,
        "gen_ai.client.operation.time_to_first_chunk",
        "gen_ai.server.time_to_first_token",
        "gen_ai.latency.time_to_first_token",
    ),
    "ttft_ms": ("ai.response.msToFirstChunk",),
    "input": (
        standard.INPUT_TOKENS,
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output": (
        standard.OUTPUT_TOKENS,
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "read": (
        standard.CACHE_READ_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "write": (
        standard.CACHE_WRITE_TOKENS,
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "write_short": ("anthropic.usage.cache_creation.ephemeral_5m_input_tokens",),
    "write_long": (
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
    ),
    "audio": (
        "gen_ai.usage.audio.input_tokens",
        "gen_ai.usage.details.input_audio_tokens",
        "llm.token_count.prompt_details.audio",
    ),
    "audio_read": (
        "gen_ai.usage.audio.cache_read.input_tokens",
        "gen_ai.usage.details.cache_audio_read_tokens",
    ),
    # Server-side passes that are billed beside the counts above.
    "extra_input": ("anthropic.usage.compaction.input_tokens",),
    "extra_output": ("anthropic.usage.compaction.output_tokens",),
    # The provider's own usage object inside a string: alone, or as part of a response.
    "usage_json": ("gen_ai.usage.raw", "langfuse.observation.usage_details"),
    "usage_repr": ("metadata.usage_object",),
    "metadata_json": ("ai.response.providerMetadata",),
    # Content. It is hashed on arrival and never stored.
    "messages": ("gen_ai.input.messages", "ai.prompt.messages", "langfuse.observation.input"),
    "system": ("gen_ai.system_instructions",),
    "tools": ("gen_ai.tool.definitions", "ai.prompt.tools"),
    "content_cut": ("anthropic.content.truncated",),
}

# Content spread over numbered attributes, such as `llm.input_messages.0.message.role`.
NUMBERED_MESSAGES = ("llm.input_messages.", "gen_ai.prompt.")
NUMBERED_TOOLS = ("llm.tools.", "llm.request.functions.")

# The operations that are one request to a model. Any other is an agent, a step, a tool or an embedding.
CALL_OPERATIONS = frozenset(
    {
        *("chat", "generate_content", "text_completion", "completion", "responses", "llm", "generation"),
        *("acompletion", "aresponses", "atext_completion", "anthropic_messages", "agenerate_content"),
        *("ai.generatetext.dogenerate", "ai.generateobject.dogenerate"),
        *("ai.streamtext.dostream", "ai.streamobject.dostream"),
    }
)

# Other spellings of the conventions' provider names. A framework that names itself names no provider.
PROVIDERS: Mapping[str, str | None] = {
    **dict.fromkeys(("aws", "bedrock", "amazon-bedrock", "aws_bedrock", "bedrock_converse"), "aws.bedrock"),
    **dict.fromkeys(("azure", "az.ai.openai", "azure-openai", "azure_openai"), "azure.ai.openai"),
    **dict.fromkeys(("az.ai.inference", "azure_ai"), "azure.ai.inference"),
    **dict.fromkeys(("gemini", "google", "google-gla", "google_genai"), "gcp.gemini"),
    **dict.fromkeys(
        ("vertex", "vertexai", "vertex_ai", "vertex_ai_beta", "google-vertex", "google.vertex"),
        "gcp.vertex_ai",
    ),
    **dict.fromkeys(("mistral", "mistralai"), "mistral_ai"),
    "xai": "x_ai",
    # Claude Code's words.
    "firstparty": "anthropic",
    "foundry": "azure.ai.openai",
    **dict.fromkeys(("strands-agents", "spring_ai", "langchain", "litellm", "gcp.vertex.agent"), None),
}


class Dialect(Struct, frozen=True, eq=False):
    name: str
    # How far from the wire its spans are made. Of several copies of a call, the lowest wins.
    distance: int
    # It is known by the start of its scope's name, or else by an attribute of the span.
    scopes: tuple[str, ...] = ()
    known_by: str | None = None
    # Names that mean something in this dialect alone. They outrank NAMES.
    names: Names = {}
    # What it writes where it has no value.
    placeholders: tuple[str, ...] = ()
    # It leaves out reads and writes of zero, or Claude's one-hour writes of zero. Otherwise they are unknown.
    omits_zeros: bool = False
    omits_zero_long_write: bool = False
    # The providers for which its input count leaves out reads and writes; "*" is any.
    input_excludes_cache: tuple[str, ...] = ()
    # Where a stream has no usage, it reports a guess, told apart by having no cache counts.
    guesses_usage: bool = False
    # If given, only spans or events with these names are calls. A span's operation then does not matter.
    span_names: tuple[str, ...] = ()
    # A stream is an opening span with no result, then a zero-length span at its end.
    splits_streams: bool = False
    # What its response id holds: the "provider"'s, that id "wrapped" in base64, or the "request"'s.
    response_id: Literal["provider", "wrapped", "request"] = "provider"
    # The framework or program whose own telemetry it is.
    client: str | None = None
    # The starts of the routes whose calls are the turns of their `session`, one after another.
    turn_routes: tuple[str, ...] = ()


_ANTHROPIC_CALL = ("anthropic.messages.create",)
_CLAUDE_CODE = {
    "model": ("model",),
    "input": ("input_tokens",),
    "output": ("output_tokens",),
    "read": ("cache_read_tokens",),
    "write": ("cache_creation_tokens",),
    "ttft_ms": ("ttft_ms",),
    "speed": ("speed",),
    "subsystem": ("query_source_safe",),
}
_OPENINFERENCE = {"request_json": ("input.value",), "response_json": ("output.value",)}

DIALECTS = (
    Dialect("anthropic_sdk", 10, ("com.anthropic.sdk",)),
    # The API's own copy of a call ranks last, so that the call stays with the service that made it.
    Dialect("claude_platform", 90, ("com.anthropic.claude-platform",), span_names=_ANTHROPIC_CALL),
    Dialect(
        "claude_code",
        40,
        ("com.anthropic.claude_code",),
        span_names=("claude_code.llm_request",),
        names=_CLAUDE_CODE,
        input_excludes_cache=("*",),
        response_id="request",
        client="claude_code",
    ),
    # Its span covers only the handling of a response's last event.
    Dialect("codex", 60, known_by="codex.usage.total_tokens", client="codex"),
    Dialect("otel_genai", 20, ("opentelemetry.instrumentation.genai.",), omits_zeros=True),
    Dialect(
        "openinference",
        22,
        ("openinference.instrumentation.anthropic",),
        names=_OPENINFERENCE,
        omits_zeros=True,
    ),
    Dialect(
        "openinference",
        22,
        ("openinference.", "@arizeai/openinference"),
        known_by="openinference.span.kind",
        names=_OPENINFERENCE,
    ),
    Dialect(
        "logfire",
        24,
        ("logfire.",),
        names={"request_json": ("request_data",), "seconds": ("duration",)},
        omits_zeros=True,
        splits_streams=True,
    ),
    Dialect("openlit", 26, ("openlit.",), input_excludes_cache=("anthropic",), guesses_usage=True),
    Dialect(
        "openllmetry",
        28,
        ("opentelemetry.instrumentation.anthropic", "opentelemetry.instrumentation.openai.", "@traceloop/"),
    ),
    Dialect(
        "pydantic_ai",
        40,
        ("pydantic-ai",),
        omits_zeros=True,
        omits_zero_long_write=True,
        client="pydantic_ai",
    ),
    Dialect("vercel_ai_legacy", 42, known_by="ai.operationId", client="vercel_ai"),
    Dialect("vercel_ai", 42, ("gen_ai",), client="vercel_ai"),
    Dialect("litellm", 44, ("litellm",), guesses_usage=True, response_id="wrapped", client="litellm"),
    Dialect(
        "strands",
        46,
        ("strands.",),
        names={"ttft_ms": ("gen_ai.server.time_to_first_token",)},
        omits_zeros=True,
        client="strands",
    ),
    Dialect("langfuse", 48, ("langfuse-sdk",), known_by="langfuse.observation.type"),
    Dialect(
        "spring_ai",
        46,
        ("org.springframework", "io.micrometer"),
        placeholders=("none",),
        input_excludes_cache=("anthropic", "aws.bedrock"),
    ),
)
# Any other span that follows the conventions, such as vLLM's.
GENERIC = Dialect("gen_ai", 60)

# An event with no duration does not know when its call began, so any other description outranks it.
_UNTIMED_DISTANCE = 95
_INFERENCE_EVENT = ("gen_ai.client.inference.operation.details",)
_CLI_COUNTS = {"model": ("model",), "input": ("input_token_count",), "output": ("output_token_count",)}
# The store knows a log event by the end of these names.
EVENT_DIALECTS = (
    # It has the distance of Claude Code's span, so that the counts with TTLs win.
    Dialect(
        "claude_code_event",
        40,
        ("com.anthropic.claude_code",),
        span_names=("api_request", "claude_code.api_request"),
        names=_CLAUDE_CODE
        | {
            "provider": ("anthropic.provider",),
            "write_short": ("cache_creation_5m_tokens",),
            "write_long": ("cache_creation_1h_tokens",),
            "duration_ms": ("duration_ms",),
            "subsystem": ("query_source_safe", "query_source"),
            "request_id": ("request_id",),
        },
        # Its sub-agents share the session's id, and may run at the same time.
        turn_routes=("repl_main_thread", "sdk"),
        input_excludes_cache=("*",),
        client="claude_code",
    ),
    Dialect(
        "codex_event",
        _UNTIMED_DISTANCE,
        ("codex_otel",),
        known_by="cached_token_count",
        span_names=("codex.sse_event",),
        names=_CLI_COUNTS
        | {
            "read": ("cached_token_count",),
            "write": ("cache_write_token_count",),
            "requested_tier": ("service_tier",),
        },
        turn_routes=("",),
        client="codex",
    ),
    # It also sends the conventions' event, twice for each call and without the cached count.
    Dialect(
        "gemini_cli_event",
        60,
        ("gemini-cli",),
        span_names=("gemini_cli.api_response",),
        names=_CLI_COUNTS
        | {
            "read": ("cached_content_token_count",),
            "thought_output": ("thoughts_token_count",),
            "tool_input": ("tool_token_count",),
            "duration_ms": ("duration_ms",),
            "subsystem": ("role",),
        },
        turn_routes=("main",),
        client="gemini_cli",
    ),
    Dialect(
        "otel_genai_event",
        _UNTIMED_DISTANCE,
        ("opentelemetry.instrumentation.genai.",),
        span_names=_INFERENCE_EVENT,
        omits_zeros=True,
    ),
)
GENERIC_EVENT = Dialect("gen_ai_event", _UNTIMED_DISTANCE, span_names=_INFERENCE_EVENT)

# Codex names its service after its front end. By dialect, the starts of names that give way to the client's.
FRONT_ENDS = dict.fromkeys(("codex", "codex_event"), ("codex_", "codex-tui", "codex-app-server", "Codex "))
_BY_ATTRIBUTE = {dialect.known_by: dialect for dialect in DIALECTS if dialect.known_by}
_WRAPPED_FRAMEWORK = re.compile(
    r"\binstrumentation\.(?:genai\.)?(dspy|langchain|litellm|llama_?index|pydantic_ai|strands)"
).search
# Decoders skip every other attribute.
READ_NAMES = frozenset(
    name
    for names in (NAMES, *(dialect.names for dialect in DIALECTS + EVENT_DIALECTS))
    for group in names.values()
    for name in group
).union(_BY_ATTRIBUTE)
READ_PREFIXES = (standard.PREFIX, *NUMBERED_MESSAGES, *NUMBERED_TOOLS)


def dialect_of(scope: str, attributes: Mapping[str, object]) -> Dialect:
    return _by_scope(scope) or next((it for name, it in _BY_ATTRIBUTE.items() if name in attributes), GENERIC)


def event_dialect_of(scope: str, attributes: Mapping[str, object]) -> Dialect:
    known = (it for it in EVENT_DIALECTS if scope.startswith(it.scopes) or it.known_by in attributes)
    return next(known, GENERIC_EVENT)


@lru_cache(maxsize=256)
def _by_scope(scope: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if scope.startswith(dialect.scopes)), None)


@lru_cache(maxsize=256)
def client_of(scope: str, dialect: Dialect) -> str | None:
    """The framework that made the span, or that the span's instrumentation wraps."""
    wrapped = _WRAPPED_FRAMEWORK(scope)
    return wrapped[1].replace("llamaindex", "llama_index") if wrapped else dialect.client


def facts_of(attributes: Mapping[str, Any], dialect: Dialect) -> dict[str, Any]:
    """The span's values under the keys of NAMES."""
    facts, ranks = _spellings(dialect)
    return {
        facts[name]: value
        for name in sorted(facts.keys() & attributes, key=ranks.__getitem__)
        if (value := attributes[name]) not in dialect.placeholders
    }


@cache
def _spellings(dialect: Dialect) -> tuple[dict[str, str], dict[str, int]]:
    """For each attribute name, the fact that it states and its rank. The most trusted ranks highest."""
    facts = {
        name: fact
        for names in (NAMES, dialect.names)
        for fact, group in names.items()
        for name in group[::-1]
    }
    return facts, {name: rank for rank, name in enumerate(facts)}
