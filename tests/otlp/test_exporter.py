import json
import logging
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_cache import DuckDBSpanExporter
from tests.support.otlp import CHAT, stored

APP = f"""
import os, signal, sys, time
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from otel_cache import DuckDBSpanExporter

def set_up():
    provider = TracerProvider()
    exporter = DuckDBSpanExporter(sys.argv[1])
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1e6))
    return provider

def call():
    provider.get_tracer("app").start_span("chat", attributes={CHAT!r}).end()
"""


def run_app(db, code):
    command = [sys.executable, "-c", APP + textwrap.dedent(code), db]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture
def tracer_for():
    before = signal.getsignal(signal.SIGTERM)

    def build(exporter):
        resource = Resource({"service.name": "support", "service.version": "7"})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        return provider.get_tracer("app")

    yield build
    signal.signal(signal.SIGTERM, before)


def test_llm_spans_are_stored_without_their_content(tracer_for, tmp_path):
    tracer = tracer_for(DuckDBSpanExporter(tmp_path))
    content = {
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": "a secret"}]),
        "ai.prompt.tools": ['{"name": "secret"}'],
    }
    with tracer.start_as_current_span("GET /") as parent:
        tracer.start_span("chat", attributes=CHAT | content).end()
    (row,) = stored(tmp_path)
    assert (row["service"], row["version"], row["input_tokens"]) == ("support", "7", 1000)
    assert row["trace_id"] == f"{parent.get_span_context().trace_id:032x}"
    assert row["approximate"]
    assert "secret" not in repr(row)


def test_a_store_that_cannot_be_written_costs_one_message(tracer_for, tmp_path, caplog):
    (tmp_path / "blocked").write_text("a file where a directory should be")
    exporter = DuckDBSpanExporter(tmp_path / "blocked" / "store")
    tracer = tracer_for(exporter)
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            tracer.start_span("chat", attributes=CHAT).end()
    (message,) = caplog.messages
    assert "blocked" in message
    (tmp_path / "blocked").unlink()
    tracer.start_span("chat", attributes=CHAT).end()
    exporter.shutdown()
    assert len(stored(tmp_path / "blocked" / "store")) == 1
    assert caplog.messages[1:] == ["otel-cache stored 1 LLM spans and dropped 3"]


def test_the_store_stays_where_it_was_when_the_app_changes_directory(tracer_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracer = tracer_for(DuckDBSpanExporter("store"))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    tracer.start_span("chat", attributes=CHAT).end()
    assert len(stored(tmp_path / "store")) == 1


def test_pending_spans_are_saved_on_exit_in_forks_too(tmp_path):
    done = run_app(
        tmp_path,
        """
        import multiprocessing
        provider = set_up()
        call()
        if os.fork() == 0:
            call()
            sys.exit()
        os.wait()
        worker = multiprocessing.get_context("fork").Process(target=call)
        worker.start()
        worker.join()
        """,
    )
    assert done.returncode == 0
    assert len(stored(tmp_path)) == 3


def test_a_worker_that_is_stuck_in_c_code_is_ended_by_the_signal_that_it_was_sent(tmp_path):
    done = run_app(
        tmp_path,
        """
        import hashlib, multiprocessing
        provider = set_up()
        context = multiprocessing.get_context("fork")
        began = context.Event()

        def work():
            call()
            began.set()
            hashlib.pbkdf2_hmac("sha256", b"", b"", 2 * 10**9)

        worker = context.Process(target=work)
        worker.start()
        began.wait()
        time.sleep(0.1)
        worker.terminate()
        worker.join(30)
        print(worker.exitcode)
        worker.kill()
        """,
    )
    assert (done.stdout, len(stored(tmp_path))) == (f"{-signal.SIGTERM}\n", 1)


def test_a_pool_that_terminates_the_workers_of_a_preloaded_app_loses_no_call(tmp_path):
    run_app(
        tmp_path,
        """
        import gc, multiprocessing
        provider = set_up()
        gc.freeze()

        def work(_):
            call()

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(6), chunksize=1)
        """,
    )
    assert len(stored(tmp_path)) == 6


def test_sigterm_lets_a_shutdown_write_its_last_batch(tmp_path):
    done = run_app(
        tmp_path,
        """
        class DuckDBSpanExporter(DuckDBSpanExporter):
            def export(self, spans):
                time.sleep(0.1)
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.3)
                return super().export(spans)

        provider = set_up()
        call()
        provider.shutdown()
        """,
    )
    assert (done.returncode, len(stored(tmp_path))) == (-signal.SIGTERM, 1)


def test_sigterm_ends_an_app_that_holds_a_lock_which_the_flush_needs(tmp_path):
    done = run_app(
        tmp_path,
        """
        import threading, otel_cache.exporter

        otel_cache.exporter._FLUSH_LIMIT_S = 0.1
        provider = set_up()
        # As in `threading.enumerate()`.
        with threading._active_limbo_lock:
            signal.raise_signal(signal.SIGTERM)
        """,
    )
    assert done.returncode == -signal.SIGTERM


def test_opentelemetry_instrument_finds_it_by_name(tmp_path):
    code = f"import opentelemetry.trace as t; t.get_tracer('a').start_span('c', attributes={CHAT!r}).end()"
    options = "--traces_exporter duckdb --metrics_exporter none --logs_exporter none --service_name shop"
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), *options.split()]
    subprocess.run(
        [*command, sys.executable, "-c", code], env=os.environ | {"OTEL_CACHE_DB": str(tmp_path)}, check=True
    )
    assert [row["service"] for row in stored(tmp_path)] == ["shop"]


def test_it_never_imports_duckdb(tmp_path):
    done = run_app(
        tmp_path, "provider = set_up(); call(); provider.shutdown(); print('duckdb' in sys.modules)"
    )
    assert (done.stdout, done.stderr, len(stored(tmp_path))) == ("False\n", "", 1)


@pytest.mark.parametrize(
    ("before", "after", "ending"),
    [
        ("", "", (-signal.SIGTERM, "")),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))", "", (7, "")),
        ("signal.signal(signal.SIGTERM, signal.SIG_IGN)", "", (0, "alive\n")),
        ("", "old = signal.signal(signal.SIGTERM, lambda *it: callable(old) and old(*it))", (0, "alive\n")),
    ],
    ids=["default", "handled", "ignored", "chained"],
)
def test_sigterm_saves_pending_spans_and_otherwise_does_what_it_did(before, after, ending, tmp_path):
    code = (
        f"{before}\nprovider = set_up()\n{after}\ncall()\nsignal.raise_signal(signal.SIGTERM)\nprint('alive')"
    )
    done = run_app(tmp_path, code)
    assert (done.returncode, done.stdout) == ending
    assert len(stored(tmp_path)) == 1
