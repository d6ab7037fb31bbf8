"""Writing to ClickHouse, importing from it, and what happens when it is away."""

import json
import time
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

from otel_cache.attributes import to_attributes
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.importers.driver import import_source
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.protocol import Options
from otel_cache.importers.source import Source
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json
from otel_cache.spans.record import SpanRecord
from otel_cache.store import open_store
from otel_cache.store.clickhouse import engine
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.clickhouse.tables import RETENTION, spans_table
from tests.support import clickhouse_server, otlp
from tests.support.stored import DAY, NOON, SECOND, fetch, fingerprint, span, stored, without_empty_lists

# The columns of the Collector's table that matter here, with its types.
TRACES = {
    "Timestamp": "DateTime64(9)",
    **dict.fromkeys(["TraceId", "SpanId", "ParentSpanId", "TraceState", "ScopeName"], "String"),
    **dict.fromkeys(["SpanName", "ServiceName", "StatusCode"], "LowCardinality(String)"),
    **dict.fromkeys(["ResourceAttributes", "SpanAttributes"], "Map(LowCardinality(String), String)"),
    "Duration": "UInt64",
}


def run_on(db, statement):
    with closing(Server(db)) as server:
        return server.rows(statement.format(spans=spans_table(server), database=server.database))


def test_resends_count_once_and_copies_meet_across_slices(new_database, monkeypatch):
    monkeypatch.setattr(engine, "SLICE_ROWS", 1)
    db, midnight = new_database(), DAY / SECOND / 2
    calls = [
        span("a", midnight - 1, response_id="r"),
        span("b", midnight, response_id="r", source="x", distance=40),
    ]
    for _ in range(2):
        open_store(db).write([*calls, span("c", 5 * midnight), span("1969", start_us=-1)])
    assert stored(db) == ["1969", "a", "c"]
    assert open_store(db).prune(NOON + DAY) == 2
    assert run_on(db, "SELECT DISTINCT span_id FROM {spans}") == [("c",)]


def test_a_session_keeps_its_snapshot(new_database):
    db = new_database()
    open_store(db).write([span("a")])
    with closing(open_store(db).open_engine()) as session:
        open_store(db).write([span("a"), span("b")])
        run_on(db, "OPTIMIZE TABLE {spans} FINAL")
        assert session.fetch("SELECT span_id FROM stored_calls") == [{"span_id": "a"}]
        for statement in ("DROP VIEW stored_calls", "SELECT 1; SELECT 2"):
            with pytest.raises(OtelCacheError, match="only a single SELECT"):
                session.fetch(statement)


def test_retention_deletes_old_calls(new_database, monkeypatch):
    db, now_us = new_database(), time.time_ns() // 1000
    monkeypatch.setenv(RETENTION, "30")
    open_store(db).write([span(days, start_us=now_us - days * DAY) for days in (0, 29, 32)])
    run_on(db, "OPTIMIZE TABLE {spans} FINAL")
    assert stored(db) == ["0", "29"]


def test_a_missing_or_newer_store_is_explained(new_database):
    db = new_database()
    with pytest.raises(OtelCacheError, match="no store at"):
        open_store(db).open_engine()
    assert run_on(db, "SELECT name FROM system.databases WHERE name = '{database}'") == []
    open_store(db).write([span("a")])
    run_on(db, "ALTER TABLE {spans} MODIFY COMMENT 'otel-cache format 2'")
    for use in (lambda: open_store(db).open_engine(), lambda: open_store(db).write([span("b")])):
        with pytest.raises(OtelCacheError, match="has format 2"):
            use()


def test_credentials_never_appear(new_database, monkeypatch):
    db = new_database()
    monkeypatch.setenv("CLICKHOUSE_USER", "MARKER-user")
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "MARKER-password")
    for address in (db, db.replace("//", "//me:MARKER@"), f"{db}?password=MARKER"):
        with pytest.raises(OtelCacheError, match="CLICKHOUSE_PASSWORD") as caught:
            open_store(address).open_engine()
        assert "MARKER" not in str(caught.value)


def test_the_receiver_acknowledges_only_what_the_server_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("CLICKHOUSE_USER", clickhouse_server.USER)
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", clickhouse_server.PASSWORD)

    def send(number):
        body = otlp.request(otlp.span(number))
        return httpx.post(
            f"{receiver.url}/v1/traces", content=body, headers=otlp.JSON, timeout=60
        ).status_code

    with clickhouse_server.running(tmp_path) as (db, process), otlp.receiver(db) as receiver:
        assert send(1) == 200
        process.kill()
        process.wait()
        assert [send(2), send(3)] == [503, 503]
        with clickhouse_server.running(tmp_path, urlsplit(db).port):
            assert send(2) == 200
            assert stored(db) == [f"{number:016x}" for number in (1, 2)]


def as_exported(record):
    """As the Collector's exporter writes a span: every attribute value becomes text."""

    def texts(attributes):
        return {name: it if isinstance(it, str) else json.dumps(it) for name, it in attributes.items()}

    return [
        f"{record.start_ns // 10**9}.{record.start_ns % 10**9:09d}",
        *(
            record.trace_id,
            record.span_id,
            record.parent_span_id,
            record.trace_state,
            record.scope,
            record.name,
        ),
        record.resource.get("service.name", ""),
        "Error" if record.failed else "Unset",
        texts(record.resource),
        texts(record.attributes),
        record.end_ns - record.start_ns,
    ]


def own_span(number, start_ns):
    call = span(
        number, api="openai.chat", streamed=True, sample_rate=0.5, fingerprint=fingerprint(), start_us=0
    )
    ids = (f"{number:032x}", f"{number:016x}", "")
    return SpanRecord(*ids, "chat", "otel_cache", start_ns, start_ns + 10**9, to_attributes(call), {})


@pytest.mark.parametrize("target", ["local", "clickhouse"])
def test_the_collectors_table_gives_the_same_calls_as_otlp_and_is_read_once(new_database, tmp_path, target):
    source, key = new_database(), load_hash_key()
    db = tmp_path / "imported" if target == "local" else new_database()
    names = [path.name.removesuffix(".jsonl.gz") for path in otlp.CAPTURES.glob("*.gz")]
    records = [record for name in names for line in otlp.capture_lines(name) for record in decode_json(line)]
    records.append(own_span(1, otlp.START_NS - 10**14))
    late = own_span(2, otlp.START_NS - 10**14 + 1)
    # The table does not keep this count.
    for record in records:
        record.dropped_attributes = 0
    with pytest.raises(OtelCacheError, match="no table of spans"):
        import_source(Source(source), guess_kind(Source(source)), Options(db=db, key=key))
    with closing(Server(source)) as server:
        table, columns = f"{server.database}.otel_traces", ", ".join(map(" ".join, TRACES.items()))
        server.command(f"CREATE DATABASE {server.database}")
        server.command(
            f"CREATE TABLE {table} ({columns}) ENGINE = MergeTree ORDER BY (ServiceName, Timestamp)"
        )
        read = []
        for arrived in (records, [], [late]):
            lines = "".join(json.dumps(as_exported(record)) + "\n" for record in arrived)
            if lines:
                server.insert(table, list(TRACES), lines.encode(), "JSONCompactEachRow")
            read.append(
                import_source(Source(source), guess_kind(Source(source)), Options(db=db, key=key)).calls
            )
    assert read[0] > 50
    assert read[1:] == [0, 2]
    open_store(tmp_path / "direct").write(spans_to_calls([*records, late], key).calls)
    everything = "SELECT * FROM stored_calls ORDER BY call_key"
    direct = fetch(tmp_path / "direct", everything)
    assert fetch(db, everything) == (direct if target == "local" else without_empty_lists(direct))
