import logging

import anthropic
import openai
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_cache import CacheInstrumentor
from otel_cache.attributes import from_attributes
from tests.support.loopback import Loopback


class Tracing:
    """An application's tracing and metrics, kept in memory, with the instrumentor switched on."""

    def __init__(self, **options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("app")
        self.metrics = InMemoryMetricReader()
        meters = MeterProvider([self.metrics], shutdown_on_exit=False)
        CacheInstrumentor().instrument(tracer_provider=self.provider, meter_provider=meters)

    @property
    def spans(self):
        return list(self.exporter.get_finished_spans())

    @property
    def calls(self):
        return [call for span in self.spans if (call := from_attributes(span.attributes))]

    @property
    def call(self):
        [call] = self.calls
        return call


@pytest.fixture
def trace_with(caplog):
    """Fails the test if anything, of ours or of OpenTelemetry's, logs a warning."""
    yield Tracing
    if CacheInstrumentor().is_instrumented_by_opentelemetry:
        CacheInstrumentor().uninstrument()
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


@pytest.fixture
def traced(trace_with):
    return trace_with()


@pytest.fixture(scope="session")
def loopback():
    with Loopback() as server:
        yield server


@pytest.fixture
def provider(loopback):
    loopback.reset()
    return loopback


@pytest.fixture(scope="session")
def claude(loopback):
    with anthropic.Anthropic(base_url=loopback.url, api_key="dummy") as client:
        yield client


@pytest.fixture(scope="session")
def gpt(loopback):
    with openai.OpenAI(base_url=loopback.url + "/v1", api_key="dummy") as client:
        yield client
