"""Real recorded responses give the counts that their providers billed."""

import base64
import json
import random

import pytest

from tests.support.responses import counts, read


@pytest.fixture(scope="module")
def exchanges(shared_data):
    found = []
    for path in sorted((shared_data / "exchanges").glob("*/*.json")):
        for exchange in json.loads(path.read_text())["exchanges"]:
            encoded = exchange.get("response_body_base64")
            body = base64.b64decode(encoded) if encoded else (exchange["response_body"] or "").encode()
            found.append((path.name, exchange, body))
    assert len(found) > 300
    return found


def replay(exchange, chunks):
    return read(exchange["url"], *chunks, method=exchange["method"], status=exchange["status"])


def test_billed_calls_give_their_counts(exchanges):
    for file, exchange, body in exchanges:
        if expected := exchange["expected"]:
            call = replay(exchange, [body])
            fields = ("input_total", "cache_read", "cache_write", "output")
            assert counts(call) == tuple(expected[field] for field in fields), file
            assert (call.cache_write_long_tokens or 0) == expected["cache_write_1h"], file
            assert (call.model or json.loads(exchange["request_body"])["model"]) == expected["model"], file
            assert (call.operation, call.outcome) == ("inference", "complete"), file
            assert call.contradictory == bool(exchange.get("ambiguous")), file


def test_nothing_else_is_billed(exchanges):
    for file, exchange, body in exchanges:
        if not exchange["expected"]:
            call = replay(exchange, [body])
            accepted = call is not None and call.operation == "inference" and call.outcome != "rejected"
            assert accepted == bool(exchange.get("usage_missing")), file
            assert not accepted or call.input_tokens is None, file


def test_chunk_boundaries_change_nothing(exchanges):
    chance = random.Random(1)
    for file, exchange, body in exchanges:
        cuts = sorted(chance.choices(range(len(body) + 1), k=min(len(body) // 20, 200)))
        chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]
        assert replay(exchange, chunks) == replay(exchange, [body]), file
