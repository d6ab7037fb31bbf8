"""Makes the same calls beside each other instrumentation, and prints what a backend would see."""

import asyncio
import json
import sys
from importlib import import_module

import aiobotocore.session
import anthropic
import openai
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_cache import CacheInstrumentor, DuckDBSpanExporter

job = json.load(sys.stdin)
memory, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(memory))
provider.add_span_processor(SimpleSpanProcessor(DuckDBSpanExporter(job["db"])))
trace.set_tracer_provider(provider)
CacheInstrumentor().instrument()


def helper_stream(claude):
    with claude.messages.stream(**job["messages"]) as stream:
        stream.until_done()


def calls(*, built_in):
    options = {"open_telemetry": {"traces": {"enabled": built_in}}}
    claude = anthropic.Anthropic(base_url=job["url"], api_key="dummy", **options)
    gpt = openai.OpenAI(base_url=job["url"] + "/v1", api_key="dummy")
    return {
        "messages": lambda: claude.messages.create(**job["messages"]),
        "messages stream": lambda: list(claude.messages.create(**job["messages"], stream=True)),
        "messages helper": lambda: helper_stream(claude),
        "chat": lambda: gpt.chat.completions.create(**job["chat"]),
        "chat stream": lambda: list(gpt.chat.completions.create(**job["chat_stream"])),
        "responses": lambda: gpt.responses.create(**job["responses"]),
        "responses stream": lambda: list(gpt.responses.create(**job["responses"], stream=True)),
    }


def report(name, call):
    memory.clear()
    call()
    spans = [(span.instrumentation_scope.name, span.attributes) for span in memory.get_finished_spans()]
    counts = ("gen_ai.usage.input_tokens", "llm.token_count.prompt")
    counters = [scope for scope, attributes in spans if any(count in attributes for count in counts)]
    carriers = [scope for scope, attributes in spans if "otel_cache.fingerprint" in attributes]
    print(json.dumps({"name": name, "counters": counters, "carriers": carriers}))


async def converse(streamed):
    async with aiobotocore.session.get_session().create_client(**job["bedrock"]) as bedrock:
        if streamed:
            return [event async for event in (await bedrock.converse_stream(**job["converse"]))["stream"]]
        return await bedrock.converse(**job["converse"])


for streamed in (False, True):
    report(f"aiobotocore: {streamed}", lambda streamed=streamed: asyncio.run(converse(streamed)))

family = job["family"]
import_module(f"{family}.anthropic").AnthropicInstrumentor().instrument()
import_module(f"{family}.openai").OpenAIInstrumentor().instrument()
for built_in in (False, True):
    for name, call in calls(built_in=built_in).items():
        report(f"{name}{', stacked' if built_in else ''}", call)
