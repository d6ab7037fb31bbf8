"""Workloads drawn at random from every shape and fault, so that the loop also meets what nobody planned."""

import random

from otel_cache.demo.text import code, prose
from tests.closed_loop import alterations as alter
from tests.closed_loop.judging import judge, real_saving
from tests.closed_loop.scenarios import BEDROCK, GPT, GPT_CHAT
from tests.support.workloads import Workload, calls_of, clock, run

ALTERATIONS = [
    *[None] * 5,
    *(alter.document_block, alter.few_shot, alter.retrieved_context),
    *(alter.own_system_block, alter.one_of_five_documents, alter.sliding_window),
    *(alter.dense_document_block, alter.own_system_prompt),
    # Shared text ends inside a block, so these call for a split.
    *(alter.document_inline, alter.dense_document_inline, alter.own_system_ending),
]


def mixture(seed):
    pick = random.Random(seed).choice
    target = pick([{}, {}, {}, BEDROCK, GPT, GPT_CHAT, {"model": "claude-sonnet-5-5"}])
    ttl = "30m" if target in (GPT, GPT_CHAT) else pick(["5m", "5m", "1h"])
    turns, gap_s, pause_s = pick([1, 1, 3, 8]), pick([5, 60, 250, 700, 2500]), pick([20, 20, 250, 900])
    return Workload(
        f"f{seed}",
        **target,
        turns=turns,
        conversations=pick([40, 70]) // turns + 2,
        gap_s=(gap_s / 2, gap_s * 1.5),
        pause_s=(pause_s / 2, pause_s * 1.5),
        tools=pick([0, 0, 4, 12]),
        system_tokens=pick([300, 1500, 5000]),
        question_tokens=pick([30, 300, 1500]),
        markers=dict.fromkeys(pick([(), ("system",), ("last",), ("system", "last")]), ttl),
        volatile=pick([None, None, None, clock, alter.request_id]),
        alter=pick(ALTERATIONS),
        fan_out=pick([1, 1, 1, 1, 5]),
        question=pick([prose, prose, prose, code]),
    )


def followed_plans(db, seeds):
    """For each seed whose verdict has a plan: the plan, and what following it really saved."""
    logs = {seed: run(mixture(seed)) for seed in seeds}
    verdicts = judge(db, [call for log in logs.values() for call in calls_of(log)])
    return {
        seed: (plan, real_saving(log, plan["changes"]))
        for seed, log in logs.items()
        if (plan := verdicts[log[0].send.service]["plan"])
    }
