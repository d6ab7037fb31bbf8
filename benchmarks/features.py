"""Every other feature through its interface, at one size and at ten or a hundred times that."""

import re
import shutil
import sys
from functools import partial
from itertools import cycle, islice
from tempfile import TemporaryDirectory

from benchmarks import agent_sessions, inputs, jobs, other_tools
from benchmarks.faults import FAULTS
from benchmarks.measure import OTEL_CACHE, Cost, run
from benchmarks.targets import duration

HEADER = ("Work", "Sizes", "Small", "Large", "Growth in time", "CPU", "Growth in CPU", "Peak MB")
_AGENT_CALLS = 500 * agent_sessions.TURNS

_ENDURANCE = """
import sys
from opentelemetry.sdk.metrics import MeterProvider, export as readers
from opentelemetry.sdk.trace import TracerProvider, export
from benchmarks.scenarios import new_messages, plain_http
from otel_cache import CacheInstrumentor, DuckDBSpanExporter
provider = TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(DuckDBSpanExporter(sys.argv[1])))
meters = MeterProvider([readers.InMemoryMetricReader()])
CacheInstrumentor().instrument(tracer_provider=provider, meter_provider=meters)
send, requests = plain_http(lambda number: new_messages(3, number))
for _, request in zip(range(int(sys.argv[2])), requests):
    send(**request)
"""


def _growth(work, unit, large_size, measure, factor=10):
    sizes = round(large_size / factor) or 1, round(large_size)
    small, large = map(measure, sizes)
    return (
        work,
        f"{sizes[0]:,} and {sizes[1]:,} {unit}",
        duration(small.seconds),
        duration(large.seconds),
        f"{large.seconds / small.seconds:.1f}x for {sizes[1] / sizes[0]:.0f}x",
        f"{duration(small.cpu_s)}, {duration(large.cpu_s)}",
        f"{large.cpu_s / small.cpu_s:.1f}x" if small.cpu_s else "",
        f"{small.peak_mb:,.0f}, {large.peak_mb:,.0f}",
    )


def _added(scenario, rounds, unit_size, size):
    found, cost = jobs.app(scenario, size * unit_size, rounds)
    added_s = found["added_s"]["ours"]
    return Cost(added_s, cost.peak_mb, cpu_s=added_s)


def clients(scale):
    for scenario, label in {
        "responses": "OpenAI Responses",
        "gemini": "Gemini, on loopback",
        "converse": "botocore Converse, on loopback",
        "invoke": "botocore InvokeModel, on loopback",
        "async": "async `anthropic`, on loopback",
        "aiohttp": "aiohttp, on loopback",
        "requests": "`requests` and urllib3, on loopback",
    }.items():
        yield _growth(f"CPU added: {label}", "KB", 400, partial(_added, scenario, 10, 1000), factor=100)


def extremes(scale):
    # A chunk of the stream has about 125 bytes.
    for scenario, label, unit, unit_size, size in [
        ("messages", "messages never seen before", "messages", 1, 10_000),
        ("tools", "tools never seen before", "tools", 1, 1000),
        ("images", "images never seen before", "MB", 1, 30),
        ("long-stream", "a long stream", "MB", 8000, 100),
    ]:
        yield _growth(f"CPU added: {label}", unit, size, partial(_added, scenario, 3, unit_size))


def _received(protocol, spans):
    bodies = jobs.request_bodies(inputs.otlp_requests(10), protocol)
    with jobs.receiver(protocol) as send_all:
        return send_all(islice(cycle(bodies), spans // inputs.BATCH_SPANS))


def receivers(scale):
    for protocol, label, batches in [
        ("protobuf", "protobuf", 1000),
        ("json", "JSON", 100),
        ("grpc", "gRPC", 100),
    ]:
        spans = batches * scale * inputs.BATCH_SPANS
        yield _growth(f"`serve`: OTLP {label}", "spans", spans, partial(_received, protocol))


def importers(scale):
    def otlp_file(spans):
        return inputs.otlp_requests(spans // inputs.BATCH_SPANS) / "spans.jsonl"

    for label, calls, file in [
        ("exchange log", 30_000, lambda calls: inputs.logs(calls) / "ours.jsonl"),
        ("gzipped exchange log", 30_000, lambda calls: inputs.logs(calls) / "ours.jsonl.gz"),
        ("usage table", 300_000, lambda calls: inputs.usage_table(calls) / "usage.csv"),
        ("OTLP JSON file", 100 * inputs.BATCH_SPANS, otlp_file),
    ]:
        measure = partial(lambda file, size: jobs.on_new_store(("import", file(size))), file)
        yield _growth(f"`import`: {label}", "calls", calls * scale, measure)


def _imported(make_input, kind, calls):
    """Fails unless the input is told for that kind, and read whole."""
    with make_input(calls) as path:
        cost = jobs.on_new_store(("import", path))
    assert re.search(f"{kind.replace('-', ' ')}.*: {calls:,} ", cost.output), cost.output
    return cost


def tool_files(scale):
    for label, (kind, write) in other_tools.FILES.items():
        measure = partial(_imported, partial(inputs.file_of_tool, write), kind)
        yield _growth(f"`import`: {label}", "records", 30_000 * scale, measure)


def session_files(scale):
    def one_session(kind, calls):
        return inputs.session_files(kind, calls, turns=calls)

    for kind in agent_sessions.WRITERS:
        for label, make_input in {"a folder": inputs.session_files, "one session": one_session}.items():
            measure = partial(_imported, partial(make_input, kind), kind)
            yield _growth(f"`import`: `{kind}`, {label}", "calls", _AGENT_CALLS * scale, measure)


def log_events(scale):
    def received(protocol, calls):
        with jobs.receiver(protocol, "logs") as send_all:
            return send_all(jobs.request_bodies(inputs.log_events(calls), protocol))

    def verdict(calls):
        return jobs.on_new_store(("import", inputs.log_events(calls) / "spans.jsonl"), ("verdict",))

    def with_session_files(calls):
        with inputs.session_files("claude-code", calls) as folder:
            events = inputs.log_events(calls) / "spans.jsonl"
            cost = jobs.on_new_store(("import", events, folder), ("verdict", "--since", "2000-01-01"))
        # Each call has both records, and must count once.
        assert f" {calls:,} " in cost.output.partition("Status")[2], cost.output
        return cost

    for label, measure in {
        "`serve`: log events as protobuf": partial(received, "protobuf"),
        "`serve`: log events as JSON": partial(received, "json"),
        "`import` and `verdict`: log events": verdict,
        "The same with their session files": with_session_files,
    }.items():
        yield _growth(label, "calls", _AGENT_CALLS * scale, measure)


def repairs(scale):
    def verdict(name, size):
        cost = jobs.on_store(inputs.store_with_fault(name, size), "verdict", "--format", "json")
        assert f'"{FAULTS[name].finds}"' in cost.output, f"{name} at {size} has no {FAULTS[name].finds}"
        return cost

    for name, fault in FAULTS.items():
        label = f"`verdict`: {name.replace('-', ' ')}"
        yield _growth(label, fault.unit, fault.large_size * scale, partial(verdict, name))


def reports(scale):
    for command in [
        ("explain",),
        ("gaps",),
        ("compare", "1.4.2", "1.5.0", "--service", "support"),
        ("check", "--min-hit-rate", "0"),
        ("report", "--output", "{scratch}/report.html"),
        ("export", "{scratch}/calls.parquet"),
        ("export", "{scratch}/calls.duckdb"),
        ("sql", "SELECT model, sum(input_cost_usd) FROM calls GROUP BY model"),
    ]:
        label = (
            f"`export` to {command[1].rpartition('.')[2]}" if command[0] == "export" else f"`{command[0]}`"
        )
        measure = partial(lambda command, calls: jobs.on_store(inputs.store(calls), *command), command)
        yield _growth(label, "calls", 1_000_000 * scale, measure)


def _scattered(segments):
    # On a copy, as the report compacts them.
    with TemporaryDirectory() as db:
        return jobs.on_store(
            shutil.copytree(inputs.scattered_store(segments), db, dirs_exist_ok=True), "verdict"
        )


def stores(scale):
    def many_services(services):
        return jobs.on_store(inputs.store(services * 350, services // 6), "verdict")

    def one_prompt(calls):
        return jobs.on_store(inputs.store(calls, 1, True), "verdict")

    yield _growth("`verdict`: uncompacted segments of 10 calls", "segments", 3000 * scale, _scattered)
    yield _growth("`verdict`: many services", "services", 1020 * scale, many_services)
    yield _growth("`verdict`: one prompt in every call", "calls", 1_000_000 * scale, one_prompt)


def endurance(scale):
    def calls(count, launch):
        with TemporaryDirectory() as db:
            return run(*launch(db), sys.executable, "-c", _ENDURANCE, db, count)

    yield _growth(
        "A whole app, with metrics and the exporter",
        "calls",
        100_000 * scale,
        partial(calls, launch=lambda db: ()),
    )
    under_run = partial(calls, launch=lambda db: (*OTEL_CACHE, "run", "--db", db, "--"))
    yield _growth("The same under `run`", "calls", 10_000 * scale, under_run)


GROUPS = (
    clients,
    extremes,
    receivers,
    log_events,
    importers,
    tool_files,
    session_files,
    reports,
    repairs,
    stores,
    endurance,
)
