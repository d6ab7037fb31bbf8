"""What the product says about real traffic, for the tests and benchmarks/evidence.py to judge."""

from itertools import islice

from otel_cache.hash_key import HashKey
from otel_cache.importers.exchange_log import read_exchange
from otel_cache.query.session import open_session
from otel_cache.reports.gaps import service_gaps
from tests.evidence.recordings import recorded_calls
from tests.support.predictions import predictions
from tests.support.workloads import store

# A predicted read counts as right within this share of the reported one.
READ_TOLERANCE = 0.02


def load(db, records):
    key = HashKey.from_text("evidence")
    calls = (read_exchange(record, key) for record in records)
    while batch := list(islice(calls, 20_000)):
        store(db, batch)
    return db


def reusable_shares(db):
    """By TTL in seconds, for a store of one service."""
    with open_session(db, since="2026-01-01") as session:
        [gaps] = service_gaps(session)
    return {int(ttl_s): share for ttl_s, share in gaps.reusable_share.items()}


def hit_rates(db):
    """The reported hit rate, and the replay's."""
    with open_session(db, since="2026-01-01") as session:
        rows = predictions(session)
        [sent] = session.sql("SELECT sum(input_tokens) AS tokens FROM calls")
    columns = ("cache_read_tokens", "predicted_read_tokens")
    return [sum(row[column] for row in rows) / sent["tokens"] for column in columns]


def recorded_predictions(db, data):
    """Each recorded call, its predicted read, and whether that is right."""
    recorded = list(recorded_calls(data))
    with open_session(store(db, [each.call for each in recorded]), since="2026-01-01") as session:
        reads = {row["response_id"]: row["predicted_read_tokens"] for row in predictions(session)}
    for each in recorded:
        read = reads.get(each.call.response_id)
        yield (
            each,
            read,
            read is not None and abs(read - each.read_tokens) <= READ_TOLERANCE * each.read_tokens,
        )
