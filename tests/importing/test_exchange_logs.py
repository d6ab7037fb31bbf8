"""Exchange logs reach the store whole, once, and without their text."""

import gzip
import json

import pytest

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.importers import lines, source
from otel_cache.importers.exchange_log import read_exchange
from otel_cache.wire.compression import zstd_module

REQUEST = {
    "model": "claude-sonnet-5",
    "system": "SECRET",
    "messages": [{"role": "user", "content": "SECRET"}],
}
USAGE = {
    "input_tokens": 20,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 80,
    "output_tokens": 3,
}
RECORD = {
    "time": "2027-01-01T00:00:00Z",
    "url": "https://api.anthropic.com/v1/messages?key=SECRET",
    "request": REQUEST,
    "response": {"id": "placeholder", "content": [{"text": "SECRET"}], "usage": USAGE},
}
NEW_YEAR_US = 1_798_761_600_000_000


def line(without=None, **changes):
    return json.dumps({name: value for name, value in (RECORD | changes).items() if name != without}) + "\n"


def test_fields():
    labels = {"service": "support", "route": "/chat", "version": 7, "duration_ms": 1.5, "ttft_ms": 1}
    call = read_exchange(RECORD | labels, load_hash_key())
    assert (call.service, call.route, call.version, call.model) == (
        "support",
        "/chat",
        "7",
        "claude-sonnet-5",
    )
    assert (call.start_us, call.duration_us, call.ttft_us, call.sample_rate) == (NEW_YEAR_US, 1500, 1000, 1)
    assert call.fingerprint is not None
    assert "SECRET" not in repr(call)


@pytest.mark.parametrize(
    "changes",
    [
        {"time": 1_798_761_600},
        {"time": "1798761600.0"},
        {"time": 1_798_761_600_000},
        {"time": "2027-01-01t01:00:00.000000400+01:00"},
        {"request": json.dumps(REQUEST), "response": json.dumps(RECORD["response"])},
        {"request": REQUEST | {"stream": True}, "content_type": "text/event-stream"},
        {"response": "data: " + json.dumps({"type": "message_start", "message": {"usage": USAGE}})},
        {"request": '{"model": "claude-sonnet-5", "mess'},
        {"status": "200", "method": "post", "service": None, "extra": float("nan")},
    ],
)
def test_spellings(store, changes):
    assert store.load(line(**changes)).problems == []
    assert store.select("start_us, input_tokens, cache_read_tokens") == [(NEW_YEAR_US, 1000, 900)]


def test_importing_again_changes_nothing_but_look_alikes_stay_apart(store):
    log = line() * 2 + line(time=NEW_YEAR_US // 10**6 + 1)
    store.load(log)
    store.load(gzip.compress(log.encode()), "renamed")
    store.load(zstd_module().compress(log.encode()))
    store.load("\ufeff" + log.replace("\n", "\r\n\r\n").rstrip())
    assert store.select("count(*)") == [(3,)]
    store.load(log + line())
    assert store.select("count(*)") == [(4,)]


def test_an_array_gives_the_calls_of_its_lines(store):
    summary = store.load(json.dumps([RECORD, "SECRET", RECORD]))
    assert (summary.calls, [problem.cause[:9] for problem in summary.problems]) == (2, ["record 2:"])
    store.load(line() * 2)
    store.load(json.dumps([RECORD | {"time": 5}], indent=2))
    assert store.select("count(*), sum(input_tokens), count(DISTINCT head_hash)") == [(3, 3000, 1)]
    assert "SECRET" not in repr((summary, store.select("*")))


def test_service_option_names_only_rows_without_one(store):
    store.load(line(service="own") + line(), service="given")
    assert store.select("service") == [("given",), ("own",)]


def test_bad_lines_are_reported_and_good_ones_kept(store, cli):
    bad = ["SECRET\n", line()[:90] + "\n", "[]\n", line("time"), line(time="soon"), line("response")]
    bad += [line(duration_ms=-1), line(response_base64="!"), '{"request":' + "[" * 100_000 + "\n"]
    other = line(url="https://api.openai.com/v1/embeddings") + line(status=429)
    path = store.file("".join(bad) + "\n" + line() + other, "log.jsonl")
    done = cli("import", "missing.jsonl", path, "--db", store.db, expect=1)
    causes = [
        "not valid JSON",
        "JSON",
        "object",
        "`time`",
        "'soon'",
        "`response`",
        "duration",
        "base64",
        "nested",
    ]
    messages = done.stderr.splitlines()
    assert "Cannot read missing.jsonl" in messages[0]
    for number, cause in enumerate(causes, 1):
        assert messages[number].startswith(f"{path}:{number}: ")
        assert cause in messages[number]
    assert "1 call, 1 rejected request, 1 skipped as not inference, 9 bad lines" in done.stdout
    assert "SECRET" not in done.stdout + done.stderr
    assert store.select("outcome") == [("complete",), ("rejected",)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parts_on_several_cores_give_the_same_calls_and_line_numbers(store, monkeypatch, pack):
    log = ("".join(line(time=number // 3) for number in range(40)) + "oops\n" + line(time=0)).encode()
    store.load(log)
    monkeypatch.setattr(lines, "PART_LINES", 7)
    summary = store.load(pack(log))
    assert (summary.calls, [problem.line for problem in summary.problems]) == (41, [41])
    assert store.select("count(*)") == [(41,)]


def test_a_line_beyond_the_limit_costs_only_itself(store, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 1000)
    summary = store.load(line() + line(padding="x" * 5000) + line(time=5))
    assert [problem.line for problem in summary.problems] == [2]
    assert store.select("start_us") == [(5_000_000,), (NEW_YEAR_US,)]


def test_a_log_is_known_by_a_first_line_of_several_megabytes(store):
    assert store.load(line(padding="x" * 3_000_000)).calls == 1


def test_a_cut_gzip_file_keeps_what_came_before(store):
    whole = gzip.compress(line().encode() * 200)
    summary = store.load(whole + whole[:40])
    assert summary.calls == 200
    assert "the compressed data is cut short" in summary.problems[0].cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (line().encode("utf-16"), "UTF-16"),
        (json.dumps([USAGE]), "one object a line"),
        (json.dumps({"item": [RECORD]}, indent=2), "one object a line"),
        (line().replace("\n", "\r") * 2, "carriage return"),
        ('{"resourceSpans":[]}\r' * 2, "carriage return"),
        (b"PK\x03\x04", "workbook"),
        ("name,age\nx,3\n", "no column of input tokens"),
        ('{"name": "x"}\n', "found: name"),
    ],
    ids=range(8),
)
def test_other_files_are_refused_with_the_cause(store, content, cause):
    with pytest.raises(OtelCacheError, match=cause):
        store.load(content)
    assert not store.db.exists()


def test_an_otlp_file_is_told_apart(store):
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "7"}},
    ]
    span = {
        "traceId": "1" * 32,
        "spanId": "2" * 16,
        "startTimeUnixNano": "1798761600000000000",
        "attributes": attributes,
    }
    request = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    summary = store.load(gzip.compress(f"{request}\noops\n".encode()), service="given")
    assert [problem.line for problem in summary.problems] == [2]
    assert store.select("service, input_tokens") == [("given", 7)]


def test_recorded_traffic_gives_its_totals(store, shared_data):
    records, expected = [], {}
    for path in (shared_data / "exchanges").glob("*/*.json"):
        for exchange in json.loads(path.read_text())["exchanges"]:
            record = {name: exchange[name] for name in ("method", "url", "status")}
            record |= {"time": len(records), "route": str(len(records)), "request": exchange["request_body"]}
            record |= {
                "response": exchange.get("response_body"),
                "response_base64": exchange.get("response_body_base64"),
            }
            records.append(json.dumps(record))
            if counts := exchange["expected"]:
                fields = ("model", "input_total", "cache_read", "cache_write", "output")
                expected[record["route"]] = tuple(counts[field] for field in fields)
            elif "background-mode" in path.name and exchange["method"] == "POST":
                # Its usage comes with the last poll.
                expected[record["route"]] = ("gpt-4o-2024-08-06", 15, 0, 0, 9)
    assert store.load("\n".join(records)).problems == []
    rows = store.select(
        "route, model, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens",
        "WHERE operation = 'inference' AND input_tokens IS NOT NULL",
    )
    assert {row[0]: row[1:] for row in rows} == expected
