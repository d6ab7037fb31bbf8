"""What keeps the packs readable, as CONTRIBUTING.md states it."""

import re
import tomllib

import pytest
import sqlglot
from sqlglot import exp

from otel_cache.advice.edits import ACTIONS
from otel_cache.query.packs import JOINT, all_packs, needs_of, queries_directory, tuning
from otel_cache.query.session import open_session
from tests.support.workloads import Workload, calls_of, run, store

MODELS = {path.stem: path for path in (queries_directory() / "models").rglob("*.sql")}
REPAIRS = [pack.name for pack in all_packs().values() if pack.layer == "repairs"]
REPLAY = [*sorted(MODELS), *REPAIRS, "findings", "policy_costs"]
DECODERS = ("all_pieces", "all_positions", "sized_positions", "value_samples")
BIT_OPERATORS = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseLeftShift, exp.BitwiseRightShift)


def parsed(name):
    return sqlglot.parse_one(all_packs()[name].sql, "duckdb")


@pytest.mark.parametrize("name", all_packs())
def test_a_pack_states_its_question_and_its_row_and_its_key_is_unique(name, scenarios):
    pack = all_packs()[name]
    assert pack.question
    assert pack.row
    assert pack.key or pack.layer in ("staging", "reports")
    if pack.key:
        # Two packs have rows only in a report on one service, and one never has any.
        service = {"related_strata": "faulty-chat", "spare_copies": "a"}.get(name)
        session = scenarios.narrowed(service=service) if service else scenarios
        rows = session.sql(f"SELECT count(*) AS rows FROM {name} GROUP BY {', '.join(pack.key)}")
        assert {row["rows"] for row in rows} == (set() if name == "no_changes" else {1})


def kind_of(column_type):
    """An empty table may stand in with any number for any other."""
    return "number" if re.fullmatch(r"\w*INT\w*|DOUBLE|FLOAT|DECIMAL\(.*\)", column_type) else column_type


@pytest.mark.parametrize("name", [pack.name for pack in all_packs().values() if pack.only_if])
def test_what_stands_in_for_a_skipped_pack_has_its_columns(name, scenarios):
    def columns(sql):
        return {row["column_name"]: kind_of(row["column_type"]) for row in scenarios.sql(f"DESCRIBE {sql}")}

    assert columns(all_packs()[name].otherwise) == columns(all_packs()[name].sql)


@pytest.mark.parametrize("name", [name for name in REPLAY if name not in DECODERS])
def test_only_the_decoders_hold_bit_tests_or_unnamed_numbers(name):
    """Zero, one and two need no name, and nor does a list of options under the name of its column."""
    query = parsed(name)
    numbers = [
        it for it in query.find_all(exp.Literal) if it.is_number and not isinstance(it.parent, exp.Array)
    ]
    assert {it.name for it in numbers} <= {"0", "1", "2"}, "name it in queries/tuning.toml"
    assert not query.find(*BIT_OPERATORS)


@pytest.mark.parametrize("name", REPLAY)
def test_a_star_stands_only_for_a_step_of_the_same_pack(name):
    query = parsed(name)
    # One pack only filters the stored calls, and one only renames their hashes.
    allowed = {step.alias for step in query.find_all(exp.CTE)} | {"priced_calls", "recorded_calls"}
    for select in query.find_all(exp.Select):
        tables = {
            it.alias_or_name: it.name for it in select.find_all(exp.Table) if it.parent_select is select
        }
        for star in (it for it in select.selects if it.is_star):
            assert {tables[star.table]} <= allowed if star.text("table") else {*tables.values()} <= allowed


@pytest.mark.parametrize("name", MODELS)
def test_a_model_reads_no_later_stage(name):
    read = [MODELS[table].parent for table in needs_of(all_packs()[name].sql).tables if table in MODELS]
    assert all(stage <= MODELS[name].parent for stage in read)


def test_every_tuning_constant_has_a_unit_and_a_reason_and_every_variable_a_source(scenarios):
    table = tomllib.loads((queries_directory() / "tuning.toml").read_text())
    assert [name for name, it in table.items() if it.keys() != {"value", "unit", "reason"}] == []
    read = {variable for name in REPLAY for variable in needs_of(all_packs()[name].sql).variables}
    assert read - tuning().keys() - scenarios.parameters.keys() == set()


def test_every_repair_is_an_action():
    named = {action for pack in REPAIRS for action in pack.split(JOINT)}
    assert named - ACTIONS.keys() == set(), "add a class to otel_cache/advice/edits/repairs.py"


def test_repairs_replace_only_terms_that_exist(scenarios):
    known = re.findall(r"replaces LIKE '%(\w+)%'", all_packs()["repaired_prefixes"].sql)
    rows = scenarios.sql("SELECT DISTINCT replaces FROM repairs")
    assert {term for row in rows for term in re.findall(r"\w+", row["replaces"])} - {*known} == set()


def test_a_small_store_with_one_key_skips_the_packs_for_samples_and_sizes(tmp_path):
    with open_session(store(tmp_path, calls_of(run(Workload("shop", conversations=3))))) as session:
        session.rows("workloads")
        built = re.findall(r'CREATE OR REPLACE \w+ "(\w+)"', "\n".join(session.engine.script))
    assert "replayed_calls" in built
    assert not {"sample_runs", "sample_context", "mixed_key_calls"} & set(built)
