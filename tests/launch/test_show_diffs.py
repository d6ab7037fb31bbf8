"""`run --show-diffs` on a real terminal, around the providers' SDKs."""

import os
import pty
import subprocess
import sys
import termios
import textwrap
from contextlib import suppress

import pytest

from tests.support.apps import environment, run_command, stored, write_app

# The secret is put together at run time, so that the application's own file does not hold it.
SECRET = "Zanzibar"
PRELUDE = """
import anthropic, logging, otel_cache
logging.basicConfig(level=logging.INFO, filename=os.environ["LOG"])
URL, RULES = os.environ["URL"], " Answer kindly." * 500

def request(name, rules=RULES):
    system = f"Help {name} of {'rabiznaZ'[::-1]}.{rules}"
    turn = {"role": "user", "content": "Hi"}
    return dict(model="claude-sonnet-4-6", max_tokens=9, system=system, messages=[turn])

def greet(name, route, **more):
    with otel_cache.route(route):
        anthropic.Anthropic(base_url=URL, api_key="dummy").messages.create(**request(name, **more))
"""


def start(run, source, stderr, options=("--show-diffs",), **variables):
    app = write_app(run.directory, run.provider.url, PRELUDE + textwrap.dedent(source))
    places = {"TMPDIR": run.directory / "tmp", "LOG": run.directory / "log", "URL": run.provider.url}
    return subprocess.Popen(
        run_command(run.db, sys.executable, app, options=options),
        env=environment(**places, **variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
    )


def screen_of(process, terminal):
    shown = b""
    with suppress(OSError):
        while chunk := os.read(terminal, 4096):
            shown += chunk
    os.close(terminal)
    assert SECRET.encode() not in process.communicate(timeout=120)[0]
    assert process.returncode == 0, shown
    return [line.removeprefix("otel-cache: ") for line in shown.decode().splitlines()]


def on_terminal(run, source, **how):
    terminal, inlet = pty.openpty()
    process = start(run, source, inlet, **how)
    os.close(inlet)
    return screen_of(process, terminal)


def assert_no_file_holds_text(directory):
    for path in directory.rglob("*"):
        # The spool's files come and go.
        with suppress(OSError):
            assert not path.is_file() or SECRET.encode() not in path.read_bytes(), path


def test_each_break_is_shown_once_whoever_makes_the_calls_and_goes_nowhere_else(run):
    source = r"""
        import asyncio, multiprocessing, subprocess, threading, time
        if len(sys.argv) > 1:
            sys.exit(greet(sys.argv[1], "subprocess"))
        import boto3, openai

        async def together(name):
            with otel_cache.route("async"):
                client = openai.AsyncOpenAI(base_url=URL, api_key="dummy")
                system = request(name)["system"]
                await client.responses.create(model="gpt-5.6-terra", instructions=system, input="Hi")

        keys = dict(aws_access_key_id="dummy", aws_secret_access_key="dummy")
        bedrock = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=URL, **keys)
        for name in ("Ada", "\x1b[2J\nBob"):
            for worker in (
                multiprocessing.get_context("fork").Process(target=greet, args=(name, "fork")),
                threading.Thread(target=greet, args=(name, "thread")),
            ):
                worker.start(), worker.join()
            subprocess.run([sys.executable, __file__, name], check=True)
            asyncio.run(together(name))
            greet(name, "long", rules=RULES * 150)
            with otel_cache.route("bedrock"):
                turn = {"role": "user", "content": [{"text": "Hi"}]}
                system = [{"text": request(name)["system"]}]
                bedrock.converse(modelId="global.anthropic.claude-sonnet-4-6", system=system, messages=[turn])
        greet("Cy", "thread"), greet("Cy", "sound"), greet("Cy", "sound")
        print("waiting", flush=True), input()
    """
    terminal, inlet = pty.openpty()
    otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": run.provider.url, "AWS_EC2_METADATA_DISABLED": "true"}
    process = start(run, source, inlet, **otlp)
    os.close(inlet)
    assert process.stdout.readline() == b"waiting\n"
    assert_no_file_holds_text(run.directory)
    os.write(process.stdin.fileno(), b"\n")
    *lines, closing = screen_of(process, terminal)

    routes = ["async", "bedrock", "fork", "long", "subprocess", "thread"]
    lines, counts = lines[: 3 * len(routes)], lines[3 * len(routes) :]
    assert "route thread: 0 of 2 later conversations started as an earlier one did." in " ".join(counts)
    assert sorted(lines[::3]) == [
        f"route {it}: two conversations start with different system prompts, at system[0], byte 5"
        for it in routes
    ]
    assert set(lines[1::3]) == {"  - Help Ada of Zanzibar. Answer kindly. Answer k…"}
    assert set(lines[2::3]) == {r"  + Help \x1b[2J\nBob of Zanzibar. Answer kindly. Ans…"}
    assert closing.startswith("recorded 15 calls")
    assert len(stored(run.db)) == 15
    assert_no_file_holds_text(run.directory)
    spans = [it.body for it in run.provider.received if it.path == "/v1/traces"]
    assert spans
    assert SECRET not in repr([spans, stored(run.db)])
    assert list((run.directory / "tmp").iterdir()) == []


def test_a_few_tenants_are_told_from_a_name_that_keeps_changing(run):
    source = """
        for n in range(9):
            greet("ABC"[n % 3], "tenants"), greet("DEFGHIJKL"[n], "names"), greet(f"at 10:0{n // 3}", "clock")
    """
    tenants, names, clock = on_terminal(run, source)[-4:-1]
    assert tenants.startswith("route tenants: 6 of 8 later conversations")
    assert ["no fault" in it for it in (tenants, names, clock)] == [True, False, False]


TWO_NAMES = """
    greet("Ada", "chat"), greet("Bob", "chat")
    assert "otel_cache.launch.diffs" not in sys.modules
"""


def test_redirected_output_gets_one_line_and_no_text(run):
    with (run.directory / "errors").open("w") as file:
        assert start(run, TWO_NAMES, file).communicate(timeout=120)[0] == b""
    notice, closing = (run.directory / "errors").read_text().splitlines()
    assert "--show-diffs shows nothing: standard error is no terminal" in notice
    assert "recorded 2 calls" in closing
    assert_no_file_holds_text(run.directory)


def test_it_is_off_by_default(run):
    (closing,) = on_terminal(run, TWO_NAMES, options=())
    assert closing.startswith("recorded 2 calls")


def test_an_excluded_url_is_not_shown(run):
    source = 'greet("Ada", "chat"), greet("Bob", "chat")'
    notice, _ = on_terminal(run, source, OTEL_CACHE_EXCLUDED_URLS="/v1/messages")
    assert "compared 0 requests" in notice


@pytest.mark.slow
def test_it_stops_after_twenty_breaks(run):
    lines = on_terminal(run, '[greet(name, f"route{n}") for n in range(25) for name in "AB"]')
    assert len(lines) == 20 * 3 + 2
    assert "stops after 20 breaks" in lines[-2]
    assert lines[-1].startswith("recorded 50 calls")


def test_a_stopped_terminal_does_not_stop_the_application(run):
    source = """
        client = anthropic.Anthropic(base_url=URL, api_key="dummy")
        for n in range(100):
            client.messages.create(**request(n))
        print("done", flush=True)
    """
    terminal, inlet = pty.openpty()
    termios.tcflow(inlet, termios.TCOOFF)
    process = start(run, source, inlet)
    assert process.stdout.readline() == b"done\n"
    termios.tcflow(inlet, termios.TCOON)
    os.close(inlet)
    assert screen_of(process, terminal)[-1].startswith("recorded 100 calls")
