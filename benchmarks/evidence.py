"""Compares the product with the truth on simulated and real traffic, at full size. See docs/evidence.md.

Example: python -m benchmarks.evidence DATA_DIRECTORY
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.closed_loop.mixtures import followed_plans, is_close, is_in_range
from tests.evidence import measures, traces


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
            f"with two markers: sequential model {modelled:.2%}, replay {replayed:.2%}"
        )


def recordings(data: Path, scratch: Path) -> None:
    rows = list(measures.recorded_predictions(scratch / "recordings", data))
    for label, explicit in (("explicit breakpoints", True), ("automatic caches", False)):
        judged = [row for row in rows if row[0].writer_in_file and row[0].explicit == explicit]
        print(f"Recordings, {label}: {sum(right for _, _, right in judged)} of {len(judged)} reads predicted")
        for each, read, right in judged:
            if not right:
                print(f"  {each.call.response_id}: reported {each.read_tokens}, predicted {read}")


def closed_loop(data: Path, scratch: Path) -> None:
    """The tests use other seeds."""
    plans = list(followed_plans(scratch / "mixtures", range(1000, 1300)).values())
    errors = sorted(abs(plan["saving_usd"] / real_usd - 1) for plan, real_usd in plans)
    close = sum(is_close(*pair) for pair in plans)
    held = sum(is_close(*pair) or is_in_range(*pair) for pair in plans)
    print(
        f"Closed loop: {len(plans)} plans, median error {median(errors):.2%}, largest {errors[-1]:.0%}; "
        f"{close} within 3%, {held - close} more within their range, "
        f"{sum(real_usd <= 0 for _, real_usd in plans)} saved nothing"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory that holds traces/ and exchanges/")
    data_directory = parser.parse_args().data
    with TemporaryDirectory() as directory:
        for measure in (closed_loop, recordings, mooncake, claude_code):
            measure(data_directory, Path(directory))
