"""Reuse and replay against real traffic. benchmarks/evidence.py runs the same measures at full size."""

import pytest

from tests.evidence import measures, traces

ONE_POINT = 0.01


@pytest.mark.parametrize(
    ("name", "at_five_minutes", "at_one_hour"),
    [("conversation", 0.2934, 0.3736), ("synthetic", 0.5951, 0.6512)],
)
@pytest.mark.slow
def test_mooncake_reusable_share(name, at_five_minutes, at_one_hour, shared_data, tmp_path):
    requests = list(traces.mooncake(shared_data, name))
    assert traces.exact_share(requests, 300) == pytest.approx(at_five_minutes, abs=0.0001)
    shares = measures.reusable_shares(measures.load(tmp_path, traces.unmarked_log(name, requests)))
    assert shares[300] == pytest.approx(at_five_minutes, abs=ONE_POINT)
    assert shares[3600] == pytest.approx(at_one_hour, abs=ONE_POINT)


@pytest.mark.parametrize(("ttl", "ttl_s"), [("5m", 300), ("1h", 3600)])
@pytest.mark.slow
def test_claude_code_hit_rate(ttl, ttl_s, shared_data, tmp_path):
    requests = list(traces.weka(shared_data, every=25))
    db = measures.load(tmp_path, traces.marked_log("claude-code", requests, ttl))
    assert measures.reusable_shares(db)[ttl_s] == pytest.approx(
        traces.exact_share(requests, ttl_s), abs=ONE_POINT
    )
    modelled, replayed = measures.hit_rates(db)
    assert replayed == pytest.approx(modelled, abs=ONE_POINT)


def test_recorded_reads_are_predicted(shared_data, tmp_path):
    rows = measures.recorded_predictions(tmp_path, shared_data)
    judged = [(each, read, right) for each, read, right in rows if each.explicit and each.writer_in_file]
    wrong = [(each.call.response_id, each.read_tokens, read) for each, read, right in judged if not right]
    assert len(judged) >= 30
    assert len(wrong) <= 0.1 * len(judged), wrong
