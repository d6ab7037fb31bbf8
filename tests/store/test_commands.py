"""`sql`, `query`, `export`, `prune`, notebooks and the DuckDB shell."""

import csv
import json
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest
from typer.testing import CliRunner

import otel_cache
from otel_cache.cli.main import build_app
from otel_cache.errors import OtelCacheError
from otel_cache.render.rows import print_rows
from otel_cache.store import open_store
from tests.support.stored import DAY, SECOND, fetch, span, stored
from tests.support.terminal import shown_on_terminal

ROUTES = ["=1+1", "+1", "-1", "@x", " =1", "\t1", "a=b"]
# Claude Sonnet 4.5 costs $3 a million input tokens, and a tenth of that for a read.
COST_USD = (100 + 900 * 0.1) * 3e-6


def run(db, *arguments, expect=0, stdin=None):
    arguments = [*map(str, arguments), "--db", str(db)]
    done = CliRunner().invoke(build_app(), arguments, input=stdin, catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done.stdout


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    db = tmp_path_factory.mktemp("commands")
    claude = {
        "provider": "anthropic",
        "model": "claude-sonnet-4-5",
        "cache_read_tokens": 900,
        "cache_write_tokens": 0,
    }
    calls = [span(number, number, route=route, **claude) for number, route in enumerate(ROUTES)]
    open_store(db).write([*calls, *calls, span("old", -30 * DAY / SECOND, service="batch", **claude)])
    return db


def test_sql_sees_everything_stored_with_prices(db):
    statement = "SELECT count(*) AS n, sum(input_cost_usd) AS usd, 1 AS n FROM Calls"
    found = json.loads(run(db, "sql", "-", "--format", "json", stdin=statement))
    assert found == [{"n": 8, "usd": pytest.approx(8 * COST_USD), "n_1": 1}]
    assert (
        run(db, "sql", "SELECT service, model FROM calls WHERE false;", "--format", "csv")
        == "service,model\n"
    )


def test_a_wide_result_stays_readable_and_harmless(db):
    text = run(db, "sql", "SELECT *, chr(27) || '[2J' AS escape FROM calls LIMIT 1")
    assert max(map(len, text.splitlines())) <= 80
    assert "claude-sonnet-4-5" in text
    assert r"\x1b[2J" in text


def test_a_mistake_in_sql_is_named(db):
    with pytest.raises(OtelCacheError, match=r"(?s)modle.*model"):
        run(db, "sql", "SELECT modle FROM calls")


def test_query_lists_shows_and_runs_the_packs(db):
    packs = json.loads(run(db, "query", "--format", "json"))
    assert {"calls", "model_totals"} <= {pack["name"] for pack in packs}
    assert run(db, "query", "model_totals", "--show").startswith("-- Question:")
    [row] = json.loads(run(db, "query", "model_totals", "--format", "json"))
    assert (row["service"], row["calls"]) == ("support", 7)
    assert json.loads(run(db, "query", "model_totals", "--set", "until_us=0", "--format", "json")) == []


def test_an_exported_database_is_a_store(db, tmp_path):
    run(db, "export", tmp_path / "all.duckdb")
    everything = "FROM stored_calls ORDER BY call_key"
    assert fetch(tmp_path / "all.duckdb", everything) == fetch(db, everything)
    report = ("hit-rate", "--format", "json")
    assert run(tmp_path / "all.duckdb", *report) == run(db, *report)
    with closing(duckdb.connect(tmp_path / "all.duckdb", read_only=True)) as plain:
        assert plain.execute("SELECT sum(input_cost_usd) FROM calls").fetchall() == [
            (pytest.approx(8 * COST_USD),)
        ]
    assert [path.name for path in tmp_path.iterdir()] == ["all.duckdb"]


def test_another_file_is_no_store(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(OtelCacheError, match="as a file from `otel-cache export`"):
        stored(tmp_path / "notes.txt")


def test_csv_keeps_formulas_as_text_and_parquet_keeps_them_as_they_are(db, tmp_path):
    for name in ("calls.csv", "calls.parquet"):
        run(db, "export", "--output", tmp_path / name, "--service", "support")
    with (tmp_path / "calls.csv").open(newline="") as file:
        assert [row["route"] for row in csv.DictReader(file)] == [*(f"'{it}" for it in ROUTES[:-1]), "a=b"]
    assert [row["route"] for row in fetch(db, f"FROM '{tmp_path}/calls.parquet'")] == ROUTES


def test_export_replaces_a_file_only_when_told_to(db, tmp_path):
    (target := tmp_path / "calls.csv").write_text("mine")
    with pytest.raises(OtelCacheError, match="--force"):
        run(db, "export", target)
    assert target.read_text() == "mine"
    run(db, "export", target, "--force")
    assert target.read_text().startswith("service,")
    run(db, "export", tmp_path / "calls.xlsx", expect=2)
    with pytest.raises(OtelCacheError, match="No such file or directory"):
        run(db, "export", tmp_path / "absent" / "calls.csv")


@pytest.mark.parametrize("name", ["calls.parquet", "calls.duckdb"])
def test_export_shows_its_progress_on_a_terminal_and_not_in_a_pipe(db, tmp_path, name):
    command = [sys.executable, "-m", "otel_cache", "export", tmp_path / name, "--force", "--db", db]
    shown = shown_on_terminal(command)
    assert "Exporting" in shown
    assert "100%" in shown
    piped = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (piped.stdout, piped.stderr) == ("", f"Wrote 8 calls to {tmp_path / name}.\n")


def test_prune_can_count_first(tmp_path):
    open_store(tmp_path).write([span("old", start_us=DAY), span("new")])
    assert run(tmp_path, "prune", "--before", "2020-01-01", "--dry-run").startswith("Would delete 1 call ")
    assert stored(tmp_path) == ["new", "old"]
    assert run(tmp_path, "prune", "--before", "2020-01-01").startswith("Deleted 1 call ")
    assert stored(tmp_path) == ["new"]


def test_a_notebook_gets_the_calls_and_the_packs(db):
    with otel_cache.connect(db, service="batch") as store:
        assert store.sql("SELECT count(*) FROM calls").fetchall() == [(8,)]
        assert store.execute("SELECT cost_usd FROM model_totals WHERE calls = ?", [1]).fetchall() == [
            (pytest.approx(COST_USD),)
        ]
        assert [row["service"] for row in store.pack("services", until_us=0)] == ["batch", "support"]


def test_the_shell_script_needs_nothing_but_duckdb(db):
    with closing(duckdb.connect()) as shell:
        shell.execute(run(db, "sql", "--script"))
        assert shell.execute("SELECT count(*) FROM calls").fetchall() == [(8,)]
        assert shell.execute("SELECT sum(cost_usd) FROM model_totals").fetchall() == [
            (pytest.approx(8 * COST_USD),)
        ]
        assert shell.execute("SELECT count(*) FROM traffic").fetchall() == [(8,)]


@pytest.mark.parametrize(
    "arguments",
    [
        ("prune", "--before", "6m"),
        ("prune", "--before", "6M"),
        ("prune", "--before", "soon"),
        ("check", "--since", "soon"),
        ("doctor", "--until", "soon"),
        ("compare", "--at", "soon"),
        ("compare", "soon..", "7d.."),
        ("query", "hit_rate", "--set", "by_rout=1"),
    ],
)
def test_bad_usage_does_nothing(db, arguments):
    run(db, *arguments, expect=2)
    assert len(stored(db)) == 8


def test_a_misspelt_service_is_no_empty_answer(db, tmp_path):
    for arguments in (("export", tmp_path / "calls.csv"), ("sql", "FROM selected_calls")):
        with pytest.raises(OtelCacheError, match="Did you mean support"):
            run(db, *arguments, "--service", "suport")
    assert not list(tmp_path.iterdir())


def test_sql_with_only_a_comment_is_refused(db):
    with pytest.raises(OtelCacheError, match="no statement"):
        run(db, "sql", "-", stdin="-- later")


def test_a_version_that_looks_like_a_number_stays_text(tmp_path):
    open_store(tmp_path).write([span(name, version=name) for name in ("1.1", "1.10")])
    rows = json.loads(run(tmp_path, "query", "calls", "--format", "json"))
    assert len(rows) == 2
    rows = json.loads(run(tmp_path, "query", "selected_calls", "--set", "version=1.10", "--format", "json"))
    assert [row["version"] for row in rows] == ["1.10"]


def test_no_format_sends_an_escape_to_a_terminal(capsys, monkeypatch):
    rows = [{"\x1b[2J": "\x9b2J\u202e", "list": ["\x9b"]}]
    print_rows(rows, "table")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_rows(rows, "csv")
    shown = capsys.readouterr().out
    print_rows(rows, "json")
    encoded = capsys.readouterr().out
    assert not {"\x1b", "\x9b", "\u202e"} & set(shown + encoded)
    assert json.loads(encoded) == rows
