"""Measures otel-cache beside its peers, and prints Markdown tables. See benchmarks/README.md.

Example: python -m benchmarks --quick overhead ingest
"""

import argparse
import os
import platform
import sys
import time

from benchmarks import features, targets

TABLES = {"targets": targets, "features": features}


def _name(group) -> str:
    return group.__name__.replace("_", "-")


def _print_row(cells) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    names = [name for table, module in TABLES.items() for name in (table, *map(_name, module.GROUPS))]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"tables or groups of rows; by default all: {', '.join(names)}"
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of the data, and fewer rounds")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such rows: {', '.join(unknown)}")
    wanted, began = set(options.rows or TABLES), time.monotonic()
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores.")
    for table, module in TABLES.items():
        if groups := [group for group in module.GROUPS if wanted & {table, _name(group)}]:
            print()
            _print_row(module.HEADER)
            _print_row(["---"] * len(module.HEADER))
        for group in groups:
            for row in group(0.1 if options.quick else 1):
                _print_row(row)
    print(f"It took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
