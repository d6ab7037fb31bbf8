"""Generated logs, stores, tables and OTLP requests. Each is seeded, and built once."""

import csv
import gzip
import json
import shutil
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from benchmarks import agent_sessions, large_store
from benchmarks.faults import FAULTS
from benchmarks.measure import kept
from otel_cache.attributes import SCOPE, to_attributes
from otel_cache.capture.conventions import request_attributes, response_attributes
from otel_cache.hash_key import HashKey
from otel_cache.importers.exchange_log import read_exchange
from otel_cache.store import open_store
from tests.support import otlp
from tests.support.cache_model import Provider
from tests.support.workloads import Workload, clock, exchanges

BATCH_SPANS = 512
_VALUE_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}


def _workloads(calls):
    """Four faults and a healthy agent, a fifth of the calls each. A line averages about 9 KB."""
    each = Workload("", model="claude-sonnet-4-6", system_tokens=1050, markers={"system": "5m"})
    each = replace(each, conversations=calls // 5, question_tokens=40, reply_tokens=40)
    yield replace(each, service="clock", volatile=clock)
    yield replace(each, service="tools", system_tokens=400, tools=4, shuffled_tools=True)
    yield replace(each, service="gaps", gap_s=(1100, 1300))
    yield replace(each, service="fan-out", fan_out=20, gap_s=(400, 900))
    agent = replace(each, service="agent", markers={"system": "5m", "last": "5m"})
    yield replace(agent, conversations=calls // 25, turns=5)


def _for_cacheeconomics(exchange):
    def moment(seconds):
        return datetime.fromtimestamp(seconds, UTC).isoformat()

    send = exchange.send
    return {
        "request_id": exchange.response_id,
        "sent_at": moment(send.start_s),
        "first_token_at": moment(send.start_s + send.ttft_s),
        "agent": send.service,
        "session": send.conversation,
        "target_id": "anthropic/direct",
        "request": send.body,
        "response": exchange.record["response"],
    }


@kept
def logs(directory, calls):
    """The same exchanges in our format, also compressed, and in the peer's."""
    sends = [send for workload in _workloads(calls) for send in workload.sends()]
    with open(directory / "ours.jsonl", "w") as ours, open(directory / "peer.jsonl", "w") as peer:
        for exchange in exchanges(sends, Provider()):
            print(json.dumps(exchange.record), file=ours)
            print(json.dumps(_for_cacheeconomics(exchange)), file=peer)
    with (
        open(directory / "ours.jsonl", "rb") as plain,
        gzip.open(directory / "ours.jsonl.gz", "wb", 1) as packed,
    ):
        shutil.copyfileobj(plain, packed)


@kept
def store(directory, calls, fleets=1, one_prompt=False):
    large_store.build(directory, calls, fleets=fleets, one_prompt=one_prompt)
    open_store(directory).compact(force=True)


@kept
def scattered_store(directory, segments):
    large_store.fill(directory, segments * 10, segment_calls=10)


@kept
def claude_projects(directory, calls):
    agent_sessions.write(directory, "claude-code", calls)


@contextmanager
def session_files(kind, calls, turns=agent_sessions.TURNS):
    """Not kept, as it is large and quick to write."""
    with TemporaryDirectory() as directory:
        agent_sessions.write(Path(directory), kind, calls, turns)
        yield directory


@contextmanager
def file_of_tool(write, calls):
    """The calls of `logs` as another tool saves them. Not kept, as it is large and quick to write."""
    with open(logs(calls) / "ours.jsonl", "rb") as log, NamedTemporaryFile("w", newline="") as file:
        write(map(msgspec.json.decode, log), file)
        file.flush()
        yield file.name


@kept
def log_events(directory, calls):
    """A request for each session of `session_files`, laid out as in `otlp_requests`."""
    with open(directory / "spans.jsonl", "wb") as lines:
        for number, body in enumerate(map(agent_sessions.log_events, agent_sessions.sessions(calls))):
            (directory / f"{number}.pb").write_bytes(otlp.as_protobuf(body))
            lines.write(body + b"\n")


@kept
def store_with_fault(directory, name, size):
    fault, key = FAULTS[name], HashKey.from_text("benchmark")
    calls = []
    for number, exchange in enumerate(exchanges(fault.workload(size).sends(), Provider())):
        own_key = HashKey.from_text(f"container {number}") if fault.has_key_for_each_call else key
        calls.append(read_exchange(exchange.record, own_key))
    open_store(directory).write(calls)
    open_store(directory).compact(force=True)


@kept
def usage_table(directory, rows):
    counts = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    with open(directory / "usage.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("time", "service", "model", *counts))
        for call in large_store.copied_calls(range(rows)):
            table.writerow((call.start_us, call.service, call.model, *(getattr(call, n) for n in counts)))


def _attributes(call):
    return request_attributes(call) | response_attributes(call, None, with_usage=True) | to_attributes(call)


def _as_protobuf(calls):
    request = TracesData()
    by_resource = request.resource_spans.add()
    by_resource.resource.attributes.add(key="service.name", value={"string_value": "support"})
    by_resource.scope_spans.add(scope={"name": SCOPE}).spans.extend(
        Span(
            trace_id=bytes.fromhex(call.trace_id),
            span_id=bytes.fromhex(call.span_id),
            name="chat",
            start_time_unix_nano=call.start_us * 1000,
            end_time_unix_nano=(call.start_us + call.duration_us) * 1000,
            attributes=[
                {"key": k, "value": {_VALUE_FIELDS[type(v)]: v}} for k, v in _attributes(call).items()
            ],
        )
        for call in calls
    )
    return request.SerializeToString()


def _as_json(calls):
    spans = (otlp.span(int(call.span_id, 16), _attributes(call)) for call in calls)
    return otlp.request(*spans, scope=SCOPE)


@kept
def otlp_requests(directory, batches):
    """Our own spans: a protobuf file for each request, and all the requests as lines of JSON."""
    with open(directory / "spans.jsonl", "wb") as lines:
        for number in range(batches):
            calls = list(large_store.copied_calls(range(number * BATCH_SPANS, (number + 1) * BATCH_SPANS)))
            (directory / f"{number}.pb").write_bytes(_as_protobuf(calls))
            lines.write(_as_json(calls) + b"\n")
