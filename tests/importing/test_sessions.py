"""Coding agents' session files give each call once, and their turns are linked well enough to judge."""

import json
from datetime import UTC, datetime

import pytest

from otel_cache.advice.verdict import verdicts
from otel_cache.errors import OtelCacheError
from otel_cache.query.session import open_session
from otel_cache.render.summary import summarize

START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
COUNTS = "input_tokens, cache_read_tokens, cache_write_tokens, output_tokens"
IN_TIME = "ORDER BY start_us"


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


class Transcript:
    """Writes lines as Claude Code does."""

    def __init__(self, name="a", **fields):
        self.lines, self.name, self.fields, self.parent = [], name, fields, None

    def add(self, kind, seconds, **fields):
        uuid = f"{self.name}-{len(self.lines)}"
        own = {"parentUuid": self.parent, "type": kind, "uuid": uuid, "timestamp": at(seconds)}
        self.lines.append(own | {"sessionId": self.name, "cwd": "/SECRET"} | self.fields | fields)
        self.parent = uuid

    def turn(self, seconds, read, write, *, ttl="5m", model="claude-sonnet-5", tools=None):
        number = f"{self.name}_{len(self.lines)}"
        self.add("user", seconds, message={"role": "user", "content": "SECRET"})
        if tools:
            self.request(number, seconds, tools, model)
        for output, stop_reason in ((1, None), (50, "end_turn")):
            usage = {
                "input_tokens": 3,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": write,
                "cache_creation": {f"ephemeral_{ttl}_input_tokens": write},
                "output_tokens": output,
            }
            message = {"id": f"msg_{number}", "model": model, "content": ["SECRET"], "usage": usage}
            message["stop_reason"] = stop_reason
            self.add("assistant", seconds + 2, message=message, requestId=number, requestRef=number)
        return self

    def request(self, number, seconds, tools, model):
        shape = {
            "tools": [{"name": it, "description": f"SECRET {it} " * 900, "input_schema": {}} for it in tools],
            "system": [{"type": "text", "text": "SECRET rules. " * 900}],
        }
        marks = [{"path": ["system", 0], "value": {"type": "ephemeral"}}]
        request = {"id": number, "timestamp": at(seconds), "params": {"model": model}, "cacheControl": marks}
        self.lines.append({"type": "api-request-shape", "shapeHash": str(tools), "shape": shape})
        self.lines.append({"type": "api-request", "shapeHash": str(tools)} | request)


def test_claude_code_gives_an_answer_once_with_its_last_counts(store):
    session = Transcript().turn(0, 0, 9000, ttl="1h").turn(10, 9000, 500)
    session.add("assistant", 20, message={"id": "x", "model": "<synthetic>", "usage": {"input_tokens": 0}})
    summary = store.load(jsonl(session.lines))
    assert (summary.calls, summary.bad) == (2, 0)
    assert "not a bill" in summary.notes[0]
    assert store.select(f"{COUNTS}, cache_write_long_tokens, start_us, duration_us, service", IN_TIME) == [
        (9003, 0, 9000, 50, 9000, START * 1e6, 2e6, "claude-code"),
        (9503, 9000, 500, 50, 0, (START + 10) * 1e6, 2e6, "claude-code"),
    ]


def test_an_answer_with_no_stop_reason_has_no_output_count(store):
    lines = Transcript().turn(0, 0, 9000).lines
    store.load(jsonl(lines[:-1]))
    assert store.select(COUNTS) == [(9003, 0, 9000, None)]
    with open_session(store.db) as session:
        facts = {it.label: it.value for it in summarize(verdicts(session)[0]).facts}
    assert facts["Whole bill"].startswith("at least $")
    store.load(jsonl([*lines, lines[1]]))
    assert store.select(COUNTS) == [(9003, 0, 9000, 50)]


def test_a_grown_file_and_a_fork_add_only_what_is_new(store):
    session = Transcript().turn(0, 0, 9000, tools=["read"])
    store.load(jsonl(session.lines[:-1]))
    store.load(jsonl(session.turn(10, 9000, 500, tools=["read"]).lines))
    fork = Transcript("b")
    fork.lines = [line | {"sessionId": "b"} for line in session.lines if "uuid" in line]
    store.load(jsonl(fork.turn(20, 9500, 100, tools=["read"]).lines))
    assert store.select("input_tokens, output_tokens, tool_count", IN_TIME) == [
        (9003, 50, 1),
        (9503, 50, 1),
        (9603, 50, 1),
    ]
    assert "SECRET" not in str(store.select("*", ""))


def test_a_background_call_takes_its_model_from_its_request(store):
    record = Transcript(isSidechain=True, agentId="model-calls")
    record.add("attachment", 0, attachment={"type": "model_call", "sent": {"model": "claude-sonnet-5"}})
    record.add("user", 0, message={"content": "SECRET"})
    usage = {"input_tokens": 20, "cache_read_input_tokens": 900}
    record.add("attachment", 5, attachment={"type": "model_call", "came": {"usage": usage}})
    store.load(jsonl(record.lines))
    assert store.select("route, model, input_tokens") == [("background", "claude-sonnet-5", 920)]


def test_a_bad_line_is_named_and_the_rest_is_kept(store):
    lines = Transcript().turn(0, 0, 9000).turn(10, 9000, 500).lines
    lines[3]["timestamp"] = "SECRET"
    summary = store.load(jsonl(lines) + '{"type": "user", "message": "SECRET')
    assert [it.line for it in summary.problems] == [5, 6, 7]
    assert "cut short" in summary.problems[-1].cause
    assert "SECRET" not in str(summary.problems)
    assert summary.calls == 1


def verdict_on(store, cli, *sessions):
    for session in sessions:
        store.load(jsonl(session.lines))
    done = cli("verdict", "--service", "claude-code", "--format", "json", "--db", store.db)
    return json.loads(done.stdout)["services"][0], done.stdout


def thirty_turns(session, pause_s, model="claude-sonnet-5"):
    """From 21,000 tokens to 50,000, with a pause before every third turn."""
    for turn in range(30):
        size = 20_000 + 1000 * turn
        read = 0 if turn == 0 or (turn % 3 == 0 and pause_s > 300) else size
        session.turn(turn // 3 * pause_s + turn % 3 * 10, read, size + 1000 - read, model=model)
    return session


def test_pauses_are_explained_and_the_long_ttl_is_priced_for_all_that_it_reaches(store, cli):
    verdict, text = verdict_on(
        store,
        cli,
        thirty_turns(Transcript("paused"), 900),
        thirty_turns(Transcript("steady"), 40, model="claude-haiku-4-5"),
        thirty_turns(Transcript("paused helper", isSidechain=True, agentId="1"), 900),
    )
    rewritten = sum(20_000 + 1000 * turn for turn in range(3, 30, 3))
    expired = [it for it in verdict["causes"] if it["cause"] != "first_seen"]
    assert {it["cause"] for it in expired} == {"expired"}
    assert sum(it["tokens"] for it in expired) == pytest.approx(2 * rewritten, rel=0.001)
    # A million tokens cost $2.50 to write for five minutes, $4 for an hour and $0.20 to read; Haiku's half.
    gained = (rewritten * (2.5 - 0.2) - 50_000 * (4 - 2.5)) / 1e6
    lost = 50_000 * (2 - 1.25) / 1e6
    assert verdict["plan"]["saving_usd"] == pytest.approx(2 * gained - lost, rel=0.002)
    advice = {it["route"]: it["advice"] for it in verdict["plan"]["changes"]}
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL=1h" in advice["main"]
    assert "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL=1h" in advice["subagent"]
    assert "not a bill" in text


def through_a_gateway(session, message_id):
    """It gives every answer the same id, and no request id."""
    for line in session.lines:
        if line["type"] == "assistant":
            del line["requestId"]
            line["message"]["id"] = message_id
    return session


@pytest.mark.parametrize("message_id", ["msg_1", "msg_" + "0" * 24])
def test_answers_that_a_gateway_gave_one_id_are_each_a_call(store, message_id):
    # The third turn is the second, asked again.
    first = Transcript().turn(0, 0, 9000).turn(10, 9000, 500).turn(20, 9000, 500)
    other = Transcript("b").turn(60, 0, 9000)
    fork = [line | {"sessionId": "c"} for line in through_a_gateway(first, message_id).lines]
    for lines in (first.lines[:-1], first.lines, through_a_gateway(other, message_id).lines, fork):
        store.load(jsonl(lines))
    assert store.select("input_tokens, output_tokens", IN_TIME) == [
        (9003, 50),
        (9503, 50),
        (9503, 50),
        (9003, 50),
    ]


def test_without_request_ids_an_answer_goes_on_behind_a_tools_result(store):
    session = Transcript()
    for seconds, tokens in ((0, 1000), (1, 1000), (5, 1200)):
        session.add("user", seconds, message={"content": [{"type": "tool_result"}]})
        usage = {"input_tokens": tokens, "output_tokens": 9}
        session.add(
            "assistant", seconds + 0.5, message={"id": "x", "stop_reason": "tool_use", "usage": usage}
        )
    store.load(jsonl(session.lines))
    assert store.select("input_tokens", IN_TIME) == [(1000,), (1200,)]


QWEN = {"parentUuid": None, "uuid": "u", "sessionId": "s", "timestamp": at(0), "cwd": "/", "version": "0.9"}
QWEN_SESSION = [
    QWEN | {"type": "user", "message": {"role": "user", "parts": [{"text": "Hi"}]}},
    QWEN
    | {"type": "assistant", "model": "qwen3-coder-plus", "message": {"role": "model", "parts": []}}
    | {"usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 900}},
]
TOTALS = {"input_tokens": 20, "cache_read_input_tokens": 900, "output_tokens": 5}
CLAUDE_RUN = [
    {"type": "system", "subtype": "init", "session_id": "s"},
    {"type": "assistant", "message": {"id": "m", "usage": TOTALS}, "session_id": "s", "uuid": "u"},
    {"type": "result", "subtype": "success", "num_turns": 7, "session_id": "s", "usage": TOTALS},
]
CODEX_RUN = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "turn.completed", "usage": {"input_tokens": 1000, "cached_input_tokens": 900}},
]
NOT_READ = {
    "qwen": (jsonl(QWEN_SESSION), "an agent that import does not know"),
    "claude json": (jsonl(CLAUDE_RUN[-1:]), "totals of an agent's runs"),
    "claude indented": (json.dumps(CLAUDE_RUN[-1], indent=2), "totals of an agent's runs"),
    "claude verbose": (json.dumps(CLAUDE_RUN), "totals of an agent's runs"),
    "claude stream": (jsonl(CLAUDE_RUN), "totals of an agent's runs"),
    "codex": (jsonl(CODEX_RUN), "totals of an agent's runs"),
}


@pytest.mark.parametrize("name", NOT_READ)
def test_other_agents_sessions_and_the_totals_of_runs_are_refused_whole(store, name):
    content, reason = NOT_READ[name]
    with pytest.raises(OtelCacheError, match=reason):
        store.load(content)
    [problem] = store.load(store.folder).problems
    assert reason in problem.cause
    assert not store.db.exists()


@pytest.mark.parametrize("field", ["num_turns", "duration_api_ms"])
def test_a_table_may_share_a_field_with_a_runs_totals(store, field):
    assert store.load(jsonl([{"time": at(0), field: 3, "prompt_tokens": 9}])).calls == 1


@pytest.mark.parametrize(
    ("root", "others"),
    [
        (".claude/projects", ["p/a/tool-results", "p/memory"]),
        (".gemini/tmp", ["p", "bin"]),
        ("copy", ["p/a/tool-results", "p/tool-outputs/session-a"]),
    ],
)
def test_what_an_agent_leaves_beside_its_sessions_is_passed_over(store, cli, root, others):
    left = [b"PK\x03\x04", "log".encode("utf-16"), jsonl(CLAUDE_RUN), "time,prompt_tokens\n5,10\n"]
    for other in others:
        (store.folder / root / other).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(left):
            store.file(content, f"{root}/{other}/{number}.txt")
    store.file(jsonl(Transcript().turn(0, 0, 9000).lines), f"{root}/p/a.jsonl")
    done = cli("import", store.folder / root, "--db", store.db)
    assert "(1 claude code file, 8 other files passed over): 1 call\n" in done.stdout


def test_cold_starts_lose_the_head_that_other_sessions_of_the_folder_read(store, cli):
    sessions = [Transcript(f"cold {number}").turn(900 * number, 0, 15_000) for number in range(20)]
    sessions.append(Transcript("warm").turn(900 * 19 + 60, 12_000, 3000))
    verdict, _ = verdict_on(store, cli, *sessions)
    assert [it["tokens"] for it in verdict["causes"] if it["cause"] == "expired"] == [19 * 12_000]
    written = 12_000 + 21 * 3000
    saved = (19 * 12_000 * (2.5 - 0.2) - written * (4 - 2.5)) / 1e6
    assert verdict["plan"]["saving_usd"] == pytest.approx(saved, rel=0.002)


def test_each_break_in_a_session_gets_its_cause(store, cli):
    plain = Transcript().turn(0, 0, 30_000).turn(10, 30_000, 1000)
    plain.turn(20, 0, 32_000, model="claude-opus-5").turn(30, 0, 33_000, model="claude-opus-5")
    plain.add("system", 35, subtype="compact_boundary", parentUuid=None, logicalParentUuid=plain.parent)
    plain.turn(40, 0, 8000, model="claude-opus-5")
    # A sub-agent in the same file starts a conversation of its own.
    plain.parent, plain.fields = None, {"isSidechain": True}
    plain.turn(50, 0, 5000)
    shaped = Transcript("b").turn(100, 0, 20_000, tools=["read"]).turn(110, 20_000, 500, tools=["read"])
    shaped.turn(120, 0, 24_000, tools=["read", "write"])
    # The third turn grows, yet reads just what the first one wrote.
    edited = (
        Transcript("c", cwd="/other").turn(200, 0, 10_000).turn(210, 10_000, 4000).turn(220, 10_000, 5000)
    )
    # After a pause, a prompt that has lost a little thinking misses mostly for the pause.
    edited.turn(230, 15_000, 600).turn(900, 0, 15_400)
    for session in (plain, shaped, edited):
        store.load(jsonl(session.lines))
    query = "SELECT call_number, arg_max(cause, tokens) AS cause FROM misses WHERE slice <> 'new' GROUP BY 1"
    rows = json.loads(cli("sql", query, "--format", "json", "--db", store.db).stdout)
    assert {row["call_number"]: row["cause"] for row in rows} == {
        3: "settings_changed",
        4: "unexplained",
        5: "history_trimmed",
        9: "tool_set_changed",
        12: "edited",
        14: "expired",
    }


def rollout(session, calls, *, from_s=0, records_from=None, **meta):
    """Each call is its input and its read. The events come twice, as they do in Codex's files."""

    def line(seconds, kind, **payload):
        return {"timestamp": at(from_s + seconds), "type": kind, "payload": payload}

    lines = [line(0, "session_meta", id=session, **meta), line(0, "turn_context", model="gpt-5")]
    lines.append(line(0, "event_msg", type="token_count", info=None))
    for number, (size, read) in enumerate(calls):
        seconds = 10 * number
        last = {"input_tokens": size, "cached_input_tokens": read, "output_tokens": 7}
        total = {"input_tokens": sum(size for size, _ in calls[: number + 1])}
        lines.append(line(seconds, "response_item", type="message", role="user", content="SECRET"))
        lines.append(line(seconds + 2, "response_item", type="function_call", arguments="SECRET"))
        if records_from is not None and number >= records_from:
            record = {"response_id": f"resp_{session}{number}", "usage": last, "thread_token_usage": total}
            lines.append(line(seconds + 2, "token_usage_record", **record))
        lines.append(line(seconds + 5, "response_item", type="function_call_output", output="SECRET"))
        info = {"last_token_usage": last, "total_token_usage": total}
        lines += [line(seconds + 5, "event_msg", type="token_count", info=info)] * 2
    return jsonl(lines)


@pytest.mark.parametrize("has_records", [False, True])
def test_codex_counts_a_call_once_though_a_sub_agent_repeats_it(store, has_records):
    calls = [(3000, 0), (4000, 2944)]
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "a"}}}
    child = {"source": spawned, "records_from": 2 if has_records else None}
    store.load(rollout("b", [*calls, (5000, 3968)], from_s=100, **child))
    assert store.load(rollout("a", calls, records_from=0 if has_records else None)).calls == 2
    store.load(rollout("unrelated", calls[:1], from_s=200))
    assert store.select(f"{COUNTS}, route, model, start_us / 1e6 - {START}, duration_us", IN_TIME) == [
        (3000, 0, 0, 7, "main", "gpt-5", 0, 2e6),
        (4000, 2944, 0, 7, "main", "gpt-5", 10, 2e6),
        (5000, 3968, 0, 7, "subagent", "gpt-5", 120, 2e6),
        (3000, 0, 0, 7, "main", "gpt-5", 200, 2e6),
    ]


@pytest.mark.parametrize("read", [-1, 10**30])
def test_codex_takes_no_count_that_a_call_cannot_have(store, read):
    summary = store.load(rollout("a", [(3000, 0), (4000, read)]))
    assert "too large for one call" in summary.problems[0].cause
    assert store.select(COUNTS) == [(3000, 0, 0, 7)]


def test_gemini_cli_gives_the_same_calls_as_a_document_and_as_lines(store):
    def answer(name, seconds, **tokens):
        message = {"id": name, "timestamp": at(seconds), "type": "gemini", "content": "SECRET"}
        return message | {"model": "gemini-2.5-flash", "tokens": tokens or None}

    session = {"sessionId": "a", "projectHash": "b"}
    question = {"id": "q", "timestamp": at(0), "type": "user", "content": "SECRET"}
    first = answer("one", 3, input=5000, cached=0, output=10, thoughts=5, tool=0)
    second = answer("two", 9, input=6000, cached=4096, output=10, thoughts=0, tool=200)
    lines = [
        session,
        question,
        answer("one", 3),
        first,
        first,
        {"$set": {"messages": [question, first, second]}},
    ]
    expected = [(5000, 0, 0, 15, "gemini-cli"), (6200, 4096, 0, 10, "gemini-cli")]
    for text in (jsonl(lines), json.dumps(session | {"messages": [question, first, second]}, indent=2)):
        assert store.load(text).calls == 2
        assert store.select(f"{COUNTS}, service", IN_TIME) == expected
    with pytest.raises(OtelCacheError, match="JSON"):
        store.load(text[:-20])


@pytest.mark.parametrize(("between", "cause"), [({"sessionId": "a"}, "edited"), ({}, "unexplained")])
def test_a_gemini_cli_history_that_misses_after_a_resume_was_edited(store, between, cause):
    def answer(number, total, read):
        message = {
            "id": str(number),
            "timestamp": at(10 * number),
            "type": "gemini",
            "model": "gemini-2.5-flash",
        }
        return message | {"tokens": {"input": total, "cached": read, "output": 5}}

    before = [{"sessionId": "a", "projectHash": "b"}, answer(1, 10_000, 0), answer(2, 20_000, 10_000)]
    store.load(jsonl([*before, {"$set": between}, answer(3, 21_000, 10_000), answer(4, 22_000, 21_000)]))
    with open_session(store.db) as session:
        assert {it.cause for it in verdicts(session)[0].causes} == {cause, "first_seen"}
