"""Each speed target, measured beside its peer. `scale` is 1, or a tenth in quick mode."""

import sys
from functools import cache, partial
from typing import NamedTuple

from benchmarks import inputs, jobs
from benchmarks.measure import OTEL_CACHE, Cost, best, run

HEADER = ("Work", "otel-cache", "Peer", "Result", "Target", "")

_STARTUP = """
import time
from opentelemetry.sdk.trace import TracerProvider, export
def resident_mb():
    return int(open("/proc/self/status").read().partition("VmRSS:")[2].split()[0]) / 1024
provider = TracerProvider()
{before}
held, began = resident_mb(), time.perf_counter()
{work}
print(time.perf_counter() - began, resident_mb() - held)
"""
_PARSE = """
import pathlib, sys, timeit
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest as Request
bodies = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).glob("*.pb")]
print(min(timeit.repeat("for body in bodies: Request.FromString(body)", globals=globals(), number=1)), 0)
"""
_AGGREGATE = """
import sys, duckdb
print(duckdb.execute(
    "SELECT service, count(*), sum(cache_read_tokens) / sum(input_tokens), sum(cache_write_tokens) "
    "FROM read_parquet(?) GROUP BY service", [sys.argv[1] + "/data/*.parquet"]).fetchall())
"""


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    result: str
    target: str
    verdict: str


def duration(seconds: float) -> str:
    if abs(seconds) < 0.002:
        return f"{seconds * 1e6:,.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _at_most(work: str, value: float, limit: float, unit: str, ours: str = "", peer: str = "") -> Row:
    result = f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"
    return Row(
        work, ours, peer, result, f"at most {limit:,g}{unit}", "met" if value <= limit else "**missed**"
    )


def _ratio(work: str, ours_s: float, peer: str, peer_s: float, limit: float) -> Row:
    return _at_most(work, ours_s / peer_s, limit, "x", duration(ours_s), f"{peer}: {duration(peer_s)}")


def _timed_inside(program: str, *arguments) -> Cost:
    return Cost(*map(float, run(sys.executable, "-c", program, *arguments).output.split()))


def overhead(scale):
    cases = [
        ("4 KB", "", 4000, 0.9),
        ("400 KB", "", 400_000, 1.3),
        ("500-chunk stream", "-stream", 500, 0.12),
    ]
    for label, kind, size, limit in cases:
        for sdk in ("anthropic", "openai"):
            added = jobs.app(sdk + kind, size, max(round(50 * scale), 10), f"official-{sdk}")[0]["added_s"]
            work = f"CPU added to an `{sdk}` call, {label}"
            yield _ratio(work, added["ours"], "official GenAI", added[f"official-{sdk}"], limit)


def recorder(scale):
    for scenario, label in [("anthropic", ""), ("anthropic-named", ", with a new name in each prompt")]:
        found, _ = jobs.app(scenario, 100_000, max(round(50 * scale), 10), "cacheeconomics")
        ours, peer = found["added_s"].values()
        yield _ratio(f"CPU added to an `anthropic` call, 100 KB{label}", ours, "cacheeconomics", peer, 0.2)


def startup(scale):
    ours = (
        "from otel_cache import CacheInstrumentor; CacheInstrumentor().instrument(tracer_provider=provider)"
    )
    base = "from opentelemetry.instrumentation.instrumentor import BaseInstrumentor"
    for label, before in [("the OpenTelemetry SDK", ""), ("that SDK and `openai`", "import openai")]:
        programs = (_STARTUP.format(before=before, work=work) for work in (ours, base))
        cost, floor = best(5, *(partial(_timed_inside, program) for program in programs))
        work, peer = f"Import and instrument, beyond {label}", "`BaseInstrumentor` alone: "
        yield _at_most(work, cost.seconds * 1000, 50, " ms", peer=peer + duration(floor.seconds))
        yield _at_most("Its memory", cost.peak_mb, 10, " MB", peer=f"{peer}{floor.peak_mb:.1f} MB")


@cache
def _analysed_log(calls: int, rounds: int = 3) -> list[Cost]:
    logs = inputs.logs(calls)
    # The log spans months, and the peer reads them all.
    ours = partial(jobs.on_new_store, ("import", logs / "ours.jsonl"), ("verdict", "--since", "2026-01-01"))
    options = (logs / "peer.jsonl", "--from", "bodies", "--allow-unreconciled")
    peer = partial(run, sys.executable, "-m", "cacheeconomics", "analyze", *options, peers=True)
    return best(rounds, ours, peer)


def _faster(calls: int, costs: list[Cost], least: int) -> Row:
    ours, peer = (cost.seconds for cost in costs)
    times = [f"{duration(it.seconds)}, {duration(it.cpu_s)} of CPU" for it in costs]
    figures = times[0], f"cacheeconomics: {times[1]}", f"{peer / ours:.1f}x faster", f"at least {least}x"
    verdict = "met" if peer / ours >= least else "**missed**"
    return Row(f"`import` and `verdict`, {calls:,} logged calls", *figures, verdict)


def log(scale):
    yield _faster(calls := round(30_000 * scale), _analysed_log(calls), 5)


def long_log(scale):
    yield _faster(calls := round(300_000 * scale), _analysed_log(calls, rounds=1), 7)


def sessions(scale):
    folder = inputs.claude_projects(round(50_000 * scale))
    megabytes = sum(path.stat().st_size for path in folder.rglob("*.jsonl")) / 1e6
    peer = partial(run, sys.executable, "-m", "kvleak", "--path", folder, peers=True)
    ours, theirs = best(3, partial(jobs.on_new_store, ("import", folder)), peer)
    yield _ratio(
        f"CPU to import {megabytes:,.0f} MB of Claude Code sessions", ours.cpu_s, "kvleak", theirs.cpu_s, 1
    )


def verdict(scale):
    logged, calls = round(30_000 * scale), round(1_000_000 * scale)
    [usual] = best(2, partial(jobs.on_store, inputs.store(calls), "verdict"))
    peer = _analysed_log(logged)[1].seconds
    yield _ratio(f"`verdict`, {calls:,} calls", usual.seconds, f"cacheeconomics on {logged:,}", peer, 1)
    yield _at_most("Its memory", usual.peak_mb, 1500, " MB")


def largest(scale):
    calls = round(1_000_000 * scale)
    usual, large = (jobs.on_store(inputs.store(size), "verdict") for size in (calls, calls * 10))
    yield _ratio(f"`verdict`, {calls * 10:,} calls", large.seconds, "a tenth of them", usual.seconds, 12)
    yield _at_most("Its memory", large.peak_mb, 4000, " MB")


def hit_rate(scale):
    db = inputs.store(calls := round(10_000_000 * scale))
    ours, bare = best(
        3, partial(jobs.on_store, db, "hit-rate"), partial(run, sys.executable, "-c", _AGGREGATE, db)
    )
    yield _ratio(f"`hit-rate`, {calls:,} calls", ours.seconds, "bare DuckDB", bare.seconds, 3)


def ingest(scale):
    requests = inputs.otlp_requests(10)
    bodies, parse = jobs.request_bodies(requests, "protobuf"), partial(_timed_inside, _PARSE, requests)
    with jobs.receiver("protobuf") as send_all:
        ours, bare = (cost.seconds for cost in best(10, partial(send_all, bodies), parse))
    spans = len(bodies) * inputs.BATCH_SPANS
    rates = f"{spans / ours:,.0f} spans/s", f"parsing only: {spans / bare:,.0f} spans/s"
    yield _at_most("Durable OTLP ingest over HTTP", ours / bare, 20, "x", *rates)


def size(scale):
    calls = round(1_000_000 * scale)
    stored = sum(path.stat().st_size for path in inputs.store(calls).rglob("*") if path.is_file())
    yield _at_most("Compacted size of a call", stored / calls, 200, " bytes")


def cli(scale):
    helped, judged = best(
        5, partial(run, *OTEL_CACHE, "--help"), partial(jobs.on_store, inputs.store(1000), "verdict")
    )
    yield _at_most("`--help`", helped.seconds, 0.25, " s")
    yield _at_most("`verdict`, 1,000 calls", judged.seconds, 0.74, " s")


GROUPS = (overhead, recorder, startup, log, long_log, sessions, verdict, largest, hit_rate, ingest, size, cli)
