import pytest

from tests.closed_loop.judging import has_padding, has_split, is_close, is_in_range
from tests.closed_loop.mixtures import followed_plans

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    return followed_plans(tmp_path_factory.mktemp("mixtures"), range(100))


def test_every_promise_is_close_or_its_range_holds(plans):
    broken = {
        seed: (real_usd, plan["saving_low_usd"], plan["saving_usd"], plan["saving_high_usd"])
        for seed, (plan, real_usd) in plans.items()
        if not (is_close(plan, real_usd) or is_in_range(plan, real_usd))
    }
    assert broken == {}


def test_most_promises_need_no_range(plans):
    assert len(plans) >= 80
    assert sum(has_padding(plan) for plan, _ in plans.values()) >= 3
    assert sum(has_split(plan) for plan, _ in plans.values()) >= 5
    assert sum(is_close(*pair) for pair in plans.values()) >= 0.85 * len(plans)
