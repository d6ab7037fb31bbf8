import json
import os
import shlex

import pytest


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("demo home")
    env = os.environ | {"XDG_DATA_HOME": str(home), "OTEL_CACHE_DB": str(home / "real")}
    return home, env, cli("demo", "--format", "json", env=env)


def test_it_shows_a_healthy_service_and_the_common_faults(demo):
    services = json.loads(demo[2].stdout)["services"]
    assert {it["service"]: it["action"] for it in services} == {
        "coding-agent": "keep",
        "support": "stabilize_prefix",
        "contract-review": "turn_on",
        "ticket-triage": "move_breakpoint",
        "alert-summary": "change_ttl",
        "nightly-evals": "warm_first",
    }


def test_it_says_that_it_is_simulated_and_leaves_the_users_store_alone(demo):
    home, _, done = demo
    assert "simulated" in done.stderr
    assert not (home / "real").exists()


def test_the_suggested_commands_work(demo, cli):
    home, env, done = demo
    commands = [shlex.split(line)[1:] for line in done.stderr.splitlines() if "--db" in line]
    assert len(commands) >= 3
    for command in commands:
        cli(*command, env=env, cwd=home)
    assert "support" in (home / "demo.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_running_it_again_changes_nothing(demo, cli):
    _, env, done = demo
    counts = [
        {it["service"]: it["calls"] for it in json.loads(run.stdout)["services"]}
        for run in (done, cli("demo", "--format", "json", env=env))
    ]
    assert counts[0] == counts[1]


def test_it_refuses_a_directory_that_is_in_use(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "new or empty directory" in cli("demo", "--db", tmp_path, expect=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
