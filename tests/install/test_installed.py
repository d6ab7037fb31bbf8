import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import loopback_requests as requests
from tests.support.apps import environment, stored, write_app
from tests.support.loopback import Loopback

WITH_THE_SDK = """
    import anthropic
    client = anthropic.Anthropic(api_key="dummy")
    for _ in range(5):
        client.messages.create(**json.load(open("request.json")))
"""


def execute(directory, *command, text=None, **variables):
    done = subprocess.run(
        command, cwd=directory, env=environment(**variables), input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def check_the_verdict(installed, directory, provider):
    command = [installed / "otel-cache", "verdict", "--service", "support", "--format", "json"]
    [verdict] = json.loads(execute(directory, *command, OTEL_CACHE_DB="store").stdout)["services"]
    assert (verdict["calls"], verdict["status"], verdict["coverage"]) == (5, "paying", "complete")
    assert verdict["input_cost_usd"] == pytest.approx(
        sum(answer.usage.cost_usd for answer in provider.served)
    )


def test_the_wheel_does_the_main_job(newest, tmp_path):
    with Loopback() as provider:
        app = write_app(tmp_path, provider.url, WITH_THE_SDK)
        command = [newest / "otel-cache", "run", "--service", "support", "--", newest / "python", app]
        done = execute(tmp_path, *command, OTEL_CACHE_DB="store", ANTHROPIC_BASE_URL=provider.url)
    assert done.stderr.endswith("Next: otel-cache verdict --service support\n")
    check_the_verdict(newest, tmp_path, provider)


WITH_AN_OLD_SDK = """
    ask("httpx"), ask("httpx")
    from opentelemetry import trace
    from opentelemetry.sdk import trace as sdk, version
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from otel_cache import CacheInstrumentor, DuckDBSpanExporter

    trace.set_tracer_provider(provider := sdk.TracerProvider())
    provider.add_span_processor(BatchSpanProcessor(DuckDBSpanExporter("exported")))
    CacheInstrumentor().instrument()
    with trace.get_tracer("app").start_as_current_span("GET", attributes={"http.route": "/ask"}):
        ask("httpx"), ask("httpx"), ask("httpx")
    print(version.__version__)
"""


def test_an_install_from_git_works_beside_a_year_old_sdk(year_old, tmp_path):
    with Loopback() as provider:
        app = write_app(tmp_path, provider.url, WITH_AN_OLD_SDK)
        command = [year_old / "otel-cache", "run", "--service", "support", year_old / "python", app]
        done = execute(tmp_path, *command, OTEL_CACHE_DB="store", OTEL_EXPORTER_OTLP_ENDPOINT=provider.url)

    assert done.stdout.startswith("1.39.")
    assert done.stderr.count("\n") == 1, done.stderr
    forwarded = b"".join(request.body for request in provider.received if request.path == "/v1/traces")
    assert (forwarded.count(b"otel_cache.api"), forwarded.count(b"http.url")) == (2, 2)
    exported = [(row["response_id"], row["route"]) for row in stored(tmp_path / "exported")]
    assert exported == [(answer.id, "/ask") for answer in provider.served[2:]]
    check_the_verdict(year_old, tmp_path, provider)


def test_sigterm_ends_a_gevent_app_that_has_the_exporter(newest):
    source = """if True:
        from gevent import monkey

        monkey.patch_all()
        import os, subprocess, time, otel_cache

        otel_cache.DuckDBSpanExporter()
        subprocess.Popen(["sh", "-c", f"sleep 0.5; kill {os.getpid()}"])
        time.sleep(60)
    """
    done = subprocess.run([newest / "python", "-c", source], capture_output=True, text=True, timeout=120)
    assert done.returncode == -signal.SIGTERM
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "family",
    [
        pytest.param("opentelemetry.instrumentation.genai", id="official"),
        pytest.param("opentelemetry.instrumentation", id="OpenLLMetry", marks=pytest.mark.slow),
        pytest.param("openinference.instrumentation", id="OpenInference", marks=pytest.mark.slow),
    ],
)
def test_beside_another_instrumentation_we_add_no_count_and_store_each_call_once(family, newest, tmp_path):
    with Loopback() as provider:
        job = {
            name.lower(): getattr(requests, name)
            for name in ("MESSAGES", "CHAT", "CHAT_STREAM", "RESPONSES", "CONVERSE")
        }
        job |= {"family": family, "url": provider.url, "bedrock": requests.bedrock_options(provider.url)}
        app = Path(__file__).with_name("neighbours_app.py")
        done = execute(tmp_path, newest / "python", app, text=json.dumps(job | {"db": "store"}))

    seen = [json.loads(line) for line in done.stdout.splitlines()]
    assert (len(seen), done.stderr) == (len(provider.served), "")
    assert [call for call in seen if len(call["carriers"]) != 1 or not call["counters"]] == []
    assert [call for call in seen if "otel_cache" in call["counters"] and len(call["counters"]) > 1] == []
    rows = stored(tmp_path / "store")
    found = [(row["input_tokens"], row["cache_read_tokens"], row["cache_write_tokens"]) for row in rows]
    assert found == [requests.truth(answer) for answer in provider.served]
    assert {(row["outcome"], row["key_id"] is None) for row in rows} == {("complete", False)}


ONLY = """
    for absent in {"httpx", "httpx2", "botocore", "aiohttp", "urllib3"} - set(sys.argv[1:]):
        sys.modules[absent] = None
    from opentelemetry.sdk.trace import TracerProvider, export
    from otel_cache import CacheInstrumentor

    provider = TracerProvider()
    names = export.ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")
    provider.add_span_processor(export.SimpleSpanProcessor(names))
    CacheInstrumentor().instrument(tracer_provider=provider)
    assert not any(map(sys.modules.get, [*sys.argv[1:], "duckdb", "arro3", "typer", "genai_prices"]))
    for client in sys.argv[1:]:
        ask(client)
"""


@pytest.mark.parametrize("clients", [[], ["httpx"], ["httpx2"], ["httpx", "httpx2"]], ids=str)
def test_whichever_clients_are_installed_are_traced(clients, tmp_path):
    with Loopback() as provider:
        done = execute(tmp_path, sys.executable, write_app(tmp_path, provider.url, ONLY), *clients)
    assert done.stdout == "chat claude-sonnet-4-6\n" * len(clients)
    watched = "httpx, httpx2, botocore, aiohttp, urllib3, dspy"
    warning = f"otel-cache will record nothing: none of {watched} is installed.\n"
    assert done.stderr == ("" if clients else warning)
