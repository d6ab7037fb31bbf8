"""A long source is read in parts on all cores, and shows how far it has come."""

import gzip
import json
import re
import sys

import duckdb
import pytest

from otel_cache.hash_key import load_hash_key
from otel_cache.importers import folders, lines
from otel_cache.importers.driver import import_source
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.protocol import Options
from otel_cache.importers.source import Source
from tests.support import otlp
from tests.support.terminal import shown_on_terminal

CALLS = 40
START_S = 1_800_000_000


def exchange(number):
    return {
        "time": START_S + number,
        "url": "https://api.openai.com/v1/chat/completions",
        "request": {"model": "gpt-5", "messages": [{"role": "user", "content": "word " * 2000}]},
        "response": {"usage": {"prompt_tokens": number, "completion_tokens": 1}},
    }


def spend_log(number):
    return {
        "request_id": f"r{number}",
        "call_type": "acompletion",
        "startTime": START_S + number,
        "model": "gpt-5",
        "response_cost": 0,
        "prompt_tokens": number,
        "completion_tokens": 1,
    }


def spans(number):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": number}
    return json.loads(otlp.request(otlp.span(number, attributes)))


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def as_frames(records):
    return b"".join(len(text).to_bytes(4) + text for text in as_lines(records).splitlines())


def as_csv(records):
    return "\n".join(",".join(map(str, row)) for row in [records[0], *map(dict.values, records)]).encode()


def as_array(records):
    return json.dumps(records, indent=1).encode()


def written(store, make, form):
    records = [make(number) for number in range(1, CALLS + 1)]
    if form == "parquet":
        path = store.folder / "input.parquet"
        duckdb.read_json(str(store.file(as_lines(records), "rows.jsonl"))).write_parquet(str(path))
        return path
    if form == "folder":
        (store.folder / "logs").mkdir()
        for number, record in enumerate(records):
            store.file(as_lines([record]), f"logs/{number}")
        return store.folder / "logs"
    return store.file(form(records))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(lines, "PART_LINES", 7)
    monkeypatch.setattr(folders, "_PART_FILES", 3)


@pytest.mark.parametrize(
    ("make", "form"),
    [
        (exchange, lambda records: gzip.compress(as_lines(records))),
        (spend_log, as_array),
        (spend_log, as_csv),
        (spend_log, "parquet"),
        (spans, as_lines),
        (spans, as_frames),
    ],
)
def test_parts_hold_each_call_once(store, small_parts, make, form):
    summary = store.load(written(store, make, form))
    assert (summary.calls, summary.bad) == (CALLS, 0)
    assert len(list((store.db / "inbox").iterdir())) > 1
    assert store.select("input_tokens") == [(number,) for number in range(1, CALLS + 1)]


def test_a_bad_record_of_a_later_part_keeps_its_number(store, small_parts):
    records = [spend_log(number) for number in range(1, CALLS + 1)]
    records[29]["startTime"] = "soon"
    assert [problem.cause[:10] for problem in store.load(as_array(records)).problems] == ["record 30:"]
    assert [problem.line for problem in store.load(as_csv(records)).problems] == [31]


@pytest.mark.parametrize(
    ("make", "form"),
    [(exchange, as_lines), (exchange, "folder"), (spend_log, as_array), (spend_log, "parquet")],
)
def test_the_share_that_is_read_rises_to_the_whole(store, small_parts, make, form):
    source, shares = Source(str(written(store, make, form))), []
    options = Options(db=store.db, key=load_hash_key())
    import_source(source, guess_kind(source), options, lambda: shares.append(source.share_read))
    assert shares == sorted(shares)
    assert shares[0] < 0.25
    assert any(0.25 < share < 0.75 for share in shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("form", [as_lines, "folder"])
def test_progress_shows_on_a_terminal_and_not_in_a_pipe(store, cli, form):
    arguments = ["import", written(store, exchange, form), "--db", store.db]
    assert re.fullmatch(r"Next: [^\n\r\x1b]*\n", cli(*arguments).stderr)
    shown = shown_on_terminal([sys.executable, "-m", "otel_cache", *arguments])
    assert re.search(rf"{arguments[1].name} .*\d%", shown)


def test_identical_entries_of_an_archive_stay_apart_across_parts(store, small_parts):
    def entry(number):
        logged = exchange(number)
        return {
            "startedDateTime": logged["time"],
            "request": {
                "method": "POST",
                "url": logged["url"],
                "postData": {"text": json.dumps(logged["request"])},
            },
            "response": {"status": 200, "content": {"text": json.dumps(logged["response"])}},
        }

    numbers = [*range(1, CALLS + 1), 1]
    for _ in range(2):
        store.load(json.dumps({"log": {"entries": list(map(entry, numbers))}}))
        assert store.select("input_tokens") == [(number,) for number in sorted(numbers)]
