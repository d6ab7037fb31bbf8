"""An agent's call is one row, whichever of its signals arrive and in whatever order."""

from itertools import combinations, product

import pytest

from otel_cache.store import open_store
from tests.support.stored import SECOND, span, stored

# Each call: its start, read and output. Most look alike, and one makes a pause.
CALLS = [(0, 0, 5), (2, 900, 5), (4, 900, 5), (4.1, 900, 7), (60, 900, 5)]
# The nearest to the wire first: when each dates a call, and how it describes it.
SIGNALS = {
    "otel_cache": (0, {"distance": 0, "service": "gateway"}),
    "session_file": (-0.1, {"distance": 1}),
    "codex": (1.2, {"distance": 60, "duration_us": SECOND // 20}),
    "codex_event": (1, {"distance": 95, "duration_us": None}),
}
SUBSETS = [it for size in range(1, len(SIGNALS) + 1) for it in combinations(SIGNALS, size)]
# The sources of a run, and those of them that know response ids.
RUNS = list(product(SUBSETS, [("otel_cache",), ("otel_cache", "session_file")]))


def rows_of(run, source):
    """Runs lie an hour apart, so that all can share a store."""
    lag, fields = SIGNALS[source]
    return [
        span(
            f"{run} {number} {source}",
            3600 * run + start + lag,
            trace_id=f"{run} {source}",
            source=source,
            client="codex",
            version=str(run),
            response_id=f"resp {run} {number}" if source in RUNS[run][1] else None,
            cache_read_tokens=read,
            output_tokens=output,
            **fields,
        )
        for number, (start, read, output) in enumerate(CALLS)
        if source in RUNS[run][0]
    ]


def check_runs(db, order):
    for source in order:
        open_store(db).compact(force=True)
        open_store(db).write([row for run in range(len(RUNS)) for row in rows_of(run, source)])
    rows = stored(db, "version, source, cache_read_tokens, output_tokens")
    for run, (sources, _) in enumerate(RUNS):
        assert [row[1:] for row in rows if row[0] == str(run)] == [(sources[0], *it[1:]) for it in CALLS]


@pytest.mark.parametrize("order", [list(SIGNALS), list(SIGNALS)[::-1]])
def test_every_subset_of_signals_gives_the_calls_from_the_nearest(tmp_path, order):
    check_runs(tmp_path, order)


def test_an_event_gives_the_output_that_a_session_file_lacks(tmp_path):
    agent = {"client": "claude_code", "cache_read_tokens": 900}
    lines = [span(f"a{n}", n, source="session_file", distance=1, **agent) for n in range(2)]
    events = [span(f"e{n}", n, source="claude_code_event", output_tokens=5 + n, **agent) for n in range(2)]
    open_store(tmp_path).write(lines + events)
    assert stored(tmp_path, "span_id, output_tokens") == [("a0", 5), ("a1", 6)]
