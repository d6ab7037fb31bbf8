"""One call is one row, whatever the nesting, the resending and the order of arrival."""

import pytest
from msgspec.structs import replace

from otel_cache.store import open_store
from tests.support.stored import DAY, SECOND, described_calls, fetch, fingerprint, span, stored

WIRE = {"source": "otel_cache", "distance": 0}
LOG = {"source": "exchange_log", "distance": 0}
FRAMEWORK = {"source": "framework", "distance": 40}
APART = {"trace_id": "u", "output_tokens": 5, **FRAMEWORK}
BENEATH = {"output_tokens": 5, "duration_us": SECOND // 2}
EVENT = {"source": "agent_event", "distance": 70, "trace_id": "e", "duration_us": None}
FILE = {"source": "session_file", "distance": 1, "trace_id": "f"}
LONG_ID = "msg_01XFDUDYJgAACzvnptvVoYEL"
BOTH = [("a", 1000, None), ("e", 1000, None)]
POLL = {"operation": "poll", "response_id": "r", **WIRE}

# Each case: its spans, then (span_id, input_tokens, cache_read_tokens) of the calls that they describe.
CASES = {
    "resent": ([span("a"), span("a")], [("a", 1000, None)]),
    "same span id in two traces": ([span("a"), span("a", trace_id="u")], [("a", 1000, None)] * 2),
    "look-alikes": ([span("a"), span("b")], [("a", 1000, None), ("b", 1000, None)]),
    "an event just before its span": ([span("a", 2), span("e", 1, **EVENT)], [("a", 1000, None)]),
    "an event long after a span": (
        [span("a"), span("e", 30, **EVENT)],
        [("a", 1000, None), ("e", 1000, None)],
    ),
    "an event of another response": (
        [span("a", response_id="r"), span("e", response_id="s", **EVENT)],
        [("a", 1000, None), ("e", 1000, None)],
    ),
    "an event of another model": (
        [span("a", model="claude-opus-5", **FILE), span("e", model="claude-haiku-4-5", **EVENT)],
        BOTH,
    ),
    "an event that spells the model differently": (
        [span("a", model="claude-opus-5-20260101", **FILE), span("e", model="us.claude-opus-5[1m]", **EVENT)],
        [("a", 1000, None)],
    ),
    "an event of another session": (
        [span("a", session_hash="1", **FILE), span("e", session_hash="2", **EVENT)],
        BOTH,
    ),
    "an event of another request": (
        [span("a", request_id="1", **FILE), span("e", request_id="2", **EVENT)],
        BOTH,
    ),
    "an event of one request, for which a gateway chose another model": (
        [
            span("a", request_id="1", model="gpt-5", **FILE),
            span("e", request_id="1", model="gpt-4.1", **EVENT),
        ],
        [("a", 1000, None)],
    ),
    "a provider's id in two services": (
        [span("a", 90, response_id=LONG_ID, service="x", **WIRE), span("e", response_id=LONG_ID, **FILE)],
        [("a", 1000, None)],
    ),
    "a long id with other counts in two services": (
        [
            span("a", response_id=LONG_ID, service="x", output_tokens=5, **WIRE),
            span("e", response_id=LONG_ID, output_tokens=6, **FILE),
        ],
        BOTH,
    ),
    "two events and one span": (
        [span("a"), span("e", 1, **EVENT), span("f", 2, **EVENT)],
        [("a", 1000, None), ("f", 1000, None)],
    ),
    "two events and two spans": (
        [span("a"), span("b", 1), span("e", 1, **EVENT), span("f", 2, **EVENT)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "an event beside nested spans": (
        [span("p", **FRAMEWORK), span("c", parent_span_id="p"), span("e", 1, **EVENT)],
        [("c", 1000, None)],
    ),
    "an event and a log's line": ([span("a", **LOG), span("e", 1, **EVENT)], [("a", 1000, None)]),
    "an event does not join two spans": (
        [span("a"), span("b", 0.5, **FRAMEWORK), span("e", 1, **EVENT)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "an event of another service": (
        [span("a"), span("e", 1, service="x", **EVENT)],
        [("a", 1000, None), ("e", 1000, None)],
    ),
    "an event with other output": (
        [span("a", output_tokens=5), span("e", 1, output_tokens=6, **EVENT)],
        [("a", 1000, None), ("e", 1000, None)],
    ),
    "a session's calls with an id and without": (
        [span("a", response_id="r", **FILE), span("b", 1, **FILE), span("e", 1, **EVENT)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "a session and a log of different responses": (
        [span("a", response_id="r", **FILE), span("b", response_id="s", **LOG), span("e", 1, **EVENT)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "framework above the SDK": (
        [span("p", cache_read_tokens=0, **FRAMEWORK), span("c", parent_span_id="p", cache_read_tokens=900)],
        [("c", 1000, 900)],
    ),
    "parent and child of one kind": (
        [span("p"), span("c", parent_span_id="p", cache_read_tokens=900)],
        [("c", 1000, 900)],
    ),
    "parent without usage": (
        [span("p", input_tokens=None, **FRAMEWORK), span("c", parent_span_id="p")],
        [("c", 1000, None)],
    ),
    "child without usage": (
        [span("p", cache_read_tokens=5, **FRAMEWORK), span("c", parent_span_id="p", input_tokens=None)],
        [("c", 1000, 5)],
    ),
    "another call inside a call": (
        [span("p", **FRAMEWORK), span("c", parent_span_id="p", input_tokens=70)],
        [("c", 70, None), ("p", 1000, None)],
    ),
    "two billed attempts": (
        [span("p", **FRAMEWORK), span("c", parent_span_id="p"), span("d", 2, parent_span_id="p")],
        [("c", 1000, None), ("d", 1000, None)],
    ),
    "a rejected attempt": (
        [span("p", **FRAMEWORK), span("c", parent_span_id="p", input_tokens=None, outcome="rejected")],
        [("c", None, None), ("p", 1000, None)],
    ),
    "six deep": (
        [span(n, parent_span_id=str(n + 1), distance=10 + n) for n in range(6)],
        [("0", 1000, None)],
    ),
    "its own parent": ([span("a", parent_span_id="a")], [("a", 1000, None)]),
    "response id in one service": (
        [span("a", response_id="r"), span("b", response_id="r", trace_id="u", **FRAMEWORK)],
        [("a", 1000, None)],
    ),
    "response id in one trace": (
        [span("a", response_id="r"), span("b", response_id="r", service="gateway", **FRAMEWORK)],
        [("a", 1000, None)],
    ),
    "response id alone": (
        [span("a", response_id="r"), span("b", response_id="r", service="x", trace_id="u", **FRAMEWORK)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "one instrumentation applied twice": (
        [span("a", response_id="r"), span("b", 0.1, response_id="r", distance=11)],
        [("a", 1000, None)],
    ),
    "placeholder id on calls in turn": (
        [span("a", response_id="r"), span("b", 1, response_id="r")],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "placeholder id on simultaneous log lines": (
        [span("a", response_id="r", **LOG), span("b", response_id="r", **LOG)],
        [("a", 1000, None), ("b", 1000, None)],
    ),
    "a log line and a span": (
        [span("a", response_id="r", **WIRE), span("b", response_id="r", trace_id="u", **LOG)],
        [("a", 1000, None)],
    ),
    "log lines and spans with a placeholder id": (
        [span(f"w{n}", n / 10, response_id="r", trace_id=f"w{n}", **WIRE) for n in range(2)]
        + [span(f"l{n}", n / 10, response_id="r", trace_id=f"l{n}", **LOG) for n in range(2)],
        [("w0", 1000, None), ("w1", 1000, None)],
    ),
    "a framework that lost the trace": (
        [span("p", **APART), span("c", 0.1, response_id="r", **BENEATH)],
        [("c", 1000, None)],
    ),
    "several such calls at once": (
        [span(f"p{n}", n / 100, **APART) for n in range(3)]
        + [span(f"c{n}", 0.2 - n / 100, response_id=f"r{n}", **BENEATH) for n in range(3)],
        [(f"c{n}", 1000, None) for n in range(3)],
    ),
    "one such call beside a nested one": (
        [
            span("p", **APART),
            span("q", **APART | {"trace_id": "t"}),
            span("c", 0.1, parent_span_id="q", **BENEATH),
        ],
        [("c", 1000, None), ("p", 1000, None)],
    ),
    "equal counts that only overlap": (
        [span("p", **APART), span("c", 0.7, **BENEATH)],
        [("c", 1000, None), ("p", 1000, None)],
    ),
    "other counts at the same moment": (
        [span("p", **APART), span("c", 0.1, **BENEATH | {"output_tokens": 6})],
        [("c", 1000, None), ("p", 1000, None)],
    ),
    "counts are never mixed": (
        [span("a", response_id="r", **WIRE), span("b", response_id="r", input_tokens=9, cache_read_tokens=5)],
        [("a", 1000, None)],
    ),
    "background response": (
        [
            span("a", response_id="r", input_tokens=None, **WIRE),
            span("p1", 5, input_tokens=None, trace_id="u", **POLL),
            span("p2", 7200, cache_read_tokens=900, trace_id="v", service="worker", **POLL),
            span("p3", 7300, cache_read_tokens=900, trace_id="w", service="worker", **POLL),
        ],
        [("a", 1000, 900)],
    ),
}


def apart(number, call):
    """Gives each case its own names, so that all can share a store."""
    names = ("trace_id", "service", "response_id")
    return replace(call, version=str(number), **{n: f"{number}{v}" for n in names if (v := getattr(call, n))})


@pytest.fixture(scope="module", params=["at once", "one by one", "in reverse"])
def outcomes(request, tmp_path_factory):
    db = tmp_path_factory.mktemp("merging")
    cases = [[apart(number, call) for call in spans] for number, (spans, _) in enumerate(CASES.values())]
    everything = [call for spans in cases for call in spans]
    if request.param != "at once":
        for turn in range(6)[:: 1 if request.param == "one by one" else -1]:
            open_store(db).write([spans[turn] for spans in cases if turn < len(spans)])
            open_store(db).compact(force=True)
    columns = "version, span_id, input_tokens, cache_read_tokens"
    found = [] if request.param == "at once" else [stored(db, columns)]
    open_store(db).write(everything)
    return [*found, stored(db, columns)]


@pytest.mark.parametrize("case", CASES)
def test_the_spans_give_their_calls_and_a_resend_changes_nothing(outcomes, case):
    number = str(list(CASES).index(case))
    for rows in outcomes:
        assert [row[1:] for row in rows if row[0] == number] == CASES[case][1]


def test_other_copies_fill_in_what_the_nearest_lacks(tmp_path):
    exact, rebuilt = fingerprint([1, 2]), fingerprint([7], approximate=True, turn_hash=9)
    open_store(tmp_path).write(
        [
            span("a", response_id="r", model="exact-name"),
            span("b", response_id="r", model="alias", route="/chat", fingerprint=rebuilt, **FRAMEWORK),
            span("c", response_id="r", source="far", distance=60, fingerprint=exact),
        ]
    )
    assert stored(tmp_path, "model, route, point_stable, turn_hash") == [("exact-name", "/chat", [1, 2], 0)]


def test_a_call_that_any_source_always_records_is_not_sampled(tmp_path):
    resent = [span("a", sample_rate=rate) for rate in (0.25, 1.0, None)]
    copies = [
        span("b", response_id="r", sample_rate=0.25),
        span("c", response_id="r", sample_rate=1.0, **FRAMEWORK),
    ]
    open_store(tmp_path).write(resent + copies)
    assert stored(tmp_path, "sample_rate") == [1.0, 1.0]


def test_an_id_reused_days_later_is_another_call(tmp_path):
    later = span("b", 3 * DAY / SECOND, response_id="r", **FRAMEWORK)
    open_store(tmp_path).write([span("a", response_id="r"), later])
    assert stored(tmp_path) == ["a", "b"]


def test_shuffled_traffic_gives_the_same_rows_however_it_is_compacted(tmp_path):
    spans, truth = described_calls(seed=1, count=400)
    open_store(tmp_path / "whole").write(spans)
    for part in range(4):
        open_store(tmp_path / "parts").compact(force=True)
        open_store(tmp_path / "parts").write(spans[part::4])
    whole, parts = (
        fetch(tmp_path / name, "FROM stored_calls ORDER BY input_tokens") for name in ("whole", "parts")
    )
    assert [(row["input_tokens"], row["cache_read_tokens"]) for row in whole] == truth
    assert [row["point_stable"] for row in whole] == [[number] for number in range(400)]
    assert parts == whole
