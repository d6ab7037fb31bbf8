"""Counts input tokens by what the cache did with them.

The names are our own, so nothing is doubled where another instrumentation emits the GenAI metrics.
"""

from typing import Any

from opentelemetry import metrics
from opentelemetry.metrics import MeterProvider, NoOpCounter

from otel_cache import __version__
from otel_cache import attributes as names
from otel_cache.call import Call
from otel_cache.capture.recorder import Attempt, Listener, Output

MAX_SERIES = 200
_OVERFLOW = "_OTHER"


def split_input(call: Call) -> dict[str, int]:
    """The parts add up to the input. They are "unknown" where the provider's counts do not tell."""
    total, read, written = call.input_tokens or 0, call.cache_read_tokens, call.cache_write_tokens or 0
    if read is None or call.contradictory or read + written > total:
        return {"unknown": total}
    return {"read": read, "written": written, "uncached": total - read - written}


class MetricOutput(Output, Listener):
    needs_prompt = False

    def __init__(self, provider: MeterProvider | None) -> None:
        self._series: set[tuple[str | None, ...]] = set()
        self._tokens = metrics.get_meter(names.SCOPE, __version__, provider).create_counter(
            names.INPUT_TOKENS_METRIC, "{token}", "Input tokens, by what the prompt cache did with them."
        )

    def wants(self, parent: Any) -> bool:
        # Until a provider is set, the counter is a proxy for none. Asking for the provider is far slower.
        counter = getattr(self._tokens, "_real_instrument", self._tokens)
        return counter is not None and type(counter) is not NoOpCounter

    def listen(self, attempt: Attempt) -> Listener:
        return self

    def finished(self, attempt: Attempt) -> None:
        call = attempt.call
        if call.operation != "inference" or call.input_tokens is None:
            return
        series = call.provider, call.model, call.route
        if len(self._series) < MAX_SERIES:
            self._series.add(series)
        elif series not in self._series:
            series = _OVERFLOW, _OVERFLOW, _OVERFLOW
        keys = names.PROVIDER_NAME, names.RESPONSE_MODEL, names.ROUTE
        labels = {key: value for key, value in zip(keys, series, strict=True) if value}
        for kind, tokens in split_input(call).items():
            if tokens:
                self._tokens.add(tokens, {**labels, names.TOKEN_TYPE: kind})
