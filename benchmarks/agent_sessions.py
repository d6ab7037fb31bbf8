"""Coding agents' sessions: as each agent's files, and as Claude Code's log events."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from benchmarks.other_tools import rfc3339
from otel_cache.demo.text import prose
from tests.support import otlp

TURNS = 54
PROJECTS = 12
FIRST_DAY_S = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
WEEK_S, TTL_S, ANSWER_S = 7 * 86_400, 300, 2
PAUSING_SHARE = 0.05
CONTEXT_TOKENS = 200_000
CLAUDE, UNCACHED_TOKENS = "claude-sonnet-4-6", 3
CLAUDE_CODE_SCOPE = "com.anthropic.claude_code.events"
# With these a call takes about 10 KB of Claude Code's file.
RESULT, SAID = prose("result", 660).replace(". ", '.\n"'), prose("answer", 120)


@dataclass(frozen=True, kw_only=True)
class Turn:
    name: str
    at_s: float
    read: int
    written: int
    output: int

    @property
    def request_id(self) -> str:
        return f"req_{self.name}"


@dataclass(frozen=True)
class Session:
    id: str
    project: str
    turns: list[Turn]


def _turns(rng: random.Random, count: int) -> Iterator[Turn]:
    at_s, prompt = FIRST_DAY_S + rng.uniform(0, WEEK_S), 0
    for _ in range(count):
        at_s += (pause_s := rng.uniform(400, 5000) if rng.random() < PAUSING_SHARE else rng.uniform(5, 40))
        prompt = prompt if prompt < CONTEXT_TOKENS else 0
        read = prompt if pause_s < TTL_S else 0
        prompt += rng.randint(300, 3000) if prompt else rng.randint(15_000, 20_000)
        name, output = rng.randbytes(12).hex(), rng.randint(50, 900)
        yield Turn(name=name, at_s=at_s, read=read, written=prompt - read, output=output)


def sessions(calls: int, turns: int = TURNS) -> Iterator[Session]:
    rng = random.Random(calls)
    for number in range(calls // turns):
        yield Session(
            str(UUID(bytes=rng.randbytes(16))), f"project-{number % PROJECTS}", [*_turns(rng, turns)]
        )


def _claude_code_lines(turn: Turn):
    """An answer has a line for each of its blocks."""
    question = {"role": "user", "content": [{"type": "tool_result", "content": RESULT}]}
    yield turn.at_s, {"type": "user", "message": question, "toolUseResult": {"stdout": RESULT}}
    usage = {
        "input_tokens": UNCACHED_TOKENS,
        "cache_read_input_tokens": turn.read,
        "cache_creation_input_tokens": turn.written,
        "cache_creation": {"ephemeral_5m_input_tokens": turn.written, "ephemeral_1h_input_tokens": 0},
        "output_tokens": turn.output,
    }
    answer = {"id": f"msg_{turn.name}", "role": "assistant", "model": CLAUDE, "usage": usage}
    answer["content"] = [{"type": "text", "text": SAID}]
    for delay_s, stop_reason in [(ANSWER_S / 2, None), (ANSWER_S, "tool_use")]:
        message = answer | {"stop_reason": stop_reason}
        yield turn.at_s + delay_s, {"type": "assistant", "message": message, "requestId": turn.request_id}


def claude_code(session: Session):
    shared = {
        "isSidechain": False,
        "cwd": f"/{session.project}",
        "sessionId": session.id,
        "version": "2.0.28",
    }
    rng, parent = random.Random(session.id), None
    for turn in session.turns:
        for at_s, own in _claude_code_lines(turn):
            uuid = str(UUID(bytes=rng.randbytes(16)))
            yield {"parentUuid": parent, **shared, **own, "uuid": uuid, "timestamp": rfc3339(at_s)}
            parent = uuid


def codex(session: Session):
    def line(at_s, kind, **payload):
        return {"timestamp": rfc3339(at_s), "type": kind, "payload": payload}

    yield line(session.turns[0].at_s, "session_meta", id=session.id, cli_version="0.177.4", source="cli")
    yield line(session.turns[0].at_s, "turn_context", model="gpt-5")
    total = 0
    for turn in session.turns:
        prompt, end_s = turn.read + turn.written, turn.at_s + ANSWER_S
        usage = {"input_tokens": prompt, "cached_input_tokens": turn.read, "output_tokens": turn.output}
        total += prompt
        info = {"last_token_usage": usage, "total_token_usage": {"input_tokens": total}}
        yield line(turn.at_s, "response_item", type="function_call_output", output=RESULT)
        yield line(end_s, "response_item", type="message", role="assistant", content=[{"text": SAID}])
        yield line(end_s, "event_msg", type="token_count", info=info)


def gemini_cli(session: Session):
    yield {"sessionId": session.id, "projectHash": session.project, "kind": "main"}
    for turn in session.turns:
        yield {"id": f"{turn.name}-user", "timestamp": rfc3339(turn.at_s), "type": "user", "content": RESULT}
        yield {
            "id": turn.name,
            "timestamp": rfc3339(turn.at_s + ANSWER_S),
            "type": "gemini",
            "content": SAID,
            "model": "gemini-2.5-pro",
            "tokens": {"input": turn.read + turn.written, "cached": turn.read, "output": turn.output},
        }


# By the kind that `import` takes them for.
WRITERS = {"claude-code": claude_code, "codex": codex, "gemini-cli": gemini_cli}


def write(directory: Path, kind: str, calls: int, turns: int = TURNS) -> None:
    for session in sessions(calls, turns):
        (directory / session.project).mkdir(exist_ok=True)
        with open(directory / session.project / f"{session.id}.jsonl", "w") as file:
            file.writelines(json.dumps(line, separators=",:") + "\n" for line in WRITERS[kind](session))


def log_events(session: Session) -> bytes:
    """One OTLP request. Each call comes with the event of a tool's result, which is no call."""
    events = []
    for turn in session.turns:
        counts = {
            "input_tokens": UNCACHED_TOKENS,
            "cache_read_tokens": turn.read,
            "cache_creation_tokens": turn.written,
            "output_tokens": turn.output,
            "duration_ms": ANSWER_S * 1000,
        }
        labels = {"session.id": session.id, "model": CLAUDE, "query_source": "sdk"}
        labels["request_id"] = turn.request_id
        end_ns = round((turn.at_s + ANSWER_S) * 1e9)
        events.append(otlp.event("api_request", labels | counts, end_ns))
        events.append(otlp.event("tool_result", {"session.id": session.id, "tool_name": "Read"}, end_ns))
    return otlp.logs_request(*events, service="claude-code", scope=CLAUDE_CODE_SCOPE)
