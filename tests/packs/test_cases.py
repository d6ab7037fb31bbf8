"""Each pack of the replay alone, with rows in and rows out. cases.py describes the format."""

import pytest

from otel_cache.query.packs import all_packs, needs_of, queries_directory, tuning
from tests.packs.cases import CASES, Bench

# How far a tuning constant is moved, as a share of its distance from zero, or from one if that is nearer.
NUDGE = 0.2
# Python reads it, and tests/closed_loop/test_lost_reads.py holds it.
READ_BY_PYTHON = {"unmeasured_lost_share"}


@pytest.fixture(scope="module")
def bench(schemas):
    return Bench(schemas)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_pack_gives_the_expected_rows(case, bench):
    bench.load(case)
    assert bench.found(case) == bench.expected(case)


def test_every_model_and_repair_has_a_case():
    files = [path for layer in ("models", "repairs") for path in (queries_directory() / layer).rglob("*.sql")]
    missing = {path.stem for path in files} - {case.pack for case in CASES}
    assert not missing, "add a file for each to tests/packs/cases"


def nudged(value, direction):
    if isinstance(value, int):
        return value + direction * max(round(NUDGE * value), 1)
    return value + direction * NUDGE * min(value, abs(1 - value))


@pytest.mark.parametrize("direction", [-1, 1], ids=["lowered", "raised"])
@pytest.mark.parametrize("name", sorted(tuning().keys() - READ_BY_PYTHON))
@pytest.mark.slow
def test_some_case_fails_if_a_tuning_constant_is_moved(name, direction, bench):
    def fails(case):
        bench.load(case)
        bench.engine.set_parameters({name: nudged(tuning()[name], direction)})
        return bench.found(case) != bench.expected(case)

    assert any(fails(case) for case in CASES if name in needs_of(all_packs()[case.pack].sql).variables)
