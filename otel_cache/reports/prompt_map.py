"""A workload's prompt part by part: what is read, what repeats, and what would repeat once stabilized."""

from collections import defaultdict

from msgspec import Struct, convert

from otel_cache.query.session import Session
from otel_cache.reports.workload import Workload, service_workloads


class Part(Struct, frozen=True):
    """Mean tokens a call. Each count includes the one before it: read, repeated, stable, all."""

    part: str
    tokens_read: float
    tokens_repeated: float
    tokens_stable: float
    tokens: float


class PromptMap(Struct, frozen=True):
    workload: Workload
    parts: list[Part]


def prompt_maps(session: Session) -> dict[str, list[PromptMap]]:
    """For each service, its workloads with hashes, costliest first."""
    parts = defaultdict(list)
    for row in session.rows("prompt_map"):
        if row["tokens"] >= 0.5:
            parts[row["workload"]].append(convert(row, Part, strict=False))
    return {
        service: [
            PromptMap(workload, parts[workload.workload])
            for workload in sorted(workloads, key=lambda it: (it.billed_usd or 0, it.calls), reverse=True)
            if workload.workload in parts
        ]
        for service, workloads in service_workloads(session).items()
    }
