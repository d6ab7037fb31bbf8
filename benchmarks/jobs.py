"""Each interface of the product, driven as its users drive it."""

import json
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import ENVIRONMENT, OTEL_CACHE, Cost, cpu_seconds, memory_mb, run
from tests.support import otlp


def app(scenario: str, size: int, rounds: int, *peers: str) -> tuple[dict, Cost]:
    cost = run(sys.executable, "-m", "benchmarks.app", scenario, size, rounds, "ours", *peers, peers=True)
    return json.loads(cost.output), cost


def on_new_store(*commands: tuple) -> Cost:
    with TemporaryDirectory() as db:
        costs = [run(*OTEL_CACHE, name, "--db", db, *arguments) for name, *arguments in commands]
    seconds, peaks, cpu_s, outputs = zip(*costs, strict=True)
    return Cost(sum(seconds), max(peaks), sum(cpu_s), "".join(outputs))


def on_store(db: Path, *arguments: object) -> Cost:
    """An argument can name a scratch directory as {scratch}."""
    with TemporaryDirectory() as scratch:
        return run(*OTEL_CACHE, *(str(each).format(scratch=scratch) for each in arguments), "--db", db)


def request_bodies(directory: Path, protocol: str) -> list[bytes]:
    if protocol == "json":
        return (directory / "spans.jsonl").read_bytes().splitlines()
    return [path.read_bytes() for path in sorted(directory.glob("*.pb"))]


@contextmanager
def receiver(protocol: str, signal: str = "traces"):
    """Gives a function that sends requests one after another, each acknowledged as durable."""
    options = ("--grpc-port", 0) if protocol == "grpc" else ()
    with TemporaryDirectory() as db, otlp.receiver(db, *options, env=ENVIRONMENT) as process:
        connect = _grpc(process.grpc) if protocol == "grpc" else _http(process.url, protocol, signal)
        with connect as send:

            def send_all(bodies) -> Cost:
                began, began_cpu_s = time.perf_counter(), cpu_seconds(process.pid)
                for body in bodies:
                    assert not send(body).strip(b"{}"), "the receiver rejected some"
                cpu_s = cpu_seconds(process.pid) - began_cpu_s
                return Cost(time.perf_counter() - began, memory_mb(process.pid, "VmHWM"), cpu_s)

            yield send_all


@contextmanager
def _http(url: str, protocol: str, signal: str):
    def send(body: bytes) -> bytes:
        connection.request("POST", f"/v1/{signal}", body, otlp.JSON if protocol == "json" else otlp.PROTOBUF)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()

    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        yield send


@contextmanager
def _grpc(address: str):
    import grpc

    with grpc.insecure_channel(address) as channel:
        yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
