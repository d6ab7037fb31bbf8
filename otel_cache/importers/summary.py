"""The counts of what an import read, skipped and could not read."""

from collections import Counter
from dataclasses import dataclass, field

from otel_cache.call import Call
from otel_cache.importers.protocol import Problem, Refusal

MAX_PROBLEMS = 100
# With more calls than this, asking the store for copies adds little to the import's time.
_MAX_RESPONSE_IDS = 100_000


@dataclass
class Summary:
    """What became of a source's records."""

    calls: int = 0
    # Rows that add up calls, and do not say how many.
    uncounted_sums: int = 0
    without_usage: int = 0
    with_response_id: int = 0
    rejected: int = 0
    # Polls of background responses, and the management of explicit caches.
    supporting: int = 0
    not_inference: int = 0
    bad: int = 0
    # Rows whose response id an earlier row has too, in a file whose ids vary.
    repeated_ids: int = 0
    services: Counter[str | None] = field(default_factory=Counter)
    # A folder's files by kind. None counts those that were passed over.
    files: Counter[str | None] = field(default_factory=Counter)
    refused: int = 0
    hidden: int = 0
    # The first few, so that memory stays bounded.
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Of the first calls.
    response_ids: set[str] = field(default_factory=set)

    @property
    def may_hold_copies(self) -> bool:
        return self.with_response_id > len(self.response_ids)

    def count(self, call: Call) -> None:
        if call.outcome == "rejected":
            self.rejected += 1
        elif call.operation != "inference":
            self.supporting += 1
        else:
            self.calls += (call.summed_calls or 0) if call.is_sum else 1
            self.uncounted_sums += call.is_sum and not call.summed_calls
            self.services[call.service] += 1
            self.without_usage += call.input_tokens is None
            if call.response_id:
                self.with_response_id += 1
                if len(self.response_ids) < _MAX_RESPONSE_IDS:
                    self.response_ids.add(call.response_id)

    def report(self, problem: Problem) -> None:
        is_refusal = isinstance(problem, Refusal)
        self.refused += is_refusal
        self.bad += not is_refusal
        if is_refusal or len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)

    def add(self, other: "Summary") -> None:
        for name, value in vars(other).items():
            if value is not other.response_ids:
                setattr(self, name, getattr(self, name) + value)
        if len(self.response_ids) < _MAX_RESPONSE_IDS:
            self.response_ids |= other.response_ids
        # Those of the whole file come first, so that bad lines cannot hide that it is refused or cut short.
        self.problems.sort(key=lambda it: (not isinstance(it, Refusal), it.file or "", it.line or 0))
        del self.problems[MAX_PROBLEMS:]
        self.notes = list(dict.fromkeys(self.notes))
