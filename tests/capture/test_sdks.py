"""Each real SDK, whole and streamed, gives the counts that the provider billed."""

import asyncio
import json
from functools import cache

import aiohttp
import anthropic
import boto3
import httpx
import httpx2
import openai
import pytest
from google import genai

from tests.support.loopback import REPLY
from tests.support.loopback_requests import (
    BEDROCK_CLAUDE,
    CHAT,
    CHAT_STREAM,
    CONVERSE,
    GEMINI,
    INVOKE,
    MESSAGES,
    RESPONSES,
    bedrock_options,
    counts,
    truth,
)

WAYS = {}


def way(api, streamed):
    def register(function):
        WAYS[function.__name__] = function, api, streamed

    return register


@cache
def client(kind, url):
    match kind:
        case "anthropic":
            return anthropic.Anthropic(base_url=url, api_key="dummy")
        case "openai":
            return openai.OpenAI(base_url=url + "/v1", api_key="dummy")
        case "bedrock":
            return boto3.client(**bedrock_options(url))
        case "gemini":
            return genai.Client(api_key="dummy", http_options={"base_url": url})


@way("anthropic.messages", False)
def anthropic_whole(url):
    return client("anthropic", url).messages.create(**MESSAGES).content[0].text


@way("anthropic.messages", True)
def anthropic_stream(url):
    with client("anthropic", url).messages.stream(**MESSAGES) as stream:
        return "".join(stream.text_stream)


@way("anthropic.messages", True)
async def anthropic_async_stream(url):
    async with (
        anthropic.AsyncAnthropic(base_url=url, api_key="x") as sdk,
        sdk.messages.stream(**MESSAGES) as s,
    ):
        return await s.get_final_text()


@way("anthropic.messages", False)
async def anthropic_on_aiohttp(url):
    transport = anthropic.DefaultAioHttpClient()
    async with anthropic.AsyncAnthropic(base_url=url, api_key="dummy", http_client=transport) as sdk:
        return (await sdk.messages.create(**MESSAGES)).content[0].text


@way("bedrock.invoke", True)
def anthropic_on_bedrock(url):
    with anthropic.AnthropicBedrock(base_url=url, aws_region="us-east-1") as sdk:
        events = sdk.messages.create(**MESSAGES | {"model": BEDROCK_CLAUDE}, stream=True)
        return "".join(event.delta.text for event in events if event.type == "content_block_delta")


@way("openai.chat", False)
def chat_whole(url):
    return client("openai", url).chat.completions.create(**CHAT).choices[0].message.content


@way("openai.chat", True)
def chat_stream(url):
    chunks = client("openai", url).chat.completions.create(**CHAT_STREAM)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


@way("openai.responses", False)
async def responses_async(url):
    async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="dummy") as sdk:
        return (await sdk.responses.create(**RESPONSES)).output_text


@way("openai.responses", True)
def responses_stream(url):
    with client("openai", url).responses.stream(**RESPONSES) as stream:
        return stream.get_final_response().output_text


@way("bedrock.converse", False)
def converse(url):
    return client("bedrock", url).converse(**CONVERSE)["output"]["message"]["content"][0]["text"]


@way("bedrock.converse", True)
def converse_stream(url):
    events = client("bedrock", url).converse_stream(**CONVERSE)["stream"]
    return "".join(e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e)


def invoke(url):
    return client("bedrock", url).invoke_model(modelId=BEDROCK_CLAUDE, body=json.dumps(INVOKE))["body"]


@way("bedrock.invoke", False)
def invoke_read(url):
    return json.load(invoke(url))["content"][0]["text"]


@way("bedrock.invoke", False)
def invoke_in_pieces(url):
    return json.loads(b"".join(invoke(url).iter_chunks(7)))["content"][0]["text"]


@way("bedrock.invoke", False)
def invoke_as_file(url):
    with invoke(url) as body:
        return json.loads(b"".join(body.readlines()))["content"][0]["text"]


@way("bedrock.invoke", True)
def invoke_stream(url):
    sent = client("bedrock", url).invoke_model_with_response_stream(
        modelId=BEDROCK_CLAUDE, body=json.dumps(INVOKE)
    )
    return "".join(json.loads(e["chunk"]["bytes"]).get("delta", {}).get("text", "") for e in sent["body"])


@way("gemini.generate", False)
def gemini_whole(url):
    return client("gemini", url).models.generate_content(**GEMINI).text


@way("gemini.generate", True)
def gemini_stream(url):
    return "".join(chunk.text for chunk in client("gemini", url).models.generate_content_stream(**GEMINI))


@way("gemini.generate", True)
async def gemini_on_aiohttp(url):
    async with genai.Client(api_key="dummy", http_options={"base_url": url}).aio as sdk:
        return "".join([chunk.text async for chunk in await sdk.models.generate_content_stream(**GEMINI)])


@way("openai.chat", False)
def plain_httpx(url):
    response = httpx.post(url + "/v1/chat/completions", json=CHAT, verify=False)
    assert response.elapsed
    return response.json()["choices"][0]["message"]["content"]


@way("openai.chat", False)
async def plain_httpx_async(url):
    async with httpx.AsyncClient(base_url=url, verify=False) as http:
        return (await http.post("/v1/chat/completions", json=CHAT)).json()["choices"][0]["message"]["content"]


@way("openai.chat", False)
def plain_httpx2(url):
    response = httpx2.post(url + "/v1/chat/completions", json=CHAT, verify=False)
    assert response.elapsed
    return response.json()["choices"][0]["message"]["content"]


@way("openai.chat", False)
async def plain_aiohttp(url):
    async with aiohttp.ClientSession(url) as http, http.post("/v1/chat/completions", json=CHAT) as response:
        assert isinstance(response.content, aiohttp.StreamReader)
        return (await response.json())["choices"][0]["message"]["content"]


def ask(name, url):
    result = WAYS[name][0](url)
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


@pytest.mark.parametrize("name", WAYS)
def test_a_write_and_then_a_read_are_recorded_as_billed(name, traced, provider):
    _, api, streamed = WAYS[name]
    assert [ask(name, provider.url).strip() for _ in range(2)] == [REPLY, REPLY]

    first, second = traced.calls
    assert [counts(first), counts(second)] == [truth(answer) for answer in provider.served]
    assert second.cache_read_tokens > 4000
    assert second.output_tokens == provider.served[1].usage.output_tokens
    assert (second.api, bool(second.streamed), second.outcome) == (api, streamed, "complete")
    assert (second.ttft_us is not None) == streamed
    assert first.fingerprint is not None
    assert first.fingerprint == second.fingerprint
    assert first.account == second.account
    assert (second.account is None) == name.startswith("plain_")
    assert second.route in (name, "invoke")
    assert "test_sdks.py:" in second.call_site


@pytest.mark.parametrize(
    "name", ["chat_stream", "anthropic_on_aiohttp", "gemini_on_aiohttp", "plain_aiohttp"]
)
def test_a_compressed_response_gives_the_same_counts(name, traced, provider):
    provider.twist(gzip=True)
    assert ask(name, provider.url).strip() == REPLY
    assert (counts(traced.call), traced.call.outcome) == (truth(provider.served[0]), "complete")


@pytest.mark.parametrize("reader", ["__aiter__", "iter_any", "iter_chunks"])
def test_each_way_to_read_an_aiohttp_stream_is_seen(reader, traced, provider):
    async def read():
        async with aiohttp.request(
            "POST", provider.url + "/v1/chat/completions", json=CHAT_STREAM
        ) as response:
            return [piece async for piece in getattr(response.content, reader)()]

    assert asyncio.run(read())
    assert (counts(traced.call), traced.call.outcome) == (truth(provider.served[0]), "complete")


def test_our_own_span_follows_the_conventions(traced, provider):
    ask("anthropic_stream", provider.url)

    [span], [answer] = traced.spans, provider.served
    assert (span.name, span.kind.name) == ("chat claude-sonnet-4-6", "CLIENT")
    standard = {name: value for name, value in span.attributes.items() if not name.startswith("otel_cache.")}
    assert 0 < standard.pop("gen_ai.response.time_to_first_chunk") <= (span.end_time - span.start_time) / 1e9
    assert standard == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-4-6",
        "gen_ai.response.model": "claude-sonnet-4-6",
        "gen_ai.response.id": answer.id,
        "gen_ai.usage.input_tokens": answer.usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.usage.cache_write.input_tokens": answer.usage.write_tokens,
        "gen_ai.usage.output_tokens": answer.usage.output_tokens,
        "server.address": "127.0.0.1",
    }
    assert span.attributes["otel_cache.cache_write_long_tokens"] == answer.usage.write_tokens


def test_a_chat_stream_without_usage_is_unknown_not_zero(traced, provider, gpt):
    list(gpt.chat.completions.create(**CHAT, stream=True))
    assert (traced.call.input_tokens, traced.call.outcome) == (None, "complete")
    assert not any(name.startswith("gen_ai.usage") for name in traced.spans[0].attributes)


def test_geminis_explicit_cache_is_followed_from_creation_to_deletion(traced, provider):
    made = {"name": "cachedContents/abc", "expireTime": "2030-01-01T00:00:00Z"}
    for body in (made | {"usageMetadata": {"totalTokenCount": 5000}}, made, {}):
        provider.twist(body=json.dumps(body).encode())
    caches = client("gemini", provider.url).caches
    caches.create(model="gemini-2.5-flash", config={"system_instruction": "Rules.", "ttl": "60s"})
    caches.update(name="cachedContents/abc", config={"ttl": "90s"})
    caches.delete(name="cachedContents/abc")

    assert [call.operation for call in traced.calls] == ["cache_create", "cache_update", "cache_delete"]
    assert {call.cache_name for call in traced.calls} == {"cachedContents/abc"}
    assert not any(name.startswith("gen_ai.usage") for span in traced.spans for name in span.attributes)
