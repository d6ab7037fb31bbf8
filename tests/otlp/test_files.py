"""The formats of the Collector's file exporter, built here from its documentation."""

import gzip
import json

import pytest

from otel_cache.call import Call
from otel_cache.importers import otlp_file
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.source import Source
from otel_cache.wire.compression import zstd_module
from tests.support.importing import items_of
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


def saved(tmp_path, content):
    (tmp_path / "spans").write_bytes(content)
    return Source(str(tmp_path / "spans"))


def read(tmp_path, content):
    source = saved(tmp_path, content)
    found = items_of(otlp_file, source)
    return [it.input_tokens if isinstance(it, Call) else f"{it.line}: {it.cause}" for it in found]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_calls(name, tmp_path):
    assert read(tmp_path, FORMATS[name]) == [1001, 1002, 1003]
    assert guess_kind(saved(tmp_path, FORMATS[name])) == "otlp-file"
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
def test_other_files_are_not_claimed(head, tmp_path):
    assert not otlp_file.claims(saved(tmp_path, head))


@pytest.mark.parametrize(
    ("content", "before", "problem", "after"),
    [
        (LINES.replace(REQUESTS[1], REQUESTS[1][:50]), [1001], "2: not an OTLP", [1003]),
        (
            LINES.replace(b'"1002"', b'"-2"'),
            [1001],
            "2: skipped unusable spans: a token count",
            [1003],
        ),
        (framed([BINARY[0], b"\n\xff", BINARY[2]]), [1001], "None: request 2: not an OTLP", [1003]),
        (framed([zstd(BINARY[0])[:-9], BINARY[2]]), [], "None: request 1: ", [1003]),
        (framed(BINARY)[:-5], [1001, 1002], "None: cannot read further: request 3 is cut short", []),
        (framed(BINARY[:1]) + b"\xff" * 8, [1001], "None: cannot read further: request 2 is damaged", []),
        (gzip.compress(LINES)[:-4], [1001, 1002, 1003], "None: cannot read further", []),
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
