import re
import shutil
import subprocess
from pathlib import Path

import pytest

from otel_cache.hash_key import load_hash_key
from otel_cache.server.figures import FIGURES, ServiceFigures
from otel_cache.server.metrics import Health
from otel_cache.spans.convert import span_to_call
from otel_cache.spans.otlp import decode_json
from tests.support.otlp import CAPTURES, capture_lines

CONFIG = Path(__file__).parents[2] / "collector-config"


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed; it is in Debian's prometheus package")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def page():
    health = Health()
    figures = {'a "quoted"\nname': dict.fromkeys(FIGURES, 1.0)}
    health.figures = ServiceFigures(figures, figures)
    return health.page().decode()


def test_alerts_fire_on_faults_and_only_then():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_the_scrape_configuration_is_valid():
    promtool("check", "config", "--syntax-only", CONFIG / "prometheus.yaml")


def test_the_metrics_page_passes_the_linter(page):
    promtool("check", "metrics", text=page)


def test_alerts_name_only_metrics_that_exist(page):
    used = set(re.findall(r"otel_cache_\w*[a-z]\b", (CONFIG / "alerts.yaml").read_text()))
    assert used
    assert used <= set(re.findall(r"^otel_cache_\w+", page, re.MULTILINE))


def test_the_filter_keeps_every_call_in_the_captures():
    kept = set(re.findall(r'attributes\["(.+?)"\] == nil', (CONFIG / "beside-your-backend.yaml").read_text()))
    lines = [line for path in CAPTURES.glob("*.gz") for line in capture_lines(path.name.split(".")[0])]
    spans = [span for line in lines for span in decode_json(line) if span_to_call(span, load_hash_key())]
    assert len(spans) > 100
    assert [span.name for span in spans if kept.isdisjoint(span.attributes)] == []
