"""A backend that adds up `gen_ai.usage.*` sees each call once, whatever else traces it."""

import anthropic
import pytest
from opentelemetry.instrumentation.httpx import HTTPX2ClientInstrumentor
from opentelemetry.sdk.trace import SpanLimits

from otel_cache import CacheInstrumentor
from tests.support.loopback_requests import CHAT, MESSAGES, counts, truth


def summed(spans):
    return sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)


@pytest.fixture
def self_tracing(claude):
    return lambda traced: claude.with_options(open_telemetry={"tracer_provider": traced.provider})


@pytest.mark.parametrize("how", ["whole", "stream", "helper", "raw"])
def test_the_anthropic_sdks_own_span_carries_our_attributes(how, traced, provider, self_tracing):
    messages = self_tracing(traced).messages
    if how == "whole":
        messages.create(**MESSAGES)
    elif how == "stream":
        list(messages.create(**MESSAGES, stream=True))
    elif how == "helper":
        with messages.stream(**MESSAGES) as stream:
            stream.until_done()
    else:
        with messages.with_streaming_response.create(**MESSAGES) as response:
            response.parse()

    [span], [answer] = traced.spans, provider.served
    assert span.instrumentation_scope.name == "com.anthropic.sdk.python"
    assert (counts(traced.call), traced.call.outcome) == (truth(answer), "complete")
    assert traced.call.output_tokens == answer.usage.output_tokens
    assert traced.call.fingerprint is not None


def test_the_sdks_span_keeps_our_attributes_when_the_stream_is_closed_early(traced, provider, self_tracing):
    twist = provider.twist(hold_after=3)
    with self_tracing(traced).messages.create(**MESSAGES, stream=True) as stream:
        assert [next(stream).type for _ in range(3)][-1] == "content_block_delta"
    twist.release.set()

    assert len(traced.spans) == 1
    assert (counts(traced.call), traced.call.outcome) == (truth(provider.served[0]), "incomplete")
    assert traced.call.ttft_us > 0


def test_a_retried_call_is_one_call_on_the_sdks_span(traced, provider, self_tracing):
    provider.twist(status=529)
    self_tracing(traced).messages.create(**MESSAGES)
    assert (len(provider.received), len(traced.spans)) == (2, 1)
    assert (counts(traced.call), traced.call.outcome) == (truth(provider.served[0]), "complete")


def test_a_call_that_is_refused_leaves_the_sdks_span_alone(traced, provider, self_tracing):
    provider.twist(status=400)
    with pytest.raises(anthropic.BadRequestError):
        self_tracing(traced).messages.create(**MESSAGES)
    assert (len(traced.spans), traced.calls) == (1, [])


def test_a_rejected_attempt_of_our_own_is_an_error_without_usage(traced, provider, gpt):
    provider.twist(status=429)
    gpt.chat.completions.create(**CHAT)

    assert [call.outcome for call in traced.calls] == ["rejected", "complete"]
    assert (traced.spans[0].attributes["error.type"], traced.spans[0].status.is_ok) == ("429", False)
    assert summed(traced.spans) == provider.served[0].usage.input_tokens


def test_a_span_with_no_room_gets_a_child_without_standard_counts(trace_with, provider, self_tracing):
    traced = trace_with(span_limits=SpanLimits(max_span_attributes=48))
    self_tracing(traced).messages.create(**MESSAGES)

    ours, theirs = traced.spans
    assert (ours.parent.span_id, theirs.dropped_attributes) == (theirs.context.span_id, 0)
    assert ours.attributes["gen_ai.response.id"] == theirs.attributes["gen_ai.response.id"]
    assert summed(traced.spans) == traced.call.input_tokens == provider.served[0].usage.input_tokens


def test_an_agents_span_is_never_written_on(traced, provider, gpt):
    agent = traced.provider.get_tracer("pydantic-ai")
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
    with agent.start_as_current_span("invoke_agent", attributes=attributes):
        gpt.chat.completions.create(**CHAT)

    assert dict(traced.spans[1].attributes) == attributes
    assert (traced.call.route, summed(traced.spans)) == ("planner", provider.served[0].usage.input_tokens)


def test_a_second_request_under_one_host_span_gets_its_own(traced, provider, gpt):
    host = traced.provider.get_tracer("opentelemetry.instrumentation.google_genai")
    with host.start_as_current_span("tool loop", attributes={"gen_ai.operation.name": "generate_content"}):
        gpt.chat.completions.create(**CHAT)
        gpt.chat.completions.create(**CHAT)

    assert [call.response_id for call in reversed(traced.calls)] == [answer.id for answer in provider.served]
    assert summed(traced.spans) == 0


@pytest.mark.parametrize("stock_first", [True, False])
@pytest.mark.parametrize("stock_leaves_first", [True, False])
def test_the_stock_httpx_instrumentation_comes_and_goes_in_any_order(
    stock_first, stock_leaves_first, traced, provider, gpt
):
    ours, stock = CacheInstrumentor(), HTTPX2ClientInstrumentor()
    ours.uninstrument()
    for instrumentor in (stock, ours) if stock_first else (ours, stock):
        instrumentor.instrument(tracer_provider=traced.provider)
    gpt.chat.completions.create(**CHAT)
    first, last = (stock, ours) if stock_leaves_first else (ours, stock)
    for instrumentor in (first, last):
        instrumentor.uninstrument()
        gpt.chat.completions.create(**CHAT)

    http, llm, remaining = traced.spans
    assert (http.name, http.parent.span_id) == ("POST", llm.context.span_id)
    assert remaining.name == (llm.name if stock_leaves_first else "POST")
