"""A table made by this version meets a version with more fields."""

import os
from contextlib import closing
from pathlib import Path
from shutil import copytree

import pytest

from otel_cache.store import open_store
from otel_cache.store.clickhouse.copy import copy_store
from otel_cache.store.clickhouse.server import Server
from tests.support import clickhouse_server
from tests.support.next_version import NEW, OLD, OLD_WITHOUT_FINGERPRINT, NextVersion
from tests.support.stored import fingerprint, span, stored

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1"


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return NextVersion(tmp_path_factory.mktemp("later"))


@pytest.fixture
def local(tmp_path):
    return copytree(FORMAT_1, tmp_path / "store")


@pytest.fixture
def db(new_database, local):
    copy_store(local, db := new_database())
    return db


@pytest.fixture
def old_calls(local):
    return dict.fromkeys(stored(local), OLD)


@pytest.fixture
def embedded(db):
    if os.environ.get("CLICKHOUSE_USER") != clickhouse_server.USER:
        pytest.skip("needs the users and the cluster of the embedded server")


def run_on(db, *statements):
    with closing(Server(db)) as server:
        return [server.rows(statement.replace("DB.", f"{server.database}.")) for statement in statements]


def test_a_reader_leaves_the_table_alone_and_a_writer_adds_the_columns(later, db, old_calls):
    open_store(db).write([span("bare")])
    before, expected = (
        run_on(db, "DESCRIBE DB.otel_cache_spans"),
        old_calls | {"bare": OLD_WITHOUT_FINGERPRINT},
    )
    assert later.added_values(db) == expected
    assert run_on(db, "DESCRIBE DB.otel_cache_spans") == before
    assert later.write(db, "new") == ""
    open_store(db).write([span("late", fingerprint=fingerprint())])
    run_on(db, "OPTIMIZE TABLE DB.otel_cache_spans FINAL")
    assert later.added_values(db) == expected | {"new": NEW, "late": OLD}
    assert len(stored(db)) == 15


def test_an_old_local_store_is_copied_with_the_defaults(later, new_database, local, old_calls):
    later.cli("export", db := new_database(), "--db", local)
    assert later.added_values(db) == old_calls


@pytest.mark.usefixtures("embedded")
@pytest.mark.slow
def test_a_writer_who_may_not_alter_stores_the_rest_and_says_what_to_run(later, db, old_calls, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CLICKHOUSE_USER", clickhouse_server.USER_WITHOUT_ALTER)
        warning = later.write(db, "without")
        assert later.added_values(db) == old_calls | {"without": OLD}
    run_on(db, warning[warning.index("ALTER TABLE") :])
    monkeypatch.setenv("CLICKHOUSE_USER", clickhouse_server.USER_WITHOUT_ALTER)
    assert later.write(db, "new") == ""
    assert later.added_values(db) == old_calls | {"without": OLD, "new": NEW}


@pytest.mark.usefixtures("embedded")
@pytest.mark.slow
def test_a_distributed_table_is_left_to_its_administrator(later, db, old_calls):
    run_on(
        db,
        "RENAME TABLE DB.otel_cache_spans TO DB.spans_local",
        "CREATE TABLE DB.otel_cache_spans AS DB.spans_local "
        f"ENGINE = Distributed(main, {db.rpartition('/')[2]}, spans_local, call_key) "
        "COMMENT 'otel-cache format 1'",
    )
    warning = later.write(db, "without")
    assert later.added_values(db) == old_calls | {"without": OLD}
    statement = warning[warning.index("ALTER TABLE") :]
    run_on(db, statement.replace("otel_cache_spans", "spans_local"), statement)
    assert later.write(db, "new") == ""
    assert later.added_values(db) == old_calls | {"without": OLD, "new": NEW}
