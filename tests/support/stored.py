"""Calls for the store's tests, and what a store makes of them."""

import random
from contextlib import closing

from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint
from otel_cache.store import open_store
from otel_cache.store.schema import FINGERPRINT_COLUMNS

SECOND = 1_000_000
DAY = 86_400 * SECOND
NOON = 1_790_000_000 * SECOND // DAY * DAY + DAY // 2


def span(span_id, at=0.0, **fields):
    defaults = {
        "trace_id": "t",
        "service": "support",
        "source": "sdk",
        "distance": 10,
        "start_us": NOON + round(at * SECOND),
        "duration_us": SECOND,
        "input_tokens": 1000,
    }
    return Call(span_id=str(span_id), **defaults | fields)


def fingerprint(hashes=(1, 2), **fields):
    blank = {c.name: [0] * len(hashes) if c.kind is list else c.kind() for c in FINGERPRINT_COLUMNS}
    return Fingerprint(**blank | {"key_id": "key", "encoding": 1, "point_stable": list(hashes)} | fields)


def fetch(db, sql):
    with closing(open_store(db).open_engine()) as engine:
        return engine.fetch(sql)


def stored(db, columns="span_id"):
    rows = fetch(db, f"SELECT {columns} FROM stored_calls ORDER BY span_id")
    return [tuple(row.values()) if len(row) > 1 else next(iter(row.values())) for row in rows]


def described_calls(seed, count):
    """Spans for `count` calls, each seen up to five times, and the true (input, read) of each."""
    chance = random.Random(seed)
    spans, truth = [], []
    for number in range(count):
        tokens, read = 1000 + number, chance.randrange(900)
        truth.append((tokens, read))
        shared = {"input_tokens": tokens, "service": f"service-{number % 3}"}
        trace, at = f"trace-{number // 4}", number * 5
        response = chance.choice([f"msg_{number}", "placeholder"])
        layers = chance.randrange(4)
        for depth in range(layers + 1):
            spans.append(
                span(
                    f"{number}.{depth}",
                    at - depth / 100,
                    trace_id=trace,
                    parent_span_id=f"{number}.{depth + 1}",
                    source=f"layer-{depth}",
                    distance=10 + 10 * depth,
                    response_id=response if depth == 0 else chance.choice([None, f"rewritten-{number}"]),
                    cache_read_tokens=read if depth == 0 else chance.choice([None, 0]),
                    fingerprint=fingerprint([number]) if depth == layers else None,
                    **shared,
                )
            )
        if chance.random() < 0.4:
            apart = {"trace_id": f"own-{number}", "source": "beside", "distance": 25}
            spans.append(span(f"{number}.b", at + 0.01, response_id=response, **apart, **shared))
    spans += chance.sample(spans, len(spans) // 5)
    chance.shuffle(spans)
    return spans, truth


def without_empty_lists(rows):
    """As ClickHouse returns them, which cannot tell an empty stored list from NULL."""
    return [{name: None if value == [] else value for name, value in row.items()} for row in rows]
