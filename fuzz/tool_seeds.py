"""Other tools' files and log events to start from, made as the tests of their readers make them."""

import gzip
import json

from tests.importing import test_other_tools as tools
from tests.importing import test_sessions as sessions
from tests.importing import test_usage_reports as reports
from tests.otlp import test_events as events
from tests.support.otlp import as_protobuf

# Few enough for a file to stay within the fuzzer's limit.
_TEXT_CHARACTERS = 60


def _shortened(value):
    if isinstance(value, dict):
        return {name: _shortened(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_shortened, value))
    return value[:_TEXT_CHARACTERS] if isinstance(value, str) else value


def _lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def _in_every_form(wrapper, *records):
    """Lines, an array, an API's page and CSV."""
    alone = [_lines(record) for record in records]
    tables = [tools.as_csv(record).encode() for record in records]
    return [*alone, *tables, _lines(records), _lines({wrapper: records})]


def archives():
    contents = [
        ({"text": tools.BODY.decode()}, "identity"),
        ({"text": tools.encoded(tools.BODY), "encoding": "base64"}, "identity"),
        ({"text": json.dumps([gzip.compress(tools.BODY).hex()]), "_isBinary": True}, "gzip"),
    ]
    return [tools.archive(*content).encode() for content in contents]


def bedrock_logs():
    record = tools.bedrock()
    event = {"ingestionTime": 1, "message": json.dumps(record)}
    chunks = [{"type": "message_start", "message": tools.RESPONSE}, {"type": "message_stop"}]
    stream = tools.bedrock(operation="InvokeModelWithResponseStream", output={"outputBodyJson": chunks})
    insights = {"results": [[{"field": "@message", "value": event["message"]}]]}
    return [*map(_lines, (record, stream, insights)), *_in_every_form("events", event)]


def litellm_logs():
    spend_log = tools.litellm(
        call_type="anthropic_messages",
        request_id="a",
        spend=0.01,
        proxy_server_request=tools.REQUEST,
        response=tools.RESPONSE,
    )
    return _in_every_form("data", tools.litellm(), tools.litellm(call_type="aresponses"), spend_log)


def langfuse_exports():
    metadata = {"scope": {"name": "test"}, "attributes": events.CHAT, "resourceAttributes": {"a": "b"}}
    from_span = tools.langfuse(usageDetails={"input": 20, "output": 7, "total": 27}, metadata=metadata)
    return _in_every_form("data", tools.langfuse(), from_span)


def claude_code_sessions():
    plain = sessions.Transcript().turn(0, 0, 900).turn(400, 900, 80, ttl="1h")
    plain.add("system", 500, subtype="compact_boundary")
    with_requests = sessions.Transcript().turn(0, 0, 900, tools=["a"]).turn(9, 0, 80, tools=["a", "b"])
    return [_lines(*_shortened(transcript.lines)) for transcript in (plain.turn(600, 0, 80), with_requests)]


def codex_sessions():
    calls = [(3000, 0), (4000, 2944)]
    return [
        sessions.rollout("a", calls).encode(),
        sessions.rollout("b", calls, records_from=1, forked_from_id="a").encode(),
    ]


def gemini_cli_sessions():
    session = {"sessionId": "a", "projectHash": "b", "kind": "main"}
    question = {"id": "q", "timestamp": sessions.at(0), "type": "user", "content": "Why?"}
    tokens = {"input": 6000, "cached": 4096, "output": 10, "thoughts": 5, "tool": 200}
    answer = {"type": "gemini", "model": "gemini-2.5-flash", "tokens": tokens}
    messages = [question, *(answer | {"id": str(at), "timestamp": sessions.at(at)} for at in (3, 9))]
    return [
        _lines(session, *messages, session, {"$set": {"messages": messages}}),
        json.dumps(session | {"messages": messages}, indent=1).encode(),
    ]


def usage_reports():
    openai = reports.openai(1, {"input_tokens": 900, "input_audio_tokens": 5, "completion_window": "2h"})
    return [_lines(reports.FIRST, reports.SECOND), _lines(reports.page(openai)), _lines([openai])]


def log_events_json():
    return list(map(events.logs_of, events.EVENTS))


def log_events_protobuf():
    return list(map(as_protobuf, log_events_json()))


# By the kind that `import` takes them for.
FILES = {
    "har": archives,
    "bedrock-log": bedrock_logs,
    "litellm-log": litellm_logs,
    "langfuse-export": langfuse_exports,
    "claude-code": claude_code_sessions,
    "codex": codex_sessions,
    "gemini-cli": gemini_cli_sessions,
    "usage-report": usage_reports,
}
