"""`otel_cache.connect()`, where the user's own SQL and the packs share one session."""

import pytest

import otel_cache
from otel_cache.errors import OtelCacheError
from tests.support.stored_calls import call, store_of


@pytest.fixture
def notebook(tmp_path):
    with otel_cache.connect(store_of(tmp_path, [call("a", 10, 0, 0), call("b", 10, 0, 0)])) as connection:
        yield connection


def test_a_lazy_relation_keeps_its_period_and_service(notebook):
    services = notebook.sql("SELECT count(DISTINCT service) FROM selected_calls")
    assert [row["service"] for row in notebook.pack("model_totals", service="a")] == ["a"]
    assert services.fetchall() == [(2,)]


def test_a_misspelt_parameter_is_refused(notebook):
    with pytest.raises(OtelCacheError, match=r"no parameter servce.*Did you mean service"):
        notebook.pack("model_totals", servce="a")


def test_the_user_s_own_names_build_no_pack(notebook):
    notebook.execute("CREATE TABLE layouts AS SELECT count(*) AS misses FROM calls")
    assert notebook.duckdb.cursor().sql(
        "SELECT misses, (SELECT count(*) FROM calls) FROM layouts"
    ).fetchall() == [(2, 2)]
