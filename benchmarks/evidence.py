"""Compares the product with the truth on simulated and real traffic, at full size. See benchmarks/README.md.

Example: python -m benchmarks.evidence DATA_DIRECTORY
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from otel_cache.hash_key import KEY_VARIABLE
from tests.closed_loop import fault_mixtures
from tests.closed_loop.judging import REPAIRS, advised, has_padding, has_split, is_close, is_in_range
from tests.closed_loop.mixtures import followed_plans
from tests.evidence import measures, traces

# The tests use other seeds.
SEEDS = range(1000, 1300)
HEALTHY_SEEDS = range(1000, 1036)


def mooncake(data: Path, scratch: Path) -> None:
    for name in ("conversation", "synthetic"):
        requests = list(traces.mooncake(data, name))
        shares = measures.reusable_shares(measures.load(scratch / name, traces.unmarked_log(name, requests)))
        for ttl_s in (300, 3600):
            exact = traces.exact_share(requests, ttl_s)
            print(f"Mooncake {name}, {ttl_s} s: exact {exact:.2%}, gaps {shares[ttl_s]:.2%}")


def claude_code(data: Path, scratch: Path) -> None:
    requests = list(traces.weka(data))
    for ttl, ttl_s in (("5m", 300), ("1h", 3600)):
        db = measures.load(scratch / ttl, traces.marked_log("claude-code", requests, ttl))
        exact, share = traces.exact_share(requests, ttl_s), measures.reusable_shares(db)[ttl_s]
        modelled, replayed = measures.hit_rates(db)
        print(
            f"Claude Code, {ttl_s} s: exact {exact:.2%}, gaps {share:.2%}; "
            f"with two breakpoints: sequential model {modelled:.2%}, replay {replayed:.2%}"
        )


def recordings(data: Path, scratch: Path) -> None:
    rows = list(measures.recorded_predictions(scratch / "recordings", data))
    selections = {
        "writer in the recording": lambda call: call.writer_in_file,
        "  of which read nothing": lambda call: call.writer_in_file and not call.read_tokens,
        "writer of any model and tools": lambda call: call.any_writer_in_file,
        "all that read": lambda call: call.read_tokens,
    }
    for label, explicit in (("explicit breakpoints", True), ("other caches", False)):
        own = [row for row in rows if row[0].explicit == explicit]
        print(f"Recordings, {label}:")
        for selection, counts in selections.items():
            rights = [right for each, _, right in own if counts(each)]
            print(f"  {selection}: {sum(rights)} of {len(rights)} predicted")
        for each, read, right in own:
            if each.writer_in_file and not right:
                print(f"  {each.call.response_id}: reported {each.read_tokens}, predicted {read}")


def closed_loop(data: Path, scratch: Path) -> None:
    kinds = defaultdict(list)
    for plan, real_usd in followed_plans(scratch / "mixtures", SEEDS).values():
        kind = "split" if has_split(plan) else "padding" if has_padding(plan) else "others"
        kinds[kind].append((plan, real_usd))
        kinds["all"].append((plan, real_usd))
    for kind, plans in sorted(kinds.items()):
        close = sum(is_close(*pair) for pair in plans)
        held = sum(is_close(*pair) or is_in_range(*pair) for pair in plans)
        errors = [abs(plan["saving_usd"] / real_usd - 1) for plan, real_usd in plans]
        widths = [
            (plan["saving_high_usd"] - plan["saving_low_usd"]) / plan["saving_usd"] for plan, _ in plans
        ]
        print(
            f"Closed loop, {kind}: {len(plans)} plans, {close} within 3%, {held - close} only in range, "
            f"{len(plans) - held} outside, {sum(real_usd <= 0 for _, real_usd in plans)} saved nothing; "
            f"median error {median(errors):.2%}, largest {max(errors):.0%}; range width median "
            f"{median(widths):.1%}, 90th percentile {quantiles(widths, n=10, method='inclusive')[-1]:.0%}"
        )


def reported_faults(data: Path, scratch: Path) -> None:
    tried = fault_mixtures.trials(scratch / "faults", map(fault_mixtures.mixture, SEEDS))
    planned = [trial for trial in tried if trial.plan]
    print(f"Reported faults: {len(tried)} mixtures, {len(planned)} with a plan")
    for action in ("all", *sorted(REPAIRS)):
        own = [it for it in planned if action in ("all", *(step["action"] for step in it.plan["steps"]))]
        near = sum(it.is_near for it in own)
        held = sum(it.is_near or is_in_range(it.plan, it.real_usd) for it in own)
        print(
            f"  {action}: {len(own)} plans, {near} within 5% or 1.5% of the bill, "
            f"{held - near} only in range, {len(own) - held} outside, "
            f"{sum(it.real_usd <= 0 for it in own)} saved nothing"
        )
    healthy = fault_mixtures.trials(scratch / "healthy", map(fault_mixtures.look_alike, HEALTHY_SEEDS))
    repaired = sum(bool(advised(it.verdict) & REPAIRS) for it in healthy)
    print(f"  healthy look-alikes: {repaired} of {len(healthy)} get a repair")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory that holds traces/ and exchanges/")
    data_directory = parser.parse_args().data
    # A few keyed bits decide which values are taken to vary, so the figures depend a little on the key.
    os.environ[KEY_VARIABLE] = "evidence"
    with TemporaryDirectory() as directory:
        for measure in (closed_loop, reported_faults, recordings, mooncake, claude_code):
            measure(data_directory, Path(directory))
