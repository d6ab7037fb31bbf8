"""Real clients and the getting-started example are not accused of what they do not do."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

from tests.closed_loop.judging import ACCUSATIONS, advised, tokens_of
from tests.field.trials import verdicts_of

AGENT = Path(__file__).parents[2] / "examples" / "agent_loop.py"


@pytest.fixture(scope="module")
def runs(shared_data):
    with tarfile.open(shared_data / "clients" / "clients.tar.xz") as archive:
        return {
            member.name.partition("/")[0]: list(map(json.loads, archive.extractfile(member)))
            for member in archive
            if member.name.endswith("/exchanges.jsonl")
        }


def verdict_on(rows, db):
    [verdict] = verdicts_of(db, [rows]).values()
    return verdict


def tokens_by_cause(verdict):
    return {row["cause"]: tokens_of(verdict, row["cause"]) for row in verdict["causes"]}


def test_gemini_clis_routing_call_is_no_change_of_model(runs, tmp_path):
    verdict = verdict_on(runs["gemini"], tmp_path)
    assert tokens_of(verdict, "settings_changed") == tokens_of(verdict, "scope_changed") == 0
    assert not advised(verdict) & {"pin_settings", "pin_scope"}


def test_claude_codes_billing_block_is_no_fault_behind_a_gateway(runs, tmp_path):
    direct = [row | {"url": "https://api.anthropic.com/v1/messages?beta=true"} for row in runs["claude"]]
    behind, expected = (
        verdict_on(runs["claude"], tmp_path / "gateway"),
        verdict_on(direct, tmp_path / "direct"),
    )
    assert behind["replay_error"] == pytest.approx(expected["replay_error"])
    assert tokens_by_cause(behind) == tokens_by_cause(expected)
    assert "system[0]" not in {row["where"] for row in behind["causes"] if row["cause"] in ACCUSATIONS}


def test_codexs_item_ids_hide_no_repeated_text(runs, tmp_path):
    def without_ids(row):
        items = [{name: it[name] for name in it if name != "id"} for it in row["request"]["input"]]
        return row | {"request": row["request"] | {"input": items}}

    found = tokens_by_cause(verdict_on(runs["codex"], tmp_path / "sent"))
    assert found == tokens_by_cause(verdict_on([*map(without_ids, runs["codex"])], tmp_path / "bare"))
    # Each session has a cache key of its own.
    assert found["scope_changed"] > 0.25 * sum(found.values())


def test_a_ttl_that_is_honored_is_not_called_unhonored(runs, tmp_path):
    rows = runs["claude-slow-1h"]
    assert all(row["truth"]["write"] == row["truth"]["write_1h"] for row in rows)
    verdict = verdict_on(rows, tmp_path)
    assert tokens_of(verdict, "not_honored") == 0
    assert "do not get it" not in json.dumps([verdict["plan"], verdict["fixes"], verdict["notes"]])


def test_the_fixed_example_is_accused_of_nothing(cli, tmp_path):
    cli("run", "--db", tmp_path, "-s", "agent", "--", sys.executable, AGENT, "--fixed")
    [verdict] = json.loads(cli("verdict", "--db", tmp_path, "--format", "json").stdout)["services"]
    assert verdict["action"] == "keep"
    assert not {row["cause"] for row in verdict["causes"]} & ACCUSATIONS, verdict["causes"]
