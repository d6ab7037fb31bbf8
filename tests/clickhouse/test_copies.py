"""The copies of a call merge on ClickHouse as they do in a local store."""

from contextlib import closing

import pytest

from otel_cache.importers.growth import Overlap, overlaps_with
from otel_cache.store import open_store
from tests.importing import test_copies as files
from tests.importing.conftest import Store
from tests.importing.test_sessions import Transcript, jsonl
from tests.store import test_merging as spans
from tests.store.test_signals import SIGNALS, check_runs
from tests.support.stored import stored


def test_spans(new_database):
    db, cases = new_database(), list(spans.CASES.values())
    open_store(db).write([spans.apart(number, it) for number, case in enumerate(cases) for it in case[0]])
    rows = stored(db, "version, span_id, input_tokens, cache_read_tokens")
    for number, (_, expected) in enumerate(cases):
        assert [row[1:] for row in rows if row[0] == str(number)] == expected


def test_signals(new_database):
    check_runs(new_database(), SIGNALS)


@pytest.mark.slow
def test_files_under_two_keys(new_database, tmp_path, monkeypatch):
    store = Store(tmp_path)
    store.db = new_database()
    for key in ("one", "two"):
        monkeypatch.setenv("OTEL_CACHE_HASH_KEY", key)
        for name, (contents, _) in files.CASES.items():
            for content in contents:
                store.load(content, service=name)
        counts = dict(store.select("service, count(*)", "GROUP BY 1"))
        assert counts == {name: case[1] for name, case in files.CASES.items()}


def test_a_session_under_two_services_counts_once(new_database, tmp_path):
    store = Store(tmp_path)
    store.db = new_database()
    for service in (None, "mine"):
        store.load(jsonl(Transcript().turn(0, 0, 9000).lines), service=service)
    assert store.select("service", "") == [("mine",)]
    with closing(open_store(store.db).open_engine()) as engine:
        assert overlaps_with(engine, ["mine"]) == [Overlap("claude-code", "mine", is_merged=True, calls=1)]
