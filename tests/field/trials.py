"""Each case gets a verdict, and is sent again to its own cache with the plan followed.

Example: python -m tests.field.trials 1 2 3
"""

import json
import os
import sys
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from otel_cache.hash_key import KEY_VARIABLE, load_hash_key
from otel_cache.importers.exchange_log import read_exchange
from tests.closed_loop.advice import follow
from tests.closed_loop.draft import Request, is_reply
from tests.closed_loop.judging import judge, summary
from tests.field.caches import FIRST_TOKEN_S, URLS, Call, bill, log
from tests.field.cases import CASES


class Trial(NamedTuple):
    rows: list
    verdict: dict
    # With the plan followed, and with the remedy that the case knows.
    followed_rows: list
    remedied_rows: list

    @property
    def real_usd(self):
        return bill(self.rows) - bill(self.followed_rows)

    @property
    def remedy_usd(self):
        return bill(self.rows) - bill(self.remedied_rows)


def _opens_a_conversation(call):
    return not any(map(is_reply, call.body.get("messages") or call.body["input"]))


def followed(calls, changes):
    conversations = accumulate(map(_opens_a_conversation, calls))
    requests = [
        Request(
            number=number,
            url=URLS[call.model],
            route=None,
            start_s=call.seconds,
            ttft_s=FIRST_TOKEN_S,
            body=call.body,
            conversation=f"conversation {conversation:d}",
            upstream=call.upstream,
        )
        for number, (call, conversation) in enumerate(zip(calls, conversations, strict=True))
    ]
    edited = follow(sorted(requests, key=lambda it: it.start_s), json.dumps(changes))
    return [Call(it.start_s, calls[it.number].model, it.body, it.upstream) for it in edited]


def verdicts_of(db, logs):
    """No two of the logs may share text, or the product takes them to share a cache."""
    key = load_hash_key()
    return judge(db, [read_exchange(row, key) for rows in logs for row in rows])


def trials(db, seeds):
    """By service, which is the case's name and the seed."""
    cases = {f"{name}-{seed}": (case, seed) for name, case in CASES.items() for seed in seeds}
    calls = {service: case.calls(seed) for service, (case, seed) in cases.items()}
    logs = {service: log(service, own) for service, own in calls.items()}
    verdicts, tried = verdicts_of(db, logs.values()), {}
    for service, (case, seed) in cases.items():
        rows, plan = logs[service], verdicts[service]["plan"]
        tried[service] = Trial(
            rows=rows,
            verdict=verdicts[service],
            followed_rows=log(service, followed(calls[service], plan["changes"])) if plan else rows,
            remedied_rows=log(service, case.calls(seed, mended=True)) if case.action else rows,
        )
    return tried


if __name__ == "__main__":
    os.environ.setdefault(KEY_VARIABLE, "evidence")
    with TemporaryDirectory() as scratch:
        for name, trial in trials(Path(scratch), sys.argv[1:] or [1]).items():
            told = summary(trial.verdict, trial.real_usd)
            print(f"{name}: the known remedy saves ${trial.remedy_usd:.4f}\n{told}")
