"""The formats of the Collector's file exporter, built here from its documentation."""

import gzip
import json

import pytest

from otel_cache.call import Call
from otel_cache.hash_key import load_hash_key
from otel_cache.importers.files import Kind, detect
from otel_cache.importers.otlp_file import looks_like_otlp, read_otlp_file
from otel_cache.wire.compression import zstd_module
from tests.support.otlp import CHAT, INPUT, as_protobuf, request, span, stored

zstd = zstd_module().compress
REQUESTS = [request(span(number, CHAT | {INPUT: 1000 + number})) for number in (1, 2, 3)]
BINARY = [as_protobuf(body) for body in REQUESTS]
LINES = b"\n".join(REQUESTS) + b"\n"


def framed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


FORMATS = {
    "json": LINES,
    "json as saved on Windows": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "json, indented": "\n".join(json.dumps(json.loads(body), indent=2) for body in REQUESTS).encode(),
    "json among other signals": b'{"resourceMetrics":[{}]}\n' + LINES,
    "json, each zstd": framed(map(zstd, REQUESTS)),
    "json, native zstd": b"".join(zstd(body + b"\n") for body in REQUESTS),
    "proto": framed(BINARY),
    "proto, each zstd": framed(map(zstd, BINARY)),
    "proto, native zstd": zstd(framed(BINARY)),
    "proto, one request": b"".join(BINARY),
}


def read(tmp_path, content):
    (path := tmp_path / "spans").write_bytes(content)
    found = read_otlp_file(path, load_hash_key())
    return [it.input_tokens if isinstance(it, Call) else str(it).removeprefix(str(path)) for it in found]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_calls(name, tmp_path):
    assert read(tmp_path, FORMATS[name]) == [1001, 1002, 1003]
    assert detect(tmp_path / "spans") is Kind.otlp
    if "native" not in name:
        assert read(tmp_path, gzip.compress(FORMATS[name])) == [1001, 1002, 1003]


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"\n\n{}",
        b"time,model\n",
        b"PAR1",
        b'[\n  {"resourceSpans":[]}\n]',
        b'{"request":{"resourceSpans":1}}',
    ],
)
def test_other_files_are_not_claimed(head):
    assert not looks_like_otlp(head)


@pytest.mark.parametrize(
    ("content", "before", "problem", "after"),
    [
        (LINES.replace(REQUESTS[1], REQUESTS[1][:50]), [1001], ", line 2: not an OTLP", [1003]),
        (
            LINES.replace(b'"1002"', b'"-2"'),
            [1001],
            ", line 2: skipped unusable spans: a token count",
            [1003],
        ),
        (framed([BINARY[0], b"\n\xff", BINARY[2]]), [1001], ", request 2: not an OTLP", [1003]),
        (framed([zstd(BINARY[0])[:-9], BINARY[2]]), [], ", request 1: ", [1003]),
        (framed(BINARY)[:-5], [1001, 1002], ": cannot read further: request 3 is cut short", []),
        (framed(BINARY[:1]) + b"\xff" * 8, [1001], ": cannot read further: request 2 is damaged", []),
        (gzip.compress(LINES)[:-4], [1001, 1002, 1003], ": cannot read further", []),
    ],
    ids=["line", "span", "message", "zstd", "cut", "length", "gzip"],
)
def test_damage_is_named_and_the_rest_is_kept(content, before, problem, after, tmp_path):
    found = read(tmp_path, content)
    assert found.pop(len(before)).startswith(problem)
    assert found == before + after


def test_import_reads_them_and_stores_each_span_once(cli, tmp_path):
    for name in ("json", "proto, each zstd", "json, native zstd"):
        (tmp_path / name).write_bytes(FORMATS[name])
    (tmp_path / "unnamed").write_bytes(request(span(4), service="unknown_service:node"))
    cli("import", *tmp_path.iterdir(), "--service", "given", "--db", tmp_path / "store")
    assert sorted(row["service"] for row in stored(tmp_path / "store")) == ["given", *["support"] * 3]
