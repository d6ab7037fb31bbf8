"""Prints promised against real savings on a llama.cpp server. See benchmarks/README.md.

Example: python -m tests.llama
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from otel_cache.hash_key import KEY_VARIABLE
from tests.closed_loop.judging import faults
from tests.llama.model import write_model
from tests.llama.server import TOKENIZER, why_unavailable
from tests.llama.trial import run_trial
from tests.llama.workloads import WORKLOADS

COLUMNS = ("Workload", "Calls", "Hit rate", "Cause", "Action", "Bill", "Promised", "Real", "Error")


def cells(trial):
    verdict, before = trial.verdict, trial.before
    hit_rates = " to ".join(f"{bill.hit_rate:.0%}" for bill in (before, trial.after) if bill)
    cause = next((f"`{row['cause']}`" for row in faults(verdict)), "none")
    found = [str(len(before.usages)), hit_rates, cause, f"`{verdict['action']}`", f"${before.usd:.2f}"]
    if not trial.after:
        return [*found, "", "", ""]
    promised, real = verdict["plan"]["saving_usd"], trial.real_saving_usd
    return [*found, f"${promised:.3f}", f"${real:.3f}", f"{promised / real - 1:+.1%}" if real else ""]


def print_row(row):
    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    if reason := why_unavailable():
        sys.exit(reason)
    # The figures depend a little on the key.
    os.environ[KEY_VARIABLE] = "evidence"
    with TemporaryDirectory() as scratch:
        model_file = write_model(Path(scratch, "tiny.gguf"), TOKENIZER)
        print_row(COLUMNS)
        print("|---" * len(COLUMNS) + "|")
        for name, workload in WORKLOADS.items():
            print_row([name, *cells(run_trial(workload, model_file, Path(mkdtemp(dir=scratch))))])
