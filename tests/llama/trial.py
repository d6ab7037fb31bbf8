"""A workload is recorded and gets a verdict. It is then sent to a new server, with the plan followed."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_cache import CacheInstrumentor, DuckDBSpanExporter, route
from otel_cache.advice.verdict import verdicts
from otel_cache.query.session import open_session
from tests.closed_loop.advice import follow
from tests.closed_loop.draft import Request
from tests.llama.apis import Usage
from tests.llama.server import MODEL_NAME, serving

ROUTE = "answer"
# Dollars for a million tokens.
INPUT_PRICE, READ_PRICE = 100, 10
PRICES = f"""
[[prices]]
model = "{MODEL_NAME}"
input = {INPUT_PRICE}
read = {READ_PRICE}
"""
RULE = f"""
[[rules]]
model = "{MODEL_NAME}"
cache_kind = "automatic"
min_tokens = 1
granularity = 1
short_ttl_s = 86400
"""


@dataclass(frozen=True)
class Bill:
    """From the server's counts, as the SDK returned them."""

    usages: list[Usage]

    @property
    def input_tokens(self):
        return sum(usage.input_tokens for usage in self.usages)

    @property
    def read_tokens(self):
        return sum(usage.read_tokens for usage in self.usages)

    @property
    def hit_rate(self):
        return self.read_tokens / self.input_tokens

    @property
    def usd(self):
        return ((self.input_tokens - self.read_tokens) * INPUT_PRICE + self.read_tokens * READ_PRICE) / 1e6


@dataclass(frozen=True)
class Trial:
    verdict: dict
    # What `explain` tells the user to change.
    advice: list[str]
    before: Bill
    # None if there was no plan to follow.
    after: Bill | None

    @property
    def real_saving_usd(self):
        return self.before.usd - self.after.usd


def run_trial(workload, model_file, folder):
    requests = list(_requests(workload))
    with _recording(folder / "store"):
        before = _send_all(workload, model_file, requests)

    config = folder / "config.toml"
    config.write_text(PRICES + RULE if workload.has_rule else PRICES)
    with open_session(folder / "store", config=config) as session:
        [verdict] = verdicts(session)
    found = verdict.as_json()

    after = None
    if plan := found["plan"]:
        after = _send_all(workload, model_file, follow(requests, json.dumps(plan["changes"])))
    advice = [finding.advice for finding in verdict.findings if finding.advice]
    return Trial(verdict=found, advice=advice, before=before, after=after)


def _requests(workload):
    # By the user's newest message. The follower needs the conversations to carry text from turn to turn.
    conversations = {}
    for number, prompt in enumerate(workload.prompts()):
        *earlier, newest = prompt.history[::2]
        conversations[newest] = conversations[earlier[-1]] if earlier else newest
        yield Request(
            number=number,
            url=f"http://127.0.0.1{workload.api.path}",
            route=ROUTE,
            start_s=number,
            ttft_s=0,
            body=workload.api.body(prompt),
            conversation=conversations[newest],
        )


def _send_all(workload, model_file, requests):
    with (
        serving(model_file, tools_first=workload.tools_first, options=workload.server_options) as url,
        workload.api.client(url) as client,
        route(ROUTE),
    ):
        return Bill([workload.api.send(client, request.body) for request in requests])


@contextmanager
def _recording(db):
    provider = TracerProvider(resource=Resource.create({"service.name": "support"}))
    provider.add_span_processor(BatchSpanProcessor(DuckDBSpanExporter(db)))
    CacheInstrumentor().instrument(tracer_provider=provider)
    try:
        yield
    finally:
        CacheInstrumentor().uninstrument()
        provider.shutdown()
