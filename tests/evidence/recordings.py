"""Sequences recorded against real providers, as calls. Each sequence gets a cache of its own."""

import json
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from otel_cache.call import Call
from otel_cache.demo.rendering import BREAKPOINT_FIELDS
from otel_cache.demo.workload import Workload
from otel_cache.hash_key import HashKey
from otel_cache.importers.exchange_log import read_exchange

# The recordings keep at most the second of each response, so calls are set at least this far apart.
SPACING_S = 10


class Recorded(NamedTuple):
    call: Call
    read_tokens: int
    # It marks a breakpoint.
    explicit: bool
    # Its sequence has cached something, and an earlier call with the same tools cached all that it read.
    writer_in_file: bool
    # The same, whatever the model and tools of that earlier call.
    any_writer_in_file: bool


def _timed(exchanges):
    start_s, last_date = Workload.start_s, None
    for exchange in exchanges:
        date = exchange["date"] and parsedate_to_datetime(exchange["date"])
        start_s += max(SPACING_S, (date - last_date).total_seconds() if date and last_date else 0)
        last_date = date
        yield start_s, exchange


def _call(name, start_s, exchange):
    record = {name: exchange[name] for name in ("url", "method", "status", "content_type")}
    record |= {"time": start_s, "service": name, "request": exchange["request_body"], "duration_ms": 1000}
    if "response_body_base64" in exchange:
        record["response_base64"] = exchange["response_body_base64"]
    else:
        record["response"] = exchange["response_body"]
    return read_exchange(record, HashKey.from_text(name))


def _opening(exchange):
    """Requests whose tools differ can share no cache entry."""
    body = json.loads(exchange["request_body"])
    return json.dumps([body.get("model"), body.get("tools"), (body.get("toolConfig") or {}).get("tools")])


def _sequence(name, exchanges):
    cached, ids = {}, {}
    for number, (start_s, exchange) in enumerate(_timed(exchanges)):
        call, expected = _call(name, start_s, exchange), exchange["expected"]
        # Some recorders replaced the ids with placeholders, and Converse has none.
        call.previous_response_id = ids.get(call.previous_response_id, call.previous_response_id)
        ids[call.response_id or ""] = f"{name}#{number}"
        call.response_id = f"{name}#{number}"
        explicit = any(field in exchange["request_body"] for field in BREAKPOINT_FIELDS)
        read, written, opening = expected["cache_read"], expected["cache_write"], _opening(exchange)
        yield Recorded(
            call=call,
            read_tokens=read,
            explicit=explicit,
            writer_in_file=bool(cached) and read <= cached.get(opening, 0),
            any_writer_in_file=bool(cached) and read <= max(cached.values()),
        )
        if written or not explicit:
            stored = read + written if explicit else expected["input_total"]
            cached[opening] = max(cached.get(opening, 0), stored)


def recorded_calls(data):
    for path in sorted((data / "exchanges").glob("*/*.json")):
        billed = [exchange for exchange in json.loads(path.read_text())["exchanges"] if exchange["expected"]]
        if len(billed) > 1:
            yield from _sequence(f"{path.parent.name}/{path.stem}", billed)
