"""Puts a call on the application's trace: on its SDK's own span where there is one, else on a new span."""

from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

from otel_cache import __version__
from otel_cache.attributes import API, FINGERPRINT, OPERATION_NAME, PREFIX, SCOPE, Value, to_attributes
from otel_cache.call import Call
from otel_cache.capture.ancestry import attributes_of, global_provider
from otel_cache.capture.conventions import request_attributes, response_attributes, span_name
from otel_cache.capture.recorder import Attempt, Listener, Output
from otel_cache.capture.sampling import policy_of, sample_rate
from otel_cache.fingerprint import Fingerprint

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"

_CALL_OPERATIONS = ("chat", "generate_content", "text_completion")
# Scopes whose inference spans each cover one call, and gain only a few attributes when they end.
_HOSTS = (
    "com.anthropic.sdk.python",
    "opentelemetry.instrumentation.anthropic",
    "opentelemetry.instrumentation.botocore",
    "opentelemetry.instrumentation.genai.",
    "opentelemetry.instrumentation.google_genai",
    "opentelemetry.instrumentation.openai",
    "opentelemetry.util.genai",
    "openlit.instrumentation.",
    "pydantic-ai",
)
# Ours, and those that the host has yet to set. A full span drops its oldest attributes.
_ROOM_NEEDED = 60

_START, _DURATION, _TTFT = PREFIX + "start_us", PREFIX + "duration_us", PREFIX + "ttft_us"
_OUTCOME, _CONTRADICTORY = PREFIX + "outcome", PREFIX + "contradictory"

# The fingerprint last put on a span, by its text. It spares an exporter in this process the decoding.
last_fingerprint: dict[object, Fingerprint] = {}


class SpanOutput(Output):
    def __init__(self, provider: TracerProvider | None) -> None:
        self._provider = provider
        self._tracer = trace.get_tracer(SCOPE, __version__, provider, SCHEMA_URL)

    def wants(self, parent: Any) -> bool:
        if parent is not None and parent.is_recording():
            return True
        # The global provider is set only once.
        provider = self._provider = self._provider or global_provider()
        if provider is None:
            return False
        unsampled = parent is not None and not parent.get_span_context().trace_flags.sampled
        return not (unsampled and policy_of(getattr(provider, "sampler", None)).follows_parent)

    def listen(self, attempt: Attempt) -> Listener:
        own = _OwnSpan(self._tracer, with_usage=not attempt.counted_elsewhere)
        parent = attempt.parent
        if parent is not None and (known := attributes_of(parent)).get(OPERATION_NAME) in _CALL_OPERATIONS:
            own.with_usage = False
            limit = parent._limits.max_span_attributes
            if (
                attempt.call.operation == "inference"
                and parent.instrumentation_scope.name.startswith(_HOSTS)
                and API not in known
                and (limit is None or len(known) + _ROOM_NEEDED <= limit)
            ):
                return _HostSpan(parent, own)
        if attempt.exchange.confirmed:
            # Current only until the headers arrive, so that an HTTP span becomes its child.
            own.token = context.attach(trace.set_span_in_context(own.start(attempt), attempt.context))
        return own


def _describe_on(span: Span, attempt: Attempt) -> dict[str, Value]:
    """All our attributes, for the span that is to carry the call."""
    call, attempt.span = attempt.call, span
    call.sample_rate = sample_rate(span)
    attributes = to_attributes(call)
    if call.fingerprint is not None:
        last_fingerprint.clear()
        last_fingerprint[attributes[FINGERPRINT]] = call.fingerprint
    return attributes


class _OwnSpan(Struct, Listener):
    tracer: Tracer
    with_usage: bool
    span: Span | None = None
    token: Any = None

    def start(self, attempt: Attempt) -> Span:
        request = request_attributes(attempt.call)
        self.span = self.tracer.start_span(
            span_name(request),
            attempt.context,
            SpanKind.CLIENT,
            request,
            start_time=attempt.call.start_us * 1000,
        )
        return self.span

    def sent(self, attempt: Attempt) -> None:
        if self.token is not None:
            context.detach(self.token)

    def finished(self, attempt: Attempt) -> None:
        call = attempt.call
        span = self.span or self.start(attempt)
        try:
            if span.is_recording():
                attributes = response_attributes(call, attempt.error_type, with_usage=self.with_usage)
                attributes |= _describe_on(span, attempt)
                # The span's own times say the same.
                del attributes[_START]
                attributes.pop(_DURATION, None)
                span.set_attributes(attributes)
                if attempt.error_type:
                    span.set_status(StatusCode.ERROR)
        finally:
            span.end((call.start_us + (call.duration_us or 0)) * 1000)


class _HostSpan(Struct, Listener):
    """Writes on another instrumentation's span, which may end at any moment once the response has begun."""

    host: Span
    fallback: _OwnSpan
    written: dict[str, Value] = {}
    written_facts: tuple[object, ...] | None = None

    def changed(self, attempt: Attempt) -> None:
        call = attempt.call
        if _facts(call) != self.written_facts or (call.ttft_us and _TTFT not in self.written):
            # True until the stream ends, and the host does not wait for us if it is closed early.
            call.outcome = "incomplete"
            self._write(attempt)

    def finished(self, attempt: Attempt) -> None:
        call = attempt.call
        # The host covers the SDK's retries, and a rejected attempt is not its call.
        if call.outcome == "rejected" and not self.written:
            return
        if not self._write(attempt) and _facts(call) != self.written_facts:
            self.fallback.finished(attempt)

    def _write(self, attempt: Attempt) -> bool:
        if not self.host.is_recording():
            return False
        call = attempt.call
        attributes = self._changes(call) if self.written else _describe_on(self.host, attempt)
        self.host.set_attributes(attributes)
        self.written |= attributes
        self.written_facts = _facts(call)
        return True

    def _changes(self, call: Call) -> dict[str, Value]:
        written, attributes = self.written, to_attributes(replace(call, fingerprint=None))
        # An attribute cannot be removed, so one that is back at its default has to say so.
        attributes[_OUTCOME] = call.outcome
        if _CONTRADICTORY in written:
            attributes[_CONTRADICTORY] = call.contradictory
        return {name: value for name, value in attributes.items() if written.get(name) != value}


_facts = attrgetter("response_id", "input_tokens", "cache_read_tokens", "cache_write_tokens")
