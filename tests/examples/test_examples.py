import json
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.apps import environment, stored

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_the_agents_clock_is_found_and_its_fix_pays(cli, tmp_path):
    for service, flags in {"agent": [], "fixed-agent": ["--fixed"]}.items():
        cli("run", "--db", tmp_path, "-s", service, "--", sys.executable, EXAMPLES / "agent_loop.py", *flags)
    verdicts = json.loads(cli("verdict", "--db", tmp_path, "--format", "json").stdout)["services"]

    found = {each["service"]: (each["calls"], each["status"], each["action"]) for each in verdicts}
    assert found == {"agent": (24, "losing", "stabilize_prefix"), "fixed-agent": (24, "paying", "keep")}


def test_the_web_service_stores_its_calls_by_route(tmp_path):
    command = [sys.executable, EXAMPLES / "web_service.py", "--port", "0"]
    with subprocess.Popen(command, env=environment(OTEL_CACHE_DB=tmp_path), stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().split()[-1].decode()
            for question in (b"Can I return a lamp?", b"Do you ship to Peru?"):
                assert b"what I found" in urlopen(address, question, timeout=30).read()
        finally:
            server.terminate()

    found = [(row["service"], row["route"], row["cache_read_tokens"] > 0) for row in stored(tmp_path)]
    expected = [("title", False), ("/ask", False), ("title", False), ("/ask", True)]
    assert found == [("helpdesk", *call) for call in expected]
