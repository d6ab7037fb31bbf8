"""Every report gives the same answer on DuckDB and on ClickHouse's MergeTree tables."""
# ruff: noqa: E501

import dataclasses
import json
from contextlib import closing
from decimal import Decimal

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from otel_cache.advice.verdict import verdicts
from otel_cache.cli.main import build_app
from otel_cache.demo.prompt import text_block
from otel_cache.importers import otlp_file
from otel_cache.importers.source import Source
from otel_cache.query.session import open_session
from otel_cache.store import open_store
from otel_cache.store.clickhouse.copy import copy_store
from tests.closed_loop.fault_mixtures import mixed_calls
from tests.closed_loop.faults import joined_history, shuffled_sentences
from tests.closed_loop.scenarios import SCENARIOS
from tests.reports.test_running import BROKEN, HEALTHY, phases, versions
from tests.support.importing import items_of
from tests.support.otlp import CAPTURES
from tests.support.stored import described_calls, fingerprint, span, without_empty_lists
from tests.support.workloads import Workload, calls_of, run, send_all, under_keys
from tests.support.workloads_random import TARGETS, random_sends

EVER = ("--since", "2000-01-01")
# Each engine makes these with its own hash function.
ENGINE_MADE = {"workload"}
TRACE = "ab" * 16
LONG_CHAT_TURNS = 1100


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for name in expected.keys() - ENGINE_MADE:
            assert_same(found[name], expected[name], f"{where}/{expected.get('service', '')}.{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif isinstance(expected, float | Decimal):
        # The packs keep durations in single precision.
        tolerance = 1e-6 if where.endswith("_s") else 1e-9
        assert found == pytest.approx(float(expected), rel=tolerance, abs=1e-9), where
    else:
        assert (found, type(found)) == (expected, type(expected)), where


def explicit_cache():
    gemini = {"service": "gemini", "provider": "gcp.gemini", "model": "gemini-2.5-pro", "cache_name": "c/1"}
    yield span("made", operation="cache_create", input_tokens=50_000, **gemini)
    yield from (span(f"used{n}", n, input_tokens=50_100, cache_read_tokens=50_000, **gemini) for n in (9, 99))
    yield span("gone", 1800, operation="cache_delete", input_tokens=None, **gemini)


@pytest.fixture(scope="module")
def stores(tmp_path_factory, new_database):
    local, remote = tmp_path_factory.mktemp("local"), new_database()
    writer = open_store(local)
    writer.write(
        [call for it in SCENARIOS.values() for call in calls_of(run(*it.workloads, miss_rate=it.miss_rate))]
    )
    for seed, target in enumerate(TARGETS):
        calls = calls_of(send_all(list(random_sends(target, seed, calls=100))))
        writer.write(
            [
                replace(call, version=f"v{at // 50}", trace_id=call.trace_id if seed or at > 9 else TRACE)
                for at, call in enumerate(calls)
            ]
        )
    writer.write(mixed_calls(range(27)))
    for alter in (joined_history, shuffled_sentences):
        chats = Workload(alter.__name__, markers={"system": "5m"}, conversations=3, turns=10, alter=alter)
        writer.write(calls_of(run(chats)))
    for name in ("clock-chat", "shuffled-tools", "expired", "changing-budget", "off-five-documents"):
        for keys in (3, None):
            calls = under_keys(run(*SCENARIOS[name].workloads), keys)
            writer.write(
                [replace(it, service=f"{name}-{keys}", span_id=f"{keys}{it.span_id}") for it in calls]
            )
    writer.write(calls_of(phases("fixed", *versions(("1", BROKEN), ("2", HEALTHY)))))
    writer.write([*described_calls(seed=2, count=200)[0], *explicit_cache()])
    open_store(local).compact(force=True)
    for capture in CAPTURES.glob("*.gz"):
        writer.write(items_of(otlp_file, Source(str(capture))))
    copy_store(local, remote)
    return local, remote


def test_the_calls_are_the_same(stores):
    answers = []
    for db in stores:
        with open_session(db, everything=True) as session:
            answers.append(
                [
                    session.sql(
                        "SELECT * FROM stored_calls WHERE source <> 'exchange_log' ORDER BY call_key"
                    ),
                    session.sql("SELECT * FROM calls ORDER BY trace_id, span_id"),
                ]
            )
    assert len(answers[0][1]) > 6000
    assert_same(answers[1], [without_empty_lists(rows) for rows in answers[0]])


@pytest.mark.parametrize(
    "arguments",
    [
        ("verdict", *EVER),
        pytest.param(("explain", "--service", "openai-2"), marks=pytest.mark.slow),
        pytest.param(("check", "--service", "fixed"), marks=pytest.mark.slow),
        pytest.param(("gaps", *EVER), marks=pytest.mark.slow),
        ("explain", "--trace", TRACE, *EVER),
        pytest.param(
            ("check", "--service", "healthy-automatic", "--fail-on", "losing,not_honored"),
            marks=pytest.mark.slow,
        ),
        ("hit-rate", "--by", "model", "--by", "route", "--bucket", "1h", *EVER),
    ],
    ids=" ".join,
)
def test_a_report_is_the_same(stores, arguments):
    answers = []
    for db in stores:
        done = CliRunner().invoke(
            build_app(), [*arguments, "--db", str(db), "--format", "json"], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        answers.append(json.loads(done.stdout))
    assert len(json.dumps(answers[0])) > 200
    assert_same(answers[1], answers[0])


@pytest.mark.slow
def test_a_sample_is_the_same(stores):
    answers = []
    for db in stores:
        with open_session(db, since="2000-01-01") as session:
            sampled = dataclasses.replace(
                session, tuning={"replay_limit": 0, "sample_calls": 500, "stratum_min_calls": 20}
            )
            packs = ("gap_percentiles", "gap_histogram")
            answers.append(
                [
                    sampled.sql("SELECT * FROM sampled_calls ORDER BY call_key"),
                    *map(sampled.rows, packs),
                    [it.as_json() for it in verdicts(sampled)],
                ]
            )
    assert len(answers[0][0]) > 1000
    assert_same(answers[1], answers[0])


@pytest.mark.slow
def test_the_page_is_the_same(stores, tmp_path):
    pages = []
    for db in stores:
        arguments = [
            "report",
            "--service",
            "claude-0",
            "--db",
            str(db),
            "--output",
            str(tmp_path / "page.html"),
        ]
        assert CliRunner().invoke(build_app(), arguments, catch_exceptions=False).exit_code == 0
        pages.append((tmp_path / "page.html").read_text().splitlines())
    assert pages[1] == pages[0]


@pytest.mark.slow
def test_a_conversation_is_followed_past_the_servers_default_recursion_limit(tmp_path, new_database):
    def edit_late(prompt, turn):
        if turn.number >= LONG_CHAT_TURNS - 5:
            prompt.messages[-3]["content"] = [text_block("(cleared)")]

    chat = Workload(
        "long-chat",
        markers={"system": "5m", "last": "5m"},
        conversations=1,
        turns=LONG_CHAT_TURNS,
        question_tokens=5,
        reply_tokens=5,
        pause_s=(5, 15),
        alter=edit_late,
    )
    open_store(tmp_path).write(calls_of(run(chat)))
    copy_store(tmp_path, remote := new_database())
    for db in (tmp_path, remote):
        with open_session(db, everything=True) as session:
            found = session.sql("SELECT count(*) AS turns FROM conversations GROUP BY first_call")
        assert max(row["turns"] for row in found) >= LONG_CHAT_TURNS - 5


@pytest.fixture(scope="module")
def engines(tmp_path_factory, new_database):
    rows = [
        span("a", 1, input_tokens=7, output_tokens=None, sample_rate=2.5, fingerprint=fingerprint([5, 6, 7])),
        span("b", 2, input_tokens=-7, output_tokens=3, route="né", sample_rate=-0.5),
        span("c", 3, input_tokens=0, output_tokens=9, service="other", fingerprint=fingerprint([8])),
    ]
    places = (tmp_path_factory.mktemp("constructs"), new_database())
    for db in places:
        open_store(db).write(rows)
    with (
        closing(open_store(places[0]).open_engine()) as local,
        closing(open_store(places[1]).open_engine()) as remote,
    ):
        for engine in (local, remote):
            engine.set_parameters({"text": "it's \\ 100% {x:Int8}\n", "whole": 2, "part": 0.5, "unset": None})
            engine.define_macro("CREATE OR REPLACE MACRO scaled(a, b) AS a * getvariable('whole') - b")
            engine.define_macro("CREATE OR REPLACE MACRO swapped(a, b) AS scaled(b, a)")
            engine.load(
                "small", {"id": "VARCHAR", "n": "BIGINT", "d": "DOUBLE"}, [("a", 1, 0.1), ("'\t", None, 2)]
            )
        yield local, remote


@pytest.mark.parametrize(
    "columns",
    [
        "lag(start_us) OVER w, lead(distance, 2) OVER w, lag(distance, 1, -1) OVER w",
        "max(distance) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)",
        "min(start_us) OVER (w ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)",
        "count(*) OVER w - row_number() OVER w - 1, sum(output_tokens) FILTER (WHERE input_tokens < 0) OVER w",
        "last_value(route IGNORE NULLS) OVER w, last_value(route) OVER w, first_value(output_tokens) OVER w",
        "coalesce(point_stable[2:], []), coalesce(point_stable[1:-2], []), coalesce(point_stable[:2] || [1], [1])",
        "greatest(output_tokens, 4), least(output_tokens, sample_rate), coalesce(sample_rate, input_tokens)",
        "CASE WHEN input_tokens > 0 THEN input_tokens ELSE input_tokens / 2 END",
        "CASE output_tokens WHEN 3 THEN 'three' WHEN NULL THEN 'never' END",
        "input_tokens // 2, input_tokens % 4, 5 // nullif(input_tokens, 0), input_tokens / 2, abs(input_tokens)",
        "round(sample_rate), CAST(input_tokens / 4 AS BIGINT), CAST(output_tokens AS DOUBLE), floor(sample_rate)",
        "input_tokens & 5, input_tokens | 8, 1 << 20, start_us >> 3, input_tokens & 1 <> 0",
        "input_tokens + 1 AS input_tokens, input_tokens * 2 AS twice, twice + 1 AS more",
        "point_stable[1], point_stable[-1], point_stable[9], point_stable[0], point_stable IS NULL",
        "coalesce(len(list_filter(point_stable, lambda x: x > 5)), 0), list_position(point_stable, 7), len(route)",
        "output_tokens > 3, NOT output_tokens > 3, output_tokens IN (3, 4), (output_tokens > 3) IS NOT TRUE",
        "route || 'x', route IS DISTINCT FROM 'né', hash(route) = hash(route), route IS NOT NULL",
        "make_timestamp(start_us), epoch_us(make_timestamp(start_us)), date_trunc('day', make_timestamp(start_us))",
        "getvariable('text'), getvariable('unset'), coalesce(output_tokens, getvariable('part')), '100% {a}'",
        "route LIKE '%é%'",
        "3 * scaled(input_tokens + 1, distance - 1), swapped(distance, swapped(1, input_tokens))",
        "input_tokens - (SELECT avg(n) FROM small), span_id IN (SELECT id FROM small)",
    ],
)
def test_an_expression_is_the_same(engines, columns):
    sql = f"SELECT {columns} FROM stored_calls WINDOW w AS (ORDER BY start_us) ORDER BY span_id"
    assert_same(engines[1].fetch(sql), engines[0].fetch(sql))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(distance), min(start_us), avg(distance), count(*), bool_or(multi_pass) FROM stored_calls WHERE false",
        "SELECT max(distance) FILTER (WHERE input_tokens > 9), count(*) FILTER (WHERE route = 'né') FROM stored_calls",
        "SELECT arg_min(output_tokens, start_us), arg_max(span_id, start_us) FILTER (WHERE false) FROM stored_calls",
        "SELECT arg_max(span_id, (distance, -start_us)) FILTER (WHERE span_id <> 'a') FROM stored_calls",
        "SELECT median(input_tokens), quantile_cont(output_tokens, 0.9), var_pop(start_us - 1) FROM stored_calls",
        "SELECT count(DISTINCT service), count(DISTINCT service) FILTER (WHERE input_tokens <> 0) FROM stored_calls",
        "SELECT service, sum(input_tokens) AS input_tokens, max(input_tokens) FROM stored_calls GROUP BY ALL ORDER BY 1",
        "SELECT span_id, n, d, small.id FROM stored_calls LEFT JOIN small ON span_id = id AND distance > n ORDER BY 1",
        "SELECT span_id, unnest(point_stable) AS p, unnest(point_flags) FROM stored_calls ORDER BY p DESC",
        "SELECT generate_subscripts(point_stable, 1) - 2 AS n, unnest(point_stable) AS p FROM stored_calls ORDER BY p",
        "SELECT * FROM (SELECT n FROM small UNION ALL SELECT d FROM small) ORDER BY 1",
        "SELECT span_id FROM stored_calls QUALIFY row_number() OVER (ORDER BY output_tokens DESC) = 1",
        "SELECT * EXCLUDE (n) REPLACE (d * 2 AS d) FROM small ORDER BY id -- a comment",
    ],
)
def test_a_query_is_the_same(engines, sql):
    assert_same(engines[1].fetch(sql), engines[0].fetch(sql))
