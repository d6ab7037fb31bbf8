"""Dialects known from their documentation, spans that mislead, and spans that are damaged."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_cache.attributes import to_attributes
from otel_cache.call import Call
from otel_cache.hash_key import load_hash_key
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.dialects import DIALECTS, READ_NAMES
from otel_cache.spans.otlp import decode_json, decode_protobuf
from tests.support.otlp import CHAT, CLAUDE, INPUT, OUTPUT, READ, WRITE, as_protobuf, request, span

OLD_WRITE = "gen_ai.usage.cache_creation.input_tokens"
GPT = CLAUDE | {"gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-5.6-sol"}
LANGFUSE = {"langfuse.observation.type": "generation", "langfuse.observation.model.name": "claude-sonnet-4-6"}


def read(attributes, scope="test", **fields):
    return spans_to_calls(decode_json(request(span(1, attributes, **fields), scope=scope)), load_hash_key())


def one(attributes, scope="test", **fields):
    (call,) = read(attributes, scope, **fields).calls
    return call


def counts(call):
    return call.input_tokens, call.cache_read_tokens, call.cache_write_tokens


def langfuse(**usage):
    return LANGFUSE | {"langfuse.observation.usage_details": json.dumps(usage)}


@pytest.mark.parametrize(
    ("scope", "name", "attributes"),
    [
        ("test", "chat", CHAT),
        ("com.anthropic.claude-platform", "anthropic.messages.create", CHAT),
        (
            "com.anthropic.claude_code.tracing",
            "claude_code.llm_request",
            {"model": "claude", "input_tokens": 20, "cache_read_tokens": 900, "cache_creation_tokens": 80},
        ),
        ("langfuse-sdk", "x", langfuse(input=20, input_cache_read=900, input_cache_creation=80)),
        (
            "langfuse-sdk",
            "x",
            langfuse(input=20, input_cache_read=900, input_cache_creation_5m=30, input_cache_creation_1h=50),
        ),
        (
            "langfuse-sdk",
            "x",
            langfuse(
                prompt_tokens=1000, prompt_tokens_details={"cached_tokens": 900, "cache_write_tokens": 80}
            ),
        ),
        (
            "strands.telemetry.tracer",
            "chat",
            CLAUDE
            | {
                INPUT: 1000,
                "gen_ai.usage.cache_read_input_tokens": 900,
                "gen_ai.usage.cache_write_input_tokens": 80,
            },
        ),
        ("org.springframework.boot", "chat", CLAUDE | {INPUT: "20", READ: "900", OLD_WRITE: "80"}),
        ("org.springframework.boot", "chat", GPT | {INPUT: "1000", READ: "900", OLD_WRITE: "80"}),
        (
            # Before March 2026 its input count left the cache out.
            "logfire.anthropic",
            "Message",
            CLAUDE
            | {
                INPUT: 20,
                "gen_ai.usage.raw": json.dumps(
                    {"input_tokens": 20, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 80}
                ),
            },
        ),
    ],
)
def test_the_cache_is_counted_once_in_the_total(scope, name, attributes):
    call = one(attributes, scope, name=name)
    assert (counts(call), call.contradictory) == ((1000, 900, 80), False)


def test_parts_above_their_total_are_flagged_not_floored():
    call = one(CHAT | {INPUT: 20})
    assert (counts(call), call.contradictory) == ((1000, 900, 80), True)
    assert one(CHAT | {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 81}).contradictory


@pytest.mark.parametrize(
    ("scope", "attributes", "expected"),
    [
        ("vllm", {"gen_ai.usage.prompt_tokens": 50, "gen_ai.usage.completion_tokens": 5}, (50, None, None)),
        ("test", CLAUDE | {INPUT: 50}, (50, None, None)),
        ("opentelemetry.instrumentation.genai.anthropic", CLAUDE | {INPUT: 50}, (50, 0, 0)),
        ("test", CLAUDE | {INPUT: 50, READ: 40}, (50, 40, 0)),
        ("test", GPT | {INPUT: 50, READ: 40}, (50, 40, None)),
        ("test", GPT | {INPUT: 50, WRITE: 40}, (50, 0, 40)),
        ("test", CLAUDE | {INPUT: 0, READ: 0, OUTPUT: 0}, (None, None, None)),
        ("openlit.instrumentation.groq", GPT | {INPUT: 50, "gen_ai.request.stream": False}, (50, None, None)),
    ],
)
def test_a_missing_count_is_zero_only_where_the_dialect_omits_zeros(scope, attributes, expected):
    assert counts(one(attributes, scope)) == expected


def test_server_side_compaction_is_billed_beside_the_prompt():
    call = one(CHAT | {"anthropic.usage.compaction.input_tokens": 50_000}, "com.anthropic.sdk.python")
    assert (call.input_tokens, call.prompt_tokens, call.multi_pass) == (51_000, 50_000, True)


@pytest.mark.parametrize(
    ("scope", "name", "attributes"),
    [
        ("test", "GET", {"http.route": "/"}),
        ("strands.telemetry.tracer", "invoke_agent a", CHAT | {"gen_ai.operation.name": "invoke_agent"}),
        ("test", "invoke_agent a", {INPUT: 10, OUTPUT: 5}),
        ("org.springframework.boot", "client", CHAT | {"gen_ai.operation.name": "framework"}),
        ("test", "embeddings", CHAT | {"gen_ai.operation.name": "embeddings"}),
        ("test", "openai.embeddings", {"llm.request.type": "embedding", "gen_ai.usage.prompt_tokens": 5}),
        ("test", "chain", {"openinference.span.kind": "CHAIN", "llm.token_count.prompt": 5}),
        ("langfuse-sdk", "agent", langfuse(input=20) | {"langfuse.observation.type": "agent"}),
        ("com.anthropic.claude-platform", "anthropic.model_request", CHAT),
        ("com.anthropic.claude-platform", "anthropic.messages.count_tokens", CHAT),
        ("litellm", "chat", CHAT | {"litellm.cache_hit": True}),
    ],
)
def test_sums_and_other_work_are_not_calls(scope, name, attributes):
    batch = read(attributes, scope, name=name)
    assert (batch.calls, batch.ignored) == ([], 1)


def test_a_failed_span_is_a_call_only_if_the_provider_answered():
    assert one(CLAUDE, status={"code": 2}).outcome == "rejected"
    assert one(CLAUDE | {"error.type": "429"}).outcome == "rejected"
    assert one(CHAT, status={"code": "STATUS_CODE_ERROR"}).outcome == "incomplete"


@pytest.mark.parametrize(
    ("attributes", "provider", "region"),
    [
        ({"gen_ai.provider.name": "OpenAI"}, "openai", None),
        ({"gen_ai.provider.name": "amazon-bedrock"}, "aws.bedrock", None),
        ({"gen_ai.provider.name": "google.vertex.chat"}, "gcp.vertex_ai", None),
        ({"gen_ai.provider.name": "azure.ai.inference"}, "azure.ai.inference", None),
        ({"gen_ai.provider.name": "strands-agents"}, None, None),
        ({"server.address": "api.deepseek.com"}, "deepseek", None),
        ({"server.address": "bedrock-runtime.eu-west-1.amazonaws.com"}, "aws.bedrock", "eu-west-1"),
    ],
)
def test_the_provider_has_one_name(attributes, provider, region):
    call = one(CHAT | attributes)
    assert (call.provider, call.region) == (provider, region)


@pytest.mark.parametrize(
    ("state", "rate"),
    [
        ("", None),
        ("ot=th:0", 1),
        ("ot=th:c", 0.25),
        ("a=b, ot=rv:00;th:f8", 1 / 32),
        ("not=th:8", None),
        ("ot=th:x", None),
    ],
)
def test_the_sample_rate_comes_from_the_trace_state(state, rate):
    assert one(CHAT, traceState=state).sample_rate == rate


def test_our_attributes_outrank_those_of_the_span_that_carries_them():
    ours = to_attributes(Call(api="anthropic.messages", input_tokens=7, route="triage"))
    call = one(CHAT | ours, "com.anthropic.sdk.python")
    assert (call.input_tokens, call.route, call.distance, call.service) == (7, "triage", 0, "support")
    assert one({name: str(value) for name, value in ours.items()}).input_tokens == 7


def test_a_span_without_ids_gets_the_same_ones_each_time():
    first, again, later = (one(CHAT, traceId="", spanId="", start_ns=10**18 + n) for n in (0, 0, 1))
    assert first.span_id == again.span_id != later.span_id


@pytest.mark.parametrize(
    ("attributes", "fields", "reason"),
    [
        (CHAT | {INPUT: -1}, {}, "token count"),
        (CHAT | {INPUT: "many"}, {}, "token count"),
        (CHAT | {READ: 2**62}, {}, "token count"),
        (CHAT, {"start_ns": 0}, "start time"),
        (CHAT, {"spanId": "AAAAAAAAAAE="}, "base64"),
    ],
)
def test_a_damaged_span_is_rejected_with_its_reason(attributes, fields, reason):
    batch = read(attributes, **fields)
    assert batch.calls == []
    assert reason in batch.rejections()


KEYS = ("usage", "input", "model", "messages", "parts", "role", "type", "text", "content", "prompt_tokens")
SCALARS = st.booleans() | st.integers(-1, 2**63 - 1) | st.sampled_from([*KEYS, "", "[{", '{"', 0.5, 1e300])
TREES = st.recursive(
    SCALARS, lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(KEYS), it), max_leaves=6
)


@given(
    st.sampled_from([scope for dialect in DIALECTS for scope in dialect.scopes]),
    st.dictionaries(
        st.sampled_from(sorted(READ_NAMES)), TREES | TREES.map(json.dumps), min_size=5, max_size=15
    ),
)
def test_odd_values_never_cost_the_other_spans(scope, odd):
    body = request(span(1, CHAT | odd), scope=scope)
    batch = spans_to_calls(decode_json(body), load_hash_key())
    assert batch == spans_to_calls(decode_protobuf(as_protobuf(body)), load_hash_key())
    assert len(batch.calls) + batch.ignored + sum(batch.rejected.values()) == 1


@pytest.mark.parametrize(
    ("scope", "client"),
    [
        ("pydantic-ai", "pydantic_ai"),
        ("strands.telemetry.tracer", "strands"),
        ("openinference.instrumentation.llama_index", "llama_index"),
        ("opentelemetry.instrumentation.llamaindex", "llama_index"),
        ("opentelemetry.instrumentation.genai.langchain", "langchain"),
        ("openinference.instrumentation.anthropic", None),
    ],
)
def test_the_scope_names_the_framework(scope, client):
    assert one(CHAT, scope).client == client
