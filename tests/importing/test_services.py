"""A call counts under one service: a chosen name wins, and `import` says where its calls went."""

import pytest

from otel_cache.advice.verdict import verdicts
from otel_cache.query.session import open_session
from tests.importing.test_sessions import START, Transcript, at, jsonl, thirty_turns
from tests.support.otlp import event, logs_request

SESSION = jsonl(Transcript().turn(0, 0, 9000).lines)


def events():
    """Of the session's one call, as Claude Code sends them."""
    counts = {"input_tokens": 3, "cache_read_tokens": 0, "cache_creation_tokens": 9000, "output_tokens": 50}
    record = event("api_request", counts | {"request_id": "a_0"}, time_ns=int(START + 2) * 10**9)
    return logs_request(record, scope="com.anthropic.claude_code.events", service="claude-code")


@pytest.fixture
def imported(store, cli):
    """Imports a file, checks that the command which is suggested works, and returns the notes."""

    def run(content, *options):
        notes = cli("import", store.file(content), *options, "--db", store.db).stderr
        cli(*notes.split("Next: otel-cache ")[1].split())
        return notes

    return run


def test_a_session_under_a_second_service_counts_once(store, imported):
    session = jsonl(thirty_turns(Transcript(), 900).lines)
    store.load(session)
    store.compact()
    notes = imported(session, "--service", "mine")
    assert "New in the store: 0 calls. It holds 30 calls." in notes
    assert "Calls that both claude-code and mine describe: 30. They count once, under mine." in notes
    with open_session(store.db) as opened:
        assert opened.sql("SELECT count(*) AS calls FROM calls") == [{"calls": 30}]
        [verdict] = verdicts(opened)
    causes = {it.cause: it.tokens for it in verdict.causes if it.cause != "first_seen"}
    assert (verdict.service, causes) == ("mine", {"expired": 315_000})


@pytest.mark.parametrize("contents", [(SESSION, events()), (events(), SESSION), (events(), events())])
@pytest.mark.parametrize("services", [("mine", None), (None, "mine")])
def test_a_chosen_service_wins_over_an_agents_own(store, contents, services):
    for content, service in zip(contents, services, strict=True):
        store.load(content, service=service)
        store.compact()
    assert store.select("service") == [("mine",)]


def test_the_next_step_names_the_service_that_has_the_calls(store, imported):
    store.load(SESSION, service="mine")
    notes = imported(events())
    assert "They count once, under mine." in notes
    assert "verdict --service mine" in notes


def test_a_service_that_gets_none_of_its_calls_is_named(store, imported):
    store.load(events(), service="first")
    assert "No call counts under second" in imported(events(), "--service", "second")


def test_a_providers_id_is_one_call_under_two_services_whatever_the_clocks(store):
    message_id = "msg_01XFDUDYJgAACzvnptvVoYEL"
    usage = {"input_tokens": 3, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 9000}
    exchange = {
        "time": at(90),
        "url": "https://api.anthropic.com/v1/messages",
        "request": {"model": "claude-sonnet-5", "messages": [{"role": "user", "content": "Hi"}]},
        "response": {"id": message_id, "usage": usage | {"output_tokens": 50}},
    }
    store.load(jsonl([exchange]), service="gateway")
    store.compact()
    store.load(SESSION.replace("msg_a_0", message_id))
    assert store.select("service, other_service, input_tokens") == [("gateway", "claude-code", 9003)]
