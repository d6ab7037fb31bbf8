"""Routes, call sites, sample rates, metrics and the attribute table."""

import asyncio
import inspect
import re
from pathlib import Path

import httpx2
import pytest
from opentelemetry.sdk.trace import sampling
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import otel_cache
from otel_cache.attributes import NAMES, from_attributes, to_attributes
from otel_cache.call import Call
from otel_cache.capture import metrics
from otel_cache.capture.route import current_route
from tests.support.loopback_requests import CHAT, CLAUDE, MESSAGES


def test_the_nearest_name_wins(traced, provider, claude):
    ask = claude.with_options(open_telemetry={"tracer_provider": traced.provider}).messages.create
    span = traced.tracer.start_as_current_span
    [ask(**MESSAGES) for _ in range(1)]
    line = inspect.currentframe().f_lineno - 1
    with span("POST", attributes={"http.route": "/tickets/{id}"}), span("work"):
        ask(**MESSAGES)
        with span("agent", attributes={"gen_ai.agent.name": "triage"}):
            ask(**MESSAGES)
            with otel_cache.route("outer"), otel_cache.route("summary"):
                ask(**MESSAGES)

    routes = [call.route for call in traced.calls]
    assert routes == ["test_the_nearest_name_wins", "/tickets/{id}", "triage", "summary"]
    assert traced.calls[0].call_site == f"tests/capture/test_context.py:{line}"


def test_a_route_decorates_every_kind_of_function():
    named = otel_cache.route("named")

    @named
    def plain():
        return current_route()

    @named
    async def coroutine():
        await asyncio.sleep(0)
        return current_route()

    @named
    def generator():
        try:
            sent = yield current_route()
            yield sent
        except KeyError:
            yield current_route()

    @named
    async def async_generator():
        yield current_route()

    async def main():
        async with otel_cache.route("block"):
            both = await asyncio.gather(coroutine(), coroutine())
            return both, [(inner, current_route()) async for inner in async_generator()]

    steps = generator()
    assert (plain(), next(steps), current_route(), steps.send(7)) == ("named", "named", None, 7)
    assert (steps.throw(KeyError()), list(steps)) == ("named", [])
    assert asyncio.run(main()) == (["named", "named"], [("named", "block")])
    assert inspect.iscoroutinefunction(coroutine)
    assert inspect.isasyncgenfunction(async_generator)


def test_a_route_without_a_name_says_how_to_give_one():
    with pytest.raises(TypeError, match="takes a name"):
        otel_cache.route(lambda: None)


class LowIds:
    def generate_trace_id(self):
        return 1

    def generate_span_id(self):
        return 1

    def is_trace_id_random(self):
        return False


UPSTREAM = {"traceparent": f"00-{1:032x}-{2:016x}-01"}


@pytest.mark.parametrize(
    ("sampler", "incoming", "rate"),
    [
        (sampling.DEFAULT_ON, {}, 1),
        (sampling.ParentBasedTraceIdRatio(0.25), {}, 0.25),
        (sampling.TraceIdRatioBased(1e-5), UPSTREAM, 1e-5),
        (sampling.ALWAYS_ON, UPSTREAM, 1),
        (sampling.DEFAULT_ON, UPSTREAM, None),
        (sampling.DEFAULT_ON, UPSTREAM | {"tracestate": "ot=rv:ffffffffffffff;th:c"}, 0.25),
    ],
)
def test_the_sample_rate_is_stated_only_where_it_is_known(sampler, incoming, rate, trace_with, provider, gpt):
    traced = trace_with(sampler=sampler, id_generator=LowIds())
    span = traced.tracer.start_as_current_span
    with span("request", TraceContextTextMapPropagator().extract(incoming)), span("work"):
        gpt.chat.completions.create(**CHAT)
    assert traced.call.sample_rate == rate


def token_counts(traced):
    [scope] = traced.metrics.get_metrics_data().resource_metrics[0].scope_metrics
    [metric] = scope.metrics
    assert (metric.name, metric.unit) == ("otel_cache.usage.input_tokens", "{token}")
    keys = "gen_ai.response.model", "otel_cache.route", "otel_cache.token.type"
    return {
        tuple(point.attributes.get(key) for key in keys): point.value for point in metric.data.data_points
    }


def test_metrics_count_unsampled_calls_without_hashing_them(trace_with, provider, claude, monkeypatch):
    traced = trace_with(sampler=sampling.DEFAULT_OFF)
    monkeypatch.delattr("otel_cache.exchange.Exchange.read_request")
    provider.twist(status=529)
    with traced.tracer.start_as_current_span("unsampled"), otel_cache.route("faq"):
        claude.messages.create(**MESSAGES)
        list(claude.messages.create(**MESSAGES, stream=True))

    first, second = (answer.usage for answer in provider.served)
    assert traced.spans == []
    assert token_counts(traced) == {
        (CLAUDE, "faq", "written"): first.write_tokens,
        (CLAUDE, "faq", "read"): second.read_tokens,
        (CLAUDE, "faq", "uncached"): first.uncached_tokens + second.uncached_tokens,
    }


def test_metrics_stay_bounded_and_do_not_guess_a_missing_cache_count(traced, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SERIES", 2)
    answer = {"model": "local", "usage": {"prompt_tokens": 10, "completion_tokens": 1}}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer)))
    for name in "abcda":
        with otel_cache.route(name):
            http.post("http://127.0.0.1/v1/chat/completions", json=CHAT)

    assert token_counts(traced) == {
        ("local", "a", "unknown"): 20,
        ("local", "b", "unknown"): 10,
        ("_OTHER", "_OTHER", "unknown"): 20,
    }


def test_attributes_keep_zero_apart_from_unknown():
    call = Call(api="openai.chat", input_tokens=0, streamed=False, sample_rate=0.5, outcome="incomplete")
    assert to_attributes(call) == {
        "otel_cache.api": "openai.chat",
        "otel_cache.input_tokens": 0,
        "otel_cache.streamed": False,
        "otel_cache.sample_rate": 0.5,
        "otel_cache.outcome": "incomplete",
    }
    assert from_attributes(to_attributes(call)) == call
    assert from_attributes({name: str(value).lower() for name, value in to_attributes(call).items()}) == call
    assert from_attributes({"gen_ai.usage.input_tokens": 5}) is None


@pytest.mark.parametrize(
    "damaged",
    [{"input_tokens": -1}, {"input_tokens": "many"}, {"model": 7}, {"sample_rate": 0.0}, {"fingerprint": 3}],
)
def test_a_damaged_attribute_is_unknown_and_flagged(damaged):
    attributes = {f"otel_cache.{name}": value for name, value in ({"api": "openai.chat"} | damaged).items()}
    assert from_attributes(attributes) == Call(api="openai.chat", truncated=True)


def test_the_reference_lists_exactly_our_attributes():
    page = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text()
    listed = set(re.findall(r"`(otel_cache\.[\w.]+)`", page))
    assert listed == {*NAMES, "otel_cache.usage.input_tokens", "otel_cache.token.type"}
