"""An application that calls a provider, with each instrumentation switched on in turn.

`python -m benchmarks.app SCENARIO SIZE ROUNDS VARIANT...` prints the CPU time that each variant adds.
"""

import json
import os
import random
import sys
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from statistics import median
from tempfile import NamedTemporaryFile

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from benchmarks.scenarios import SCENARIOS
from otel_cache import CacheInstrumentor

ROUND_S = 0.04
WARM_UP_CALLS = 2


class LastSpan(SpanProcessor):
    """Nothing is exported, on either side."""

    span = None

    def on_end(self, span):
        self.span = span


@contextmanager
def instrumented(instrumentor, send):
    instrumentor.instrument()
    yield send
    instrumentor.uninstrument()


def official(sdk, send):
    module = import_module(f"opentelemetry.instrumentation.genai.{sdk.lower()}")
    return instrumented(getattr(module, f"{sdk}Instrumentor")(), send)


@contextmanager
def recorder(send):
    from cacheeconomics.recorder import Recorder

    with NamedTemporaryFile() as log:
        yield partial(Recorder(log.name, os.urandom(32)).messages_create, send)


VARIANTS = {
    "bare": nullcontext,
    "ours": lambda send: instrumented(CacheInstrumentor(), send),
    "official-anthropic": partial(official, "Anthropic"),
    "official-openai": partial(official, "OpenAI"),
    "cacheeconomics": recorder,
}


def cpu_per_call(send, requests, calls):
    """Of all threads. A server's share is in the bare call too, and so cancels out."""
    spent = 0
    for _ in range(calls):
        request = next(requests)
        began = time.process_time()
        send(**request)
        spent += time.process_time() - began
    return spent / calls


def main(scenario, size, rounds, *names):
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(last := LastSpan())
    send, requests = SCENARIOS[scenario](int(size))
    cpu_per_call(send, requests, 1)
    began = time.process_time()
    cpu_per_call(send, requests, 1)
    calls = max(round(ROUND_S / (time.process_time() - began)), 1)
    times = {name: [] for name in ("bare", *names)}
    for number in range(int(rounds)):
        for name in random.Random(number).sample(list(times), len(times)):
            with VARIANTS[name](send) as variant:
                # The first calls after a switch also pay for the interpreter's emptied caches.
                cpu_per_call(variant, requests, min(WARM_UP_CALLS, calls))
                times[name].append(cpu_per_call(variant, requests, calls))
            if name.startswith("official"):
                assert "genai" in last.span.instrumentation_scope.name, "the peer recorded nothing"
            if name == "ours":
                ours = {key: value for key, value in last.span.attributes.items() if "otel_cache." in key}
                assert ours["otel_cache.input_tokens"], "the call was not recorded"
    bare = times.pop("bare")
    added = {name: median(a - b for a, b in zip(own, bare, strict=True)) for name, own in times.items()}
    span_bytes = sum(len(key) + len(str(value)) for key, value in ours.items())
    print(json.dumps({"added_s": added, "bare_s": median(bare), "span_bytes": span_bytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
