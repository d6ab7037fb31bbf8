"""Times the same reports on DuckDB and on ClickHouse, over the same calls.

Usage: python -m benchmarks.clickhouse [CALLS] [clickhouse://HOST:PORT/NEW_DATABASE]

Without an address it runs chdb behind a loopback endpoint, on the same cores. It needs the dev extra.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import inputs
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.clickhouse.tables import spans_table
from tests.support import clickhouse_server

REPORTS = [["hit-rate"], ["gaps"], ["verdict"], ["verdict", "--service", "{service}"]]


def timed(*arguments):
    """The wall seconds of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "otel_cache", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        return "failed"
    return f"{time.perf_counter() - began:.1f} s"


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((f"{int(line.split()[1]) / 1e6:.1f} GB" for line in lines if "VmHWM" in line), "unknown")


def main(calls=10_000_000, address=None):
    with ExitStack() as held:
        scratch, embedded = Path(held.enter_context(TemporaryDirectory())), None
        if not address:
            (scratch / "chdb").mkdir()
            address, embedded = held.enter_context(clickhouse_server.running(scratch / "chdb"))
            os.environ["CLICKHOUSE_USER"] = clickhouse_server.USER
            os.environ["CLICKHOUSE_PASSWORD"] = clickhouse_server.PASSWORD
        local = inputs.store(calls)
        print(f"{calls:,} calls, {os.cpu_count()} cores\n\n| Work | DuckDB | ClickHouse |\n|---|--:|--:|")
        print(f"| Copy | | {timed('export', address, '--db', local)} |", flush=True)
        server = held.enter_context(closing(Server(address, session=True)))
        server.command(f"OPTIMIZE TABLE {spans_table(server)} FINAL")
        [(remote_bytes,)] = server.rows(
            f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '{server.database}'"
        )
        local_bytes = sum(path.stat().st_size for path in local.rglob("*.parquet"))
        print(f"| Bytes a call | {local_bytes / calls:.0f} | {remote_bytes / calls:.0f} |")
        [(service,)] = server.rows(f"SELECT min(service) FROM {spans_table(server)}")
        for report in REPORTS:
            words = [word.format(service=service) for word in report]
            times = [timed(*words, "--db", db, "--format", "json") for db in (local, address)]
            print(f"| `{' '.join(words)}` | {' | '.join(times)} |", flush=True)
        if embedded:
            print(f"| Peak memory of the server | | {peak_memory(embedded)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
