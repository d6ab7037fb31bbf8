"""Real instrumentations' spans give the calls that the mock provider served."""

import csv
import gzip

import httpx
import pytest
from msgspec.json import encode
from msgspec.structs import replace

from otel_cache.hash_key import load_hash_key
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json, decode_protobuf
from otel_cache.store import open_store
from tests.support.otlp import CAPTURES, JSON, PROTOBUF, as_protobuf, capture_lines, receiver, stored

TRUE_CALLS = list(csv.DictReader((CAPTURES / "calls.csv").read_text().splitlines()))
NAMES = sorted({call["capture"] for call in TRUE_CALLS})
COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
WITHOUT_CONTENT = {
    *("anthropic-builtin", "anthropic-builtin-tool-runner", "litellm-v2", "otel-genai", "stacked-otel-genai")
}


def calls_of(spans):
    return spans_to_calls(spans, load_hash_key()).calls


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    """Everything is sent backwards as JSON, then forwards as gzipped protobuf."""
    db = tmp_path_factory.mktemp("received")
    lines = [line for name in NAMES for line in capture_lines(name)]
    with receiver(db) as server, httpx.Client(base_url=server.url) as client:
        for line in reversed(lines):
            assert client.post("/v1/traces", content=line, headers=JSON).json() == {}
        for line in lines:
            headers = PROTOBUF | {"content-encoding": "gzip"}
            reply = client.post("/v1/traces", content=gzip.compress(as_protobuf(line)), headers=headers)
            assert (reply.status_code, reply.content) == (200, b"")
    return stored(db)


@pytest.fixture(scope="module")
def compacted_midway(tmp_path_factory):
    """The copies of a call fall on either side of a compaction."""
    db = tmp_path_factory.mktemp("compacted")
    calls = [call for name in NAMES for line in capture_lines(name) for call in calls_of(decode_json(line))]
    for part in (calls[1::2], calls[::2], calls):
        open_store(db).write(part)
        open_store(db).compact(force=True)
    return stored(db)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("road", ["received", "compacted_midway"])
def test_each_true_call_is_one_row(name, road, request):
    rows = [row for row in request.getfixturevalue(road) if row["service"] == name]
    truth = [call for call in TRUE_CALLS if call["capture"] == name]
    assert len(rows) == len(truth)
    for row, call in zip(rows, truth, strict=True):
        assert (row["provider"], row["model"]) == (call["provider"], call["model"])
        assert [row[count] for count in COUNTS] == [
            int(call[count]) if call[count] else None for count in COUNTS
        ]
        if call["provider"] == "anthropic":
            long = call["cache_write_long_tokens"]
            assert row["cache_write_long_tokens"] == (int(long) if long else None)
        if call["provider"] == "openai" or name not in ("litellm", "litellm-v2", "openinference-long"):
            assert row["response_id"] == call["response_id"]
        assert row["approximate"] is (None if name in WITHOUT_CONTENT else True)
        assert not row["contradictory"]


@pytest.mark.parametrize("name", NAMES)
def test_json_protobuf_and_a_table_of_strings_agree(name):
    for line in capture_lines(name):
        spans = list(decode_json(line))
        assert list(decode_protobuf(as_protobuf(line))) == spans
        as_strings = [replace(span, attributes=_strings(span.attributes)) for span in spans]
        assert calls_of(as_strings) == calls_of(spans)


def _strings(attributes):
    return {
        key: value if isinstance(value, str) else encode(value).decode() for key, value in attributes.items()
    }


def test_no_content_is_stored(received):
    assert not [word for word in ("Be brief", "call-1", "ok ok", "pong", "pck-1") if word in repr(received)]
