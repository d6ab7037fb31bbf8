"""Shows whether memory levels off: python -m fuzz.soak exporter|run|serve --calls 400000

It prints the resident memory at each tenth of the calls, and fails if the second half added over 10 MB or the
store lacks a call. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import httpx

MOST_GROWTH_MB = 10
SPANS_A_REQUEST = 100


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def watch(work, steps, processes):
    readings = defaultdict(list)
    for step in range(1, steps + 1):
        work(step)
        if step * 10 // steps > (step - 1) * 10 // steps:
            for name, pid in processes.items():
                readings[name].append(resident_mb(pid))
    return readings


def _answer(request):
    number = request.headers["number"]
    usage = {"input_tokens": 20, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 80}
    message = {"type": "message", "id": f"msg_{number}", "usage": usage}
    events = [{"type": "message_start", "message": message}, {"type": "message_stop"}]
    stream = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return httpx.Response(200, content=iter(stream if int(number) % 2 else [json.dumps(message).encode()]))


def caller(prompt_bytes):
    """Every prompt, route and model is new. Half of the calls stream, and some are closed early."""
    import otel_cache

    client = httpx.Client(transport=httpx.MockTransport(_answer))
    text = "Answer kindly. " * (prompt_bytes // 15)
    turn = '{"role":"user","content":"Why?"},{"role":"assistant","content":"So."},'

    def call(number):
        body = (
            f'{{"model":"claude-{number}","system":"{number} {text}",'
            f'"messages":[{turn * (number % 8)}{{"role":"user","content":"{number}?"}}]}}'
        )
        asked = {"content": body, "headers": {"number": str(number)}}
        with (
            otel_cache.route(f"route-{number}"),
            client.stream("POST", "http://127.0.0.1/v1/messages", **asked) as response,
        ):
            next(response.iter_raw()) if number % 50 == 1 else response.read()

    return call


def soak_exporter(db, calls, prompt_bytes):
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from otel_cache import CacheInstrumentor, DuckDBSpanExporter

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(DuckDBSpanExporter(db)))
    meters = MeterProvider([InMemoryMetricReader()])
    CacheInstrumentor().instrument(tracer_provider=provider, meter_provider=meters)
    call = caller(prompt_bytes)

    def work(number):
        call(number)
        # With no network to wait for, the calls would overrun the processor's queue.
        if number % 500 == 0 or number == calls:
            provider.force_flush()
        # The first delivery takes memory once, and must not fall in the second half of a short soak.
        while number == calls // 3 and not any(Path(db).rglob("*.parquet*")):
            time.sleep(0.1)

    return watch(work, calls, {"application": os.getpid()})


def soak_run(db, calls, prompt_bytes):
    source = (
        "import json, os; from fuzz.soak import caller, watch; "
        "processes = dict(application=os.getpid(), run=os.getppid()); "
        f"print(json.dumps(watch(caller({prompt_bytes}), {calls}, processes)))"
    )
    command = [sys.executable, "-m", "otel_cache", "run", "--db", db, "--", sys.executable, "-c", source]
    return json.loads(subprocess.check_output(command))


def soak_serve(db, calls, prompt_bytes):
    """Every request has a new service, and every span a new model. One request in ten is damaged too."""
    from tests.support.otlp import CHAT, JSON, PROTOBUF, as_protobuf, receiver, request, span

    with receiver(db) as server, httpx.Client(base_url=server.url, timeout=60) as client:

        def work(step):
            numbers = range(step * SPANS_A_REQUEST, (step + 1) * SPANS_A_REQUEST)
            spans = (span(number, CHAT | {"gen_ai.request.model": f"m{number}"}) for number in numbers)
            body = request(*spans, service=f"service-{step}")
            body, headers = (as_protobuf(body), PROTOBUF) if step % 2 else (body, JSON)
            client.post("/v1/traces", content=body, headers=headers).raise_for_status()
            if step % 10 == 0:
                assert client.post("/v1/traces", content=body[:-9], headers=headers).status_code == 400

        return watch(work, calls // SPANS_A_REQUEST, {"serve": server.pid})


def main():
    soaks = {"exporter": soak_exporter, "run": soak_run, "serve": soak_serve}
    parser = argparse.ArgumentParser(prog="python -m fuzz.soak", description=__doc__)
    parser.add_argument("way", choices=soaks)
    parser.add_argument("--calls", type=int, default=400_000, help="a multiple of 1,000")
    parser.add_argument("--prompt-bytes", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as db:
        readings = soaks[options.way](db, options.calls, options.prompt_bytes)
        from otel_cache.store import open_store

        with closing(open_store(db).open_engine()) as engine:
            [stored] = engine.fetch("SELECT count(*) AS calls FROM stored_calls")
    for name, sizes in readings.items():
        print(f"{name}, MB: {' '.join(f'{size:.1f}' for size in sizes)}")
    print(f"stored {stored['calls']:,} of {options.calls:,} calls")
    growth = max(sizes[-1] - max(sizes[:5]) for sizes in readings.values())
    sys.exit(1 if growth > MOST_GROWTH_MB or stored["calls"] != options.calls else 0)


if __name__ == "__main__":
    main()
