"""Log events: each client's counts, one row with its span, and nothing personal in the store."""

import gzip
import json
import re
from itertools import product
from pathlib import Path

import grpc
import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource

from otel_cache.advice.verdict import verdicts
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.importers import otlp_file
from otel_cache.importers.source import Source
from otel_cache.query.session import open_session
from otel_cache.render.summary import summarize
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.dialects import EVENT_DIALECTS, GENERIC_EVENT, NAMES
from otel_cache.spans.otlp import decode_json, decode_protobuf_logs
from otel_cache.store import open_store
from otel_cache.store.merge import EVENT_SUFFIX
from tests.support.importing import items_of
from tests.support.otlp import (
    CHAT,
    CLAUDE,
    INPUT,
    JSON,
    OUTPUT,
    PROTOBUF,
    READ,
    START_NS,
    as_protobuf,
    event,
    logs_request,
    receiver,
    request,
    span,
    stored,
)

INFERENCE = "gen_ai.client.inference.operation.details"
CLAUDE_COUNTS = {
    "model": "claude-sonnet-4-6",
    "input_tokens": 20,
    "output_tokens": 5,
    "cache_read_tokens": 900,
    "cache_creation_tokens": 80,
}
PERSONAL = {
    "user.email": "private@example.com",
    "user.id": "private-user",
    "user.account_id": "private-account",
    "response_text": "a private answer",
}
# Each: the scope, the event's name and its attributes.
EVENTS = {
    "claude_code": (
        "com.anthropic.claude_code.events",
        "api_request",
        CLAUDE_COUNTS
        | {"cache_creation_5m_tokens": 30, "cache_creation_1h_tokens": 50, "duration_ms": 900}
        | {"anthropic.provider": "firstParty", "query_source": "compact", "request_id": "req_1"},
    ),
    "codex": (
        "codex_otel.log_only",
        "codex.sse_event",
        {"model": "gpt-5", "input_token_count": "1000", "output_token_count": "5", "tool_token_count": "1005"}
        | {"cached_token_count": 900, "cache_write_token_count": 80},
    ),
    "gemini_cli": (
        "gemini-cli",
        "gemini_cli.api_response",
        {"model": "gemini-2.5-pro", "input_token_count": 990, "tool_token_count": 10, "role": "main"}
        | {"output_token_count": 2, "thoughts_token_count": 3, "cached_content_token_count": 900}
        | {"duration_ms": 900},
    ),
    "gen_ai": ("test", INFERENCE, CHAT | {"gen_ai.response.id": "msg_1"}),
}


def logs_of(client, extra=None, **fields):
    scope, name, attributes = EVENTS[client]
    return logs_request(event(name, attributes | (extra or {}), **fields), scope=scope)


def calls_of(body):
    return spans_to_calls(decode_json(body), load_hash_key()).calls


def counts(call):
    return call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.cache_write_long_tokens


@pytest.mark.parametrize(
    ("client", "model", "route", "expected", "start_ms"),
    [
        ("claude_code", "claude-sonnet-4-6", "compact", (1000, 900, 80, 50), 100),
        ("codex", "gpt-5", None, (1000, 900, 80, None), 1000),
        ("gemini_cli", "gemini-2.5-pro", "main", (1000, 900, 0, 0), 100),
        ("gen_ai", "claude-sonnet-4-6", None, (1000, 900, 80, None), 1000),
    ],
)
def test_an_event_gives_its_call_in_json_and_in_protobuf(client, model, route, expected, start_ms):
    [call] = calls_of(body := logs_of(client))
    assert (call.model, call.route, counts(call), call.output_tokens) == (model, route, expected, 5)
    assert (call.source, call.start_us) == (f"{client}_event", START_NS // 1000 + start_ms * 1000)
    assert spans_to_calls(decode_protobuf_logs(as_protobuf(body)), load_hash_key()).calls == [call]


def test_the_store_knows_every_event_dialect_for_one():
    assert all(dialect.name.endswith(EVENT_SUFFIX) for dialect in (*EVENT_DIALECTS, GENERIC_EVENT))


def test_codex_has_only_an_observed_time_and_a_source_line_for_a_name():
    body = logs_of(
        "codex", time_ns=0, observedTimeUnixNano=str(START_NS), eventName="event a.rs:1", body=None
    )
    [call] = calls_of(body)
    assert (call.start_us, call.duration_us) == (START_NS // 1000, None)


def test_a_write_with_no_split_has_no_known_ttl():
    [call] = calls_of(logs_of("claude_code", {"cache_creation_5m_tokens": 0, "cache_creation_1h_tokens": 0}))
    assert counts(call) == (1000, 900, 80, None)


@pytest.mark.parametrize(
    ("scope", "name", "attributes"),
    [
        ("my.app", "api_request", CLAUDE_COUNTS),
        ("com.anthropic.claude_code.events", "subagent_completed", CLAUDE_COUNTS),
        ("codex_otel.log_only", "codex.sse_event", {"event.kind": "response.completed", "model": "gpt-5"}),
        ("gemini-cli", INFERENCE, CLAUDE | {INPUT: 1000, OUTPUT: 5}),
        ("test", INFERENCE, CLAUDE),
        ("test", INFERENCE, CHAT | {"gen_ai.operation.name": "invoke_agent"}),
        ("test", "gen_ai.evaluation.result", CHAT),
    ],
)
def test_other_log_records_are_no_calls(scope, name, attributes):
    batch = spans_to_calls(decode_json(logs_request(event(name, attributes), scope=scope)), load_hash_key())
    assert (batch.calls, batch.ignored) == ([], 1)


def test_misspelt_keys_are_refused():
    with pytest.raises(OtelCacheError, match="resourceLogs, not resource_logs"):
        calls_of(b'{"resource_logs": []}')


def test_nothing_personal_is_kept_and_stripping_it_changes_no_id():
    messages = [{"role": "user", "parts": [{"type": "text", "content": "a private question"}]}]
    extra = PERSONAL | {"gen_ai.input.messages": messages}
    for client in EVENTS:
        [call] = calls_of(logs_of(client, extra, body={"stringValue": "a private body"}))
        [bare] = calls_of(logs_of(client))
        assert "private" not in repr(call)
        assert call.fingerprint is not None
        assert (call.trace_id, call.span_id) == (bare.trace_id, bare.span_id)


def test_events_and_spans_of_one_call_are_one_row_with_what_only_the_event_says(tmp_path):
    claude = span(1, CLAUDE_COUNTS, name="claude_code.llm_request")
    # Codex's span starts after its event.
    codex = span(2, {INPUT: 2000, READ: 900, OUTPUT: 5}, start_ns=START_NS + 1_200_000_000)
    chat = span(3, CHAT | {INPUT: 3000, "gen_ai.response.id": "msg_1"}, start_ns=START_NS + 10**10)
    under_one_span = {"traceId": "a" * 32, "spanId": "b" * 16}
    bodies = [
        request(claude, scope="com.anthropic.claude_code.tracing"),
        request(codex, chat),
        logs_of("claude_code", **under_one_span),
        logs_of("codex", {"input_token_count": "2000"}, **under_one_span),
        logs_of("gen_ai", {INPUT: 3000}),
    ]
    open_store(tmp_path).write([call for body in bodies * 2 for call in calls_of(body)])
    assert [
        (row["input_tokens"], row["model"], row["cache_write_long_tokens"]) for row in stored(tmp_path)
    ] == [
        (1000, "claude-sonnet-4-6", 50),
        (2000, "gpt-5", None),
        (3000, "claude-sonnet-4-6", None),
    ]


@pytest.mark.parametrize(("named", "service"), [("codex_exec", "codex"), ("codex-team", "codex-team")])
def test_codex_has_the_service_of_its_files_whatever_its_front_end(named, service):
    counts = {INPUT: 2000, OUTPUT: 5, "codex.usage.total_tokens": 2005}
    for body in (logs_of("codex"), request(span(1, counts))):
        [call] = calls_of(body.replace(b'"support"', f'"{named}"'.encode()))
        assert (call.service, call.client) == (service, "codex")


def test_a_sessions_pauses_are_seen_behind_a_busy_one_and_the_long_ttl_is_priced(tmp_path):
    def turn(session, seconds, read, write):
        counts = {"input_tokens": 0, "cache_read_tokens": read, "cache_creation_tokens": write}
        ttls = {"cache_creation_5m_tokens": write, "cache_creation_1h_tokens": 0}
        labels = {"session.id": session, "query_source": "repl_main_thread"}
        return calls_of(logs_of("claude_code", counts | ttls | labels, time_ns=START_NS + seconds * 10**9))

    # The busy session keeps their head of 9,000 tokens warm, so the slow one always reads something.
    turns = [turn("busy", 0, 0, 20_000)] + [
        turn("busy", 200 * n, 19_900 + 100 * n, 100) for n in range(1, 30)
    ]
    turns += [turn("slow", 10 + 600 * n, 9000, 41_000 + 1000 * n) for n in range(10)]
    open_store(tmp_path).write([call for [call] in turns])
    with open_session(tmp_path) as session:
        [verdict] = verdicts(session)
    expired = sum(41_000 + 1000 * n for n in range(9))
    assert {it.cause: it.tokens for it in verdict.causes if it.cause != "first_seen"} == {"expired": expired}
    # A million tokens cost $3.75 to write for five minutes, $6 for an hour and $0.30 to read.
    saving_usd = (expired * (3.75 - 0.3) - (22_900 + 50_000) * (6 - 3.75)) / 1e6
    assert verdict.plan.saving_usd == pytest.approx(saving_usd, rel=0.01)


@pytest.mark.parametrize(
    ("labels", "step"),
    [
        ({"query_source": "repl_main_thread"}, "change_ttl"),
        ({"query_source": "repl_main_thread", "session.id": ""}, "(unclear)"),
        ({"query_source": "agent:builtin:Explore"}, "(unclear)"),
        ({}, "(unclear)"),
        ({"query_source": "compact"}, "keep"),
    ],
)
def test_events_that_cannot_show_a_sessions_pauses_give_no_all_clear(tmp_path, labels, step):
    # Eight sessions keep their head warm, and each pauses for 15 minutes before every third turn.
    calls = []
    for number, turn in product(range(8), range(30)):
        size, seconds = 20_000 + 1000 * turn, 110 * number + turn // 3 * 900 + turn % 3 * 10
        read = size if turn % 3 else 15_000
        fields = {"cache_read_tokens": read, "cache_creation_tokens": size + 1000 - read, "input_tokens": 0}
        fields |= {"cache_creation_5m_tokens": size + 1000 - read, "cache_creation_1h_tokens": 0}
        fields |= {"session.id": f"session {number}", "query_source": ""} | labels
        calls += calls_of(logs_of("claude_code", fields, time_ns=START_NS + seconds * 10**9))
    open_store(tmp_path).write(calls)
    with open_session(tmp_path) as session:
        [verdict] = verdicts(session)
    assert summarize(verdict).first_step == step
    assert any("whether a longer TTL would pay" in it for it in verdict.notes) == (step == "(unclear)")


def test_a_file_may_hold_both_signals_in_protobuf(tmp_path):
    observed = logs_of("codex", time_ns=0, observedTimeUnixNano=str(START_NS))
    bodies = map(as_protobuf, (logs_of("claude_code"), request(span(1)), observed))
    (path := tmp_path / "both.otlp").write_bytes(b"".join(len(body).to_bytes(4) + body for body in bodies))
    calls = items_of(otlp_file, Source(str(path)))
    assert [call.source for call in calls] == ["claude_code_event", "gen_ai", "codex_event"]


def test_the_receiver_stores_events_from_every_protocol(tmp_path):
    with (
        receiver(tmp_path, "--grpc-port", 0) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        zipped = JSON | {"content-encoding": "gzip"}
        assert client.post("/v1/logs", content=gzip.compress(logs_of("codex")), headers=zipped).json() == {}
        assert client.post(
            "/v1/logs", content=as_protobuf(logs_of("claude_code")), headers=PROTOBUF
        ).is_success
        assert client.post("/v1/logs", content=b"\n\x05", headers=PROTOBUF).status_code == 400
        impossible = as_protobuf(logs_of("gemini_cli", {"input_token_count": -1}))
        reply = client.post("/v1/logs", content=impossible, headers=PROTOBUF)
        assert ExportLogsServiceResponse.FromString(reply.content).partial_success.rejected_log_records == 1

        provider = LoggerProvider(Resource({"service.name": "sdk"}), shutdown_on_exit=False)
        exporter = OTLPLogExporter(server.grpc, insecure=True, compression=grpc.Compression.Gzip)
        provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
        provider.get_logger("test").emit(event_name=INFERENCE, attributes=CHAT | {INPUT: 3000})
        provider.shutdown()
    assert {row["source"] for row in stored(tmp_path)} == {"codex_event", "claude_code_event", "gen_ai_event"}


@pytest.mark.parametrize("file", ["beside-your-backend.yaml", "file-export.yaml"])
def test_the_collector_keeps_what_a_call_needs_and_nothing_personal(file):
    config = (Path(__file__).parents[2] / "collector-config" / file).read_text()
    kept = set(json.loads(re.search(r"keep_keys\(log.attributes, (\[.*?\])", config, re.DOTALL)[1]))
    for _, name, attributes in EVENTS.values():
        assert name in config
        assert kept >= {"event.name", *attributes}
    assert kept >= {name for dialect in EVENT_DIALECTS for names in dialect.names.values() for name in names}
    # Without one of these, an event would have another price behind a Collector than when sent directly.
    priced = re.compile(r"(gen_ai|anthropic)\.usage\..*tokens|(gen_ai|anthropic|openai)\..*tier|.*cache_hit")
    assert kept >= {name for names in NAMES.values() for name in names if priced.fullmatch(name)}
    assert kept.isdisjoint({*PERSONAL, *NAMES["messages"], *NAMES["system"], *NAMES["tools"]})
