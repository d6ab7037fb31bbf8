"""The product's side of the loop: calls go into a store, and verdicts come out."""

from otel_cache.advice.verdict import verdicts
from otel_cache.query.session import open_session
from tests.support.workloads import store

NO_FAULT = ("first_seen",)


def judge(db, calls, **options):
    with open_session(store(db, calls), since="2026-01-01", **options) as session:
        found = verdicts(session)
    return {it.service: it.as_json() | {"findings": it.findings} for it in found}


def faults(verdict, share=0.02):
    """The causes other than new content that cost more than `share` of the bill, dearest first."""
    floor = share * verdict["input_cost_usd"]
    found = [row for row in verdict["causes"] if row["cause"] not in NO_FAULT and row["cost_usd"] > floor]
    return sorted(found, key=lambda row: -row["cost_usd"])


def tokens_of(verdict, cause):
    return sum(row["tokens"] for row in verdict["causes"] if row["cause"] == cause)


def advised(verdict):
    """Every action that the verdict recommends, alone or in its plan."""
    steps = verdict["plan"]["steps"] if verdict["plan"] else []
    return {row["action"] for row in verdict["fixes"] + steps}
