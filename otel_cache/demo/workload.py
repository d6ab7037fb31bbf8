"""Seeded traffic: what an application sends, and the exchange log that a simulated provider makes of it."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from otel_cache.demo.prompt import MESSAGES, Prompt, message, text_block
from otel_cache.demo.provider import Provider, Usage
from otel_cache.demo.rendering import Json
from otel_cache.demo.text import prose, tool

Range = tuple[float, float]

_MS_PER_OUTPUT_TOKEN = 12
_FAN_OUT_SPACING_S = 0.01


@dataclass(frozen=True)
class Send:
    """One request, and the reply that it will get."""

    service: str
    start_s: float
    url: str
    body: Json
    route: str | None = None
    version: str | None = None
    ttft_s: float = 1
    reply: str = "Done."
    conversation: str = ""


class Turn(NamedTuple):
    """`shared` is a text key for the whole workload, and `own` one for this conversation."""

    shared: str
    own: str
    conversation: int
    number: int
    start_s: float


class LogEntry(NamedTuple):
    """A line of an exchange log, and the truth behind it."""

    record: Json
    response_id: str
    usage: Usage
    send: Send


def clock(turn: Turn) -> str:
    return f"The time is {datetime.fromtimestamp(turn.start_s, UTC):%Y-%m-%dT%H:%M:%SZ}.\n"


@dataclass(frozen=True)
class Workload:
    """Conversations over one system prompt. With one turn each, they are one-off calls."""

    service: str
    route: str | None = None
    version: str | None = None
    url: str = MESSAGES
    model: str = "claude-sonnet-5"
    settings: Json = field(default_factory=dict)
    seed: str = ""

    tools: int = 0
    system_tokens: int = 3000
    question_tokens: int = 60
    reply_tokens: int = 150
    question: Callable[[str, int], str] = prose
    # The TTLs of the breakpoints, by place; see Prompt.mark.
    markers: dict[str, str] = field(default_factory=dict)
    # Changes each prompt before it is marked.
    alter: Callable[[Prompt, Turn], None] | None = None

    # 2026-12-14, a Monday.
    start_s: float = 1_797_206_400
    conversations: int = 60
    turns: int = 1
    gap_s: Range = (10, 40)
    pause_s: Range = (15, 60)
    fan_out: int = 1

    # A line that changes at the top of the system prompt.
    volatile: Callable[[Turn], str] | None = None

    def sends(self) -> Iterator[Send]:
        shared = f"{self.service}/{self.seed}"
        rng = random.Random(f"{shared}/{self.start_s}")
        opening_s = self.start_s
        for conversation in range(self.conversations):
            opening_s += rng.uniform(*self.gap_s) if conversation % self.fan_out == 0 else _FAN_OUT_SPACING_S
            own, start_s = f"{shared}/{self.start_s}/{conversation}", opening_s
            history: list[tuple[str, str]] = []
            for number in range(self.turns):
                turn = Turn(shared, own, conversation, number, start_s)
                question = self.question(f"{own}/{number}", int(self.question_tokens * rng.uniform(0.5, 1.5)))
                reply = prose(f"{own}/{number}/reply", int(self.reply_tokens * rng.uniform(0.5, 1.5)))
                history.append(("user", question))
                prompt = self.prompt(turn, history)
                if self.alter:
                    self.alter(prompt, turn)
                for place, ttl in self.markers.items():
                    prompt.mark(place, ttl)
                yield self.send(prompt, turn, reply)
                history.append(("assistant", reply))
                start_s += rng.uniform(*self.pause_s)

    def send(self, prompt: Prompt, turn: Turn, reply: str) -> Send:
        return Send(
            service=self.service,
            start_s=turn.start_s,
            url=prompt.url.format(model=prompt.model),
            body=prompt.body(),
            route=self.route,
            version=self.version,
            reply=reply,
            conversation=turn.own,
        )

    def prompt(self, turn: Turn, history: list[tuple[str, str]]) -> Prompt:
        """Before it is altered and marked."""
        rules = (self.volatile(turn) if self.volatile else "") + prose(turn.shared, self.system_tokens)
        return Prompt(
            url=self.url,
            model=self.model,
            tools=[tool(f"{turn.shared}/tool/{number}") for number in range(self.tools)],
            system=[text_block(rules)] if self.system_tokens else [],
            messages=[message(role, text) for role, text in history],
            settings=dict(self.settings),
        )


def exchange(send: Send, provider: Provider) -> LogEntry:
    answer = provider.call(send.url, send.body, send.start_s, ttft_s=send.ttft_s, reply=send.reply)
    record = {
        "time": send.start_s,
        "url": send.url,
        "request": send.body,
        "response": answer.body,
        "service": send.service,
        "route": send.route,
        "version": send.version,
        "ttft_ms": send.ttft_s * 1000,
        "duration_ms": send.ttft_s * 1000 + answer.usage.output_tokens * _MS_PER_OUTPUT_TOKEN,
    }
    return LogEntry(record, answer.id, answer.usage, send)
