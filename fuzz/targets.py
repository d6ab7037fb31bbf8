"""What each parser must do with any bytes: give calls that can be stored, or the error that it documents."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import partial

import msgspec

from fuzz import proxy, seeds, tool_seeds
from otel_cache.attributes import from_attributes, to_attributes
from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.fingerprint.text import from_text, to_text
from otel_cache.hash_key import HashKey
from otel_cache.importers.driver import import_source
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.protocol import Options
from otel_cache.importers.source import Source
from otel_cache.prompt.memo import shared_memo
from otel_cache.prompt.request import read_request
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json, decode_protobuf, decode_protobuf_logs
from otel_cache.store import spool
from otel_cache.store.batch import to_segments
from otel_cache.wire.endpoints import recognize
from tests.support.responses import read

_KEY = HashKey.from_text("fuzz")


def _url(data):
    return seeds.URLS[data[0] % len(seeds.URLS) if data else 0]


def _check_travels(call):
    assert not from_attributes(to_attributes(call)).truncated
    assert msgspec.json.decode(spool.encode(spool.Record(call)), type=spool.Record).call == call


def _store(calls):
    assert sum(rows for _, rows in to_segments(calls)) == len(calls)


def _requested(data):
    call = recognize("POST", _url(data))
    return call if read_request(call, data[1:], shared_memo(_KEY)) else None


def request(data, scratch):
    call = _requested(data)
    # The second reading resumes from remembered digests.
    assert _requested(data) == call
    if call:
        _check_travels(call)
    if call and call.fingerprint:
        assert call.fingerprint.point_bytes == sorted(set(call.fingerprint.point_bytes))


def response(data, scratch):
    body, size = data[1:], len(data) % 61 + 1
    call = read(_url(data), body)
    split = read(_url(data), *(body[at : at + size] for at in range(0, len(body), size)))
    assert split == call or _has_trailing_bytes(body)
    _check_travels(call)


def _has_trailing_bytes(body):
    """A reader is done at the chunk that completes a JSON object, so it cannot know what follows."""
    try:
        json.loads(body.decode("latin-1"))
    except ValueError as error:
        return "Extra data" in str(error)
    return False


def file(data, scratch, kind=None):
    """The whole of `import`, from telling the file's kind to writing the segment.

    A file that is told for none, or for another, is still read as `kind`, as under `--kind`.
    """
    (scratch / "input").write_bytes(data)
    source, told = Source(str(scratch / "input")), None
    with suppress(OtelCacheError):
        told = guess_kind(source)
    with suppress(OtelCacheError):
        import_source(source, kind or told, Options(db=scratch / "store", key=_KEY))
    for segment in scratch.glob("store/inbox/*"):
        segment.unlink()


def otlp(decode, data, scratch):
    with suppress(OtelCacheError):
        _store(spans_to_calls(decode(data), _KEY).calls)


def fingerprint(data, scratch):
    for text in (b64encode(data).decode(), data.decode("latin-1")):
        try:
            found = from_text(text)
        except ValueError:
            continue
        assert from_text(to_text(found)) == found
        _store([Call(fingerprint=found)])


def spool_file(data, scratch):
    """Whatever comes before it, the last record is read."""
    last = spool.Record(Call(span_id="last"))
    (scratch / "spool").write_bytes(data + spool.encode(last))
    records = list(spool.read(scratch / "spool", spool.Record))
    assert records[-1] == last
    _store([record.call for record in records])


def _calls():
    return [_requested(data) for data in seeds.requests()]


def _otlp_files():
    bodies = [*seeds.otlp_protobuf()[::8], *tool_seeds.log_events_protobuf()]
    framed = [len(body).to_bytes(4) + body for body in bodies]
    return [*framed, *(json.dumps(json.loads(body), indent=1).encode() for body in seeds.otlp_json()[::8])]


# Each with the function that makes its seeds.
TARGETS = {
    "request": (request, seeds.requests),
    "response": (response, seeds.responses),
    "exchange-log": (file, seeds.exchange_logs),
    "usage-table": (file, seeds.usage_tables),
    **{kind: (partial(file, kind=kind), make_seeds) for kind, make_seeds in tool_seeds.FILES.items()},
    "otlp-json": (partial(otlp, decode_json), seeds.otlp_json),
    "otlp-protobuf": (partial(otlp, decode_protobuf), seeds.otlp_protobuf),
    "log-events-json": (partial(otlp, decode_json), tool_seeds.log_events_json),
    "log-events-protobuf": (partial(otlp, decode_protobuf_logs), tool_seeds.log_events_protobuf),
    "otlp-file": (file, _otlp_files),
    "fingerprint": (
        fingerprint,
        lambda: [b64decode(to_text(call.fingerprint)) for call in _calls() if call.fingerprint],
    ),
    "spool": (spool_file, lambda: [spool.encode(spool.Record(call)) for call in _calls()]),
    "proxy": (proxy.relay, proxy.seeds),
}
