"""The demo's fleet over one working week: a healthy service, and one for each common fault."""

from collections.abc import Iterator
from dataclasses import replace

from otel_cache.demo.prompt import RESPONSES, Prompt, text_block
from otel_cache.demo.text import code, prose
from otel_cache.demo.workload import Turn, Workload, clock

HOUR_S = 3600
DAYS = 5
# The service whose deploy put a clock at the top of its system prompt, and the day of that deploy.
REGRESSED_SERVICE = "support"
DEPLOY_DAY = 2


def _attach_contract(prompt: Prompt, turn: Turn) -> None:
    prompt.messages[0]["content"].insert(0, text_block(prose(f"{turn.own}/contract", 9000)))


def _workloads(day: int) -> Iterator[tuple[float, Workload]]:
    """Each with the hour at which its day starts."""
    opus = Workload("", model="claude-opus-4-8", markers={"system": "5m"})
    head_and_tail = {"system": "5m", "last": "5m"}
    deployed = day >= DEPLOY_DAY

    support = replace(opus, service=REGRESSED_SERVICE, route="POST /chat", markers=head_and_tail, tools=4)
    support = replace(support, system_tokens=9000, conversations=40, turns=4, gap_s=(100, 280))
    yield 9, replace(support, version="1.5.0" if deployed else "1.4.2", volatile=clock if deployed else None)

    agent = replace(opus, service="coding-agent", route="agent_step", version="3.1.0", markers=head_and_tail)
    agent = replace(agent, tools=10, system_tokens=6000, question=code, question_tokens=1100)
    yield 10, replace(agent, conversations=4, turns=18, gap_s=(150, 290), pause_s=(5, 90))

    review = replace(opus, service="contract-review", route="POST /ask", markers={}, alter=_attach_contract)
    yield 13, replace(review, system_tokens=1500, conversations=10, turns=5, gap_s=(300, 1500))

    triage = Workload("ticket-triage", route="classify", url=RESPONSES, model="gpt-6-sol", system_tokens=7000)
    yield 8, replace(triage, question_tokens=400, conversations=110, gap_s=(30, 500))

    alerts = replace(
        opus, service="alert-summary", route="summarize", system_tokens=11_000, question_tokens=500
    )
    yield 0, replace(alerts, conversations=42, gap_s=(700, 3200))

    evals = replace(opus, service="nightly-evals", route="grade", model="claude-sonnet-5", system_tokens=8000)
    yield 2, replace(evals, question_tokens=700, conversations=32, fan_out=32)


def fleet() -> Iterator[Workload]:
    for day in range(DAYS):
        for hour, workload in _workloads(day):
            yield replace(workload, start_s=workload.start_s + (24 * day + hour) * HOUR_S)
