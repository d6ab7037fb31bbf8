"""Writes a folder of Claude Code sessions, at about 10 KB a call."""

import json
import random
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from otel_cache.demo.text import prose

TURNS = 54
PROJECTS = 12
FIRST_DAY_S = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
WEEK_S, TTL_S = 7 * 86_400, 300
PAUSING_SHARE = 0.05


def _conversation(rng: random.Random):
    """Each line's time and own fields. An answer has a line for each of its blocks."""
    at_s, prompt_tokens = FIRST_DAY_S + rng.uniform(0, WEEK_S), 0
    result, said = prose("result", 660).replace(". ", '.\n"'), prose("answer", 120)
    for _ in range(TURNS):
        at_s += (pause_s := rng.uniform(400, 5000) if rng.random() < PAUSING_SHARE else rng.uniform(5, 40))
        read = prompt_tokens if pause_s < TTL_S else 0
        prompt_tokens += rng.randint(300, 3000) if prompt_tokens else rng.randint(15_000, 20_000)
        question = {"role": "user", "content": [{"type": "tool_result", "content": result}]}
        yield at_s, {"type": "user", "message": question, "toolUseResult": {"stdout": result}}
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": prompt_tokens - read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": prompt_tokens - read,
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": rng.randint(50, 900),
        }
        name = rng.randbytes(12).hex()
        answer = {"id": f"msg_{name}", "role": "assistant", "model": "claude-sonnet-4-6", "usage": usage}
        answer["content"] = [{"type": "text", "text": said}]
        for delay_s, stop_reason in [(1, None), (2, "tool_use")]:
            message = answer | {"stop_reason": stop_reason}
            yield at_s + delay_s, {"type": "assistant", "message": message, "requestId": f"req_{name}"}


def write(directory: Path, calls: int) -> None:
    rng = random.Random(calls)
    for number in range(calls // TURNS):
        session, parent, project = str(UUID(bytes=rng.randbytes(16))), None, f"project-{number % PROJECTS}"
        (directory / project).mkdir(exist_ok=True)
        shared = {"isSidechain": False, "cwd": f"/{project}", "sessionId": session, "version": "2.0.28"}
        with open(directory / project / f"{session}.jsonl", "w") as file:
            for at_s, own in _conversation(rng):
                timestamp = datetime.fromtimestamp(at_s, UTC).isoformat(timespec="milliseconds")
                line = {"parentUuid": parent, **shared, **own, "uuid": str(UUID(bytes=rng.randbytes(16)))}
                print(
                    json.dumps(line | {"timestamp": timestamp.replace("+00:00", "Z")}, separators=",:"),
                    file=file,
                )
                parent = line["uuid"]
