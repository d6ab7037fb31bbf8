"""What became of a file's lines."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.call import Call

MAX_PROBLEMS = 100

# Called with the number of the file's bytes that have been read.
OnProgress = Callable[[int], None]


class Problem(NamedTuple):
    # None where the cause lies in no one line.
    line: int | None
    cause: str


@dataclass
class Summary:
    calls: int = 0
    without_usage: int = 0
    without_model: int = 0
    rejected: int = 0
    # Polls of background responses, and the management of explicit caches.
    supporting: int = 0
    not_inference: int = 0
    bad: int = 0
    services: Counter[str | None] = field(default_factory=Counter)
    # The first few, so that memory stays bounded.
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the file could not be read to its end.
    damage: str = ""

    def count(self, call: Call) -> None:
        if call.outcome == "rejected":
            self.rejected += 1
        elif call.operation != "inference":
            self.supporting += 1
        else:
            self.calls += 1
            self.services[call.service] += 1
            self.without_usage += call.input_tokens is None
            self.without_model += call.model is None

    def report(self, line: int | None, cause: str) -> None:
        self.bad += 1
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(line, cause))

    def add(self, later: "Summary") -> None:
        for name, value in vars(later).items():
            setattr(self, name, getattr(self, name) + value)
        self.problems.sort(key=lambda problem: problem.line or 0)
        del self.problems[MAX_PROBLEMS:]
