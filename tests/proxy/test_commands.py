"""`otel-cache proxy` and `run --proxy` as processes."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from otel_cache.cli.main import build_app
from otel_cache.proxy.providers import choose_upstreams
from tests.support.apps import environment, run_command, stored
from tests.support.loopback_requests import MESSAGES

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def wait_until_closed(address):
    with suppress(ConnectionError):
        while True:
            socket.create_connection(address).close()
            time.sleep(0.01)


def test_a_signal_lets_streams_finish_and_a_second_cuts_them_off(proxy_command, provider, tmp_path):
    first, second = provider.twist(hold_after=2), provider.twist(hold_after=2)
    headers = {"x-api-key": "secret-key", "x-team": "mail", "traceparent": f"00-{TRACE}-{PARENT}-01"}
    with (
        proxy_command(
            provider.url, "--service-header", "X-Team", OTEL_EXPORTER_OTLP_ENDPOINT=provider.url
        ) as proxy,
        httpx.Client(base_url=proxy.url, headers=headers, verify=False) as client,
    ):
        address = ("127.0.0.1", client.base_url.port)
        with socket.create_connection(address) as malformed:
            malformed.sendall(b"GET / HTTP/1.1\r\nx-api-key : secret-key\r\n\r\n")
            assert b" 400 " in malformed.recv(100)
        request = client.build_request("POST", "/v1/messages", json=MESSAGES | {"stream": True})
        finished, cut = client.send(request, stream=True), client.send(request, stream=True)
        proxy.send_signal(signal.SIGTERM)
        assert "a second signal cuts them off" in proxy.stderr.readline()
        wait_until_closed(address)
        first.release.set()
        assert b"message_stop" in finished.read()
        proxy.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            cut.read()
        assert (proxy.wait(30), proxy.stderr.read()) == (0, "")
    second.release.set()
    assert not list((tmp_path / "db" / "spool").iterdir()), "the calls were not delivered"
    rows = stored(tmp_path / "db")
    assert [(row["service"], row["outcome"]) for row in rows] == [
        ("mail", "complete"),
        ("mail", "incomplete"),
    ]
    exports = [sent.body for sent in provider.received if sent.path == "/v1/traces"]
    groups = ExportTraceServiceRequest.FromString(b"".join(exports)).resource_spans
    spans = [span for group in groups for scope in group.scope_spans for span in scope.spans]
    calls = [(s.trace_id.hex(), s.parent_span_id.hex()) for s in spans if s.name.startswith("chat")]
    assert calls == [(TRACE, PARENT)] * 2
    assert "secret-key" not in repr((rows, exports))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--upstream", "localhost:1"], "must be a URL"),
        (["--upstream", "http://localhost:port"], "must be a URL"),
        (["--upstream", "http://me:secret@localhost:1"], "no credential"),
        (["--upstream", "http://localhost:1?key=secret"], "no credential"),
        (["--upstream", "http://localhost:1", "--service-header", "X-Api-Key"], "a credential"),
        (["--upstream", "http://localhost:1", "--host", "0.0.0.0"], "needs a token"),
    ],
)
def test_an_unsafe_set_up_does_not_start(options, cause):
    result = CliRunner().invoke(build_app(), ["proxy", *options])
    said = " ".join(f"{result.output} {result.exception}".split())
    assert result.exit_code != 0
    assert cause in said
    assert "secret" not in said


def test_a_gateway_is_kept_and_no_variable_is_set_that_could_outrank_it():
    said = []
    gateways = {"OPENAI_API_BASE": "http://localhost:1/v1/", "ANTHROPIC_BASE_URL": "http://me:pw@localhost:2"}
    chosen = choose_upstreams(gateways | {"GOOGLE_GEMINI_BASE_URL": ""}, [], said.append)
    assert {name: f"{upstream.origin}{upstream.path}" for name, upstream in chosen.items()} == {
        "OPENAI_API_BASE": "http://localhost:1/v1",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    }
    assert [line.split(",")[0] for line in said] == [
        "ANTHROPIC_BASE_URL stays as it is",
        "OPENAI_BASE_URL is not set",
    ]


def test_a_gateway_in_a_dot_env_file_is_not_passed_by(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(
        "# ANTHROPIC_BASE_URL=http://localhost:1\nexport OPENAI_API_BASE=http://localhost:2\n"
    )
    (tmp_path / ".env.example").write_text("GOOGLE_GEMINI_BASE_URL=http://localhost:3\n")
    said = []
    assert set(choose_upstreams({}, [], said.append)) == {"ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"}
    assert [line.split(" shows")[0] for line in said] == ["OPENAI_BASE_URL is not set, as OPENAI_API_BASE"]
    assert "OPENAI_API_BASE" in choose_upstreams({"OPENAI_API_BASE": "http://localhost:2"}, [], said.append)


@pytest.mark.parametrize(
    ("exported", "command"),
    [
        ({"AZURE_OPENAI_API_KEY": "dummy"}, ["node", "main.js"]),
        ({}, ["node", "--env-file=config/prod.env", "main.js"]),
        ({}, ["node", "app/main.js", "-e", "x" * 5000]),
    ],
)
def test_openais_variable_is_not_set_where_the_program_has_another_host(
    tmp_path, monkeypatch, exported, command
):
    monkeypatch.chdir(tmp_path)
    for name in ("config/prod.env", "app/.env"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("AZURE_OPENAI_ENDPOINT=http://localhost:2\n")
    key = {"OPENAI_API_KEY": "dummy"}
    assert "OPENAI_BASE_URL" in choose_upstreams(key, ["node", "main.js"], print)
    assert "OPENAI_BASE_URL" not in choose_upstreams(key | exported, command, print)


def test_openais_variable_is_set_only_beside_its_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = []
    assert "OPENAI_BASE_URL" not in choose_upstreams({}, [], said.append)
    (tmp_path / ".env").write_text("OPENAI_API_KEY=dummy\n")
    assert "OPENAI_BASE_URL" in choose_upstreams({}, [], said.append)
    assert [line.split(".")[0] for line in said] == [
        "OPENAI_BASE_URL is not set, as there is no OPENAI_API_KEY"
    ]


def test_run_records_a_program_that_it_cannot_hook(provider, tmp_path):
    (app := tmp_path / "shop.py").write_text(
        "import json, os, sys, urllib.request\n"
        "url = os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages'\n"
        "for _ in range(2):\n"
        "    urllib.request.urlopen(url, sys.argv[1].encode()).read()\n"
        "print(json.dumps(dict(os.environ)))\n"
        "sys.exit(3)\n"
    )
    done = subprocess.run(
        run_command(tmp_path / "db", sys.executable, "-I", app, json.dumps(MESSAGES), options=["--proxy"]),
        env=environment(
            ANTHROPIC_BASE_URL=f"{provider.url}/team",
            OPENAI_BASE_URL="",
            OPENAI_API_KEY="dummy",
            http_proxy=provider.url,
            no_proxy="a",
        ),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    assert "recorded 2 calls for shop" in done.stderr
    variables = json.loads(done.stdout)
    url = httpx.URL(variables["OPENAI_BASE_URL"])
    assert (url.host, url.path, variables["no_proxy"]) == ("127.0.0.1", "/v1", "a,127.0.0.1")
    assert [sent.path for sent in provider.received] == ["/team/v1/messages"] * 2
    reads = [row["cache_read_tokens"] for row in stored(tmp_path / "db")]
    assert reads == [answer.usage.read_tokens for answer in provider.served]
