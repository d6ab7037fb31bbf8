"""The two halves of the loop: calls get a verdict, and a log is sent again with its advice followed."""

import json
from dataclasses import replace

from otel_cache.advice.verdict import verdicts
from otel_cache.query.session import open_session
from tests.closed_loop import advice
from tests.closed_loop.draft import Request
from tests.support.workloads import bill, send_all, store

NO_FAULT = ("first_seen",)
REPAIRS = set(advice.REPAIRS)
# The causes that blame what the application sends.
ACCUSATIONS = {
    *("volatile_value", "volatile_text", "reordered", "tool_set_changed"),
    *("edited", "history_trimmed", "scope_changed", "settings_changed"),
}


def judge(db, calls, **options):
    with open_session(store(db, calls), since="2026-01-01", **options) as session:
        found = verdicts(session)
    return {it.service: it.as_json() | {"findings": it.findings} for it in found}


def rerun(log, changes, **provider_options):
    """The follower of the advice gets the changes as JSON, and of each call only what its sender knows."""
    sends = [entry.send for entry in log]
    requests = [
        Request(
            number=number,
            url=send.url,
            route=send.route,
            start_s=send.start_s,
            ttft_s=send.ttft_s,
            body=entry.record["request"],
            conversation=send.conversation,
            headers=entry.record.get("request_headers"),
            upstream=entry.record["response"].get("provider"),
        )
        for number, (send, entry) in enumerate(zip(sends, log, strict=True))
    ]
    edited = [
        replace(
            sends[it.number],
            url=it.url,
            start_s=it.start_s,
            body=it.body,
            headers=it.headers,
            reply="" if it.is_refresh else sends[it.number].reply,
        )
        for it in advice.follow(requests, json.dumps(changes))
    ]
    return send_all(edited, **provider_options)


def real_saving(log, changes, **provider_options):
    return bill(log) - bill(rerun(log, changes, **provider_options))


def is_close(promise, real_usd):
    return abs(promise["saving_usd"] - real_usd) <= 0.03 * real_usd


def is_near(promised_usd, real_usd, bill_usd):
    """The tolerance for a repair, whose tokens are estimated from sizes."""
    return abs(promised_usd - real_usd) <= max(0.05 * real_usd, 0.015 * bill_usd)


def is_in_range(promise, real_usd):
    return promise["saving_low_usd"] <= real_usd <= promise["saving_high_usd"]


def has_split(promise):
    return any(it["byte"] for change in promise["changes"] for it in change["edit"].get("breakpoints", ()))


def has_padding(promise):
    return any(change["action"] == "lengthen_prefix" for change in promise["changes"])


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


def summary(verdict, real_usd):
    """Two lines: what was found, and how the plan turned out."""
    bill_usd, plan = verdict["input_cost_usd"], verdict["plan"]
    causes = (f"{row['cause']} at {row['where']} ${row['cost_usd']:.4f}" for row in faults(verdict))
    found = f"  bill ${bill_usd:.4f}; causes: {', '.join(causes) or 'none'}\n  "
    if not plan:
        return found + verdict["action"]
    low, promised, high = (plan[f"saving{end}_usd"] for end in ("_low", "", "_high"))
    rough = "IN RANGE" if is_in_range(plan, real_usd) else "WRONG"
    return found + (
        f"{' + '.join(step['action'] for step in plan['steps'])}: promised ${promised:.4f} "
        f"({low:.4f} to {high:.4f}), real ${real_usd:.4f}: "
        f"{'near' if is_near(promised, real_usd, bill_usd) else rough}"
    )
