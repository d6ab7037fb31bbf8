import asyncio
import json
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import anthropic
import boto3
import httpx2
import pytest
from botocore.stub import Stubber

import otel_cache
from tests.support.loopback import MANUAL, Loopback
from tests.support.loopback_requests import CHAT, CLAUDE, CONVERSE, MESSAGES, bedrock_options

MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("find", "book")]


def send(*bodies, path="/v1/messages"):
    with httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))) as http:
        for body in bodies:
            http.post("http://127.0.0.1" + path, json=body)


def request(*turns, system=MANUAL, after=None, marked=True, **more):
    blocks = [{"type": "text", "text": system} | (MARK if marked else {})]
    blocks += [{"type": "text", "text": after}] if after else []
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns or ["Hi"])
    ]
    return {"model": CLAUDE, "system": blocks, "messages": messages, **more}


@pytest.mark.parametrize(
    "bodies",
    [
        [request("Order 1?"), request("Order 2?")],
        [request("Order 1?", **MARK), request("Order 2?", **MARK)],
        [request("a", **MARK), request("a", "b", "c", **MARK)],
        [request(after="It is 10:01."), request(after="It is 10:02.")],
        [request(after=datetime.now().isoformat())] * 2,
    ],
)
def test_sound_prompts_pass(bodies, prompt_cache):
    send(*bodies)
    prompt_cache.assert_stable()
    prompt_cache.assert_cacheable()
    assert [json.loads(seen.body) for seen in prompt_cache.requests] == bodies


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        (
            [request(system=f"Time: 10:0{n}. {MANUAL}") for n in (1, 2)],
            [
                "volatile_value in system[0], byte 10",
                "- Time: 10:01.",
                "+ Time: 10:02.",
                "test_prompt_cache.py:",
            ],
        ),
        ([request(tools=TOOLS), request(tools=TOOLS[::-1])], ["reordered in tools[0]"]),
        ([request(), request(model="claude-haiku-4-5")], ["settings_changed in model"]),
        (
            [request("a", "b", "c", **MARK), request("a", "x", "c", "d", "e", **MARK)],
            ["edited in messages[1]"],
        ),
        ([request("a", **MARK), request("z", "b", "c", **MARK)], ["edited in messages[0]"]),
        ([request()], ["takes two requests", "1 of 'send'"]),
        ([], ["made no LLM request"]),
    ],
)
def test_an_unstable_prompt_fails_with_the_block_and_the_text(bodies, words, prompt_cache):
    send(*bodies)
    with pytest.raises(AssertionError) as failure:
        prompt_cache.assert_stable()
    assert [word for word in words if word not in str(failure.value)] == []


def test_a_clock_is_found_even_when_both_requests_read_the_same_time(prompt_cache):
    send(*[request(system=f"Now: {datetime.now():%Y-%m-%d %H:%M}. {MANUAL}")] * 2)
    with pytest.raises(AssertionError, match=r"system\[0\] of request 1 .* holds the current time"):
        prompt_cache.assert_stable()


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        ([request(marked=False)], "no breakpoint"),
        ([request(system="x" * 400)], "about 100 tokens.* nothing under 1,024"),
        ([request(text, marked=False, **MARK) for text in "ab"], "ends before its first breakpoint"),
        ([request(model="our-own-model")], "Pass min_tokens"),
        ([request(model="deepseek-chat")], "Pass min_tokens"),
    ],
)
def test_a_prompt_that_would_not_be_cached_fails(bodies, words, prompt_cache):
    send(*bodies)
    with pytest.raises(AssertionError, match=words):
        prompt_cache.assert_cacheable()


def test_an_automatic_cache_needs_no_marker_but_a_steady_head(prompt_cache):
    send(CHAT, CHAT, path="/v1/chat/completions")
    prompt_cache.assert_cacheable()
    prompt_cache.assert_stable()
    send(CHAT | {"messages": [{"role": "system", "content": "Other."}]}, path="/v1/chat/completions")
    with pytest.raises(AssertionError, match=r"edited in messages\[0\]"):
        prompt_cache.assert_stable(history=False)


def test_routes_are_judged_apart(prompt_cache):
    with otel_cache.route("chat"):
        send(request("a", "b", "c", **MARK), request("x", "y", "z", **MARK))
    with otel_cache.route("title"):
        send(request(system="Short."))
    prompt_cache.assert_stable(history=False)
    prompt_cache.assert_cacheable("chat")
    prompt_cache.assert_cacheable("title", min_tokens=1)
    with pytest.raises(AssertionError, match="2 of 'chat', 1 of 'title'"):
        prompt_cache.assert_stable("chats")


def test_a_stubbed_boto3_client_is_seen(prompt_cache):
    bedrock = boto3.client(**bedrock_options("http://127.0.0.1:9"))
    with Stubber(bedrock) as stubber:
        stubber.add_client_error("converse")
        with pytest.raises(bedrock.exceptions.ClientError):
            bedrock.converse(**CONVERSE)
    prompt_cache.assert_cacheable()
    assert [seen.call.api for seen in prompt_cache.requests] == ["bedrock.converse"]


def test_a_client_on_top_of_another_is_seen_once(prompt_cache):
    async def ask(url):
        on_aiohttp = anthropic.DefaultAioHttpClient()
        async with anthropic.AsyncAnthropic(base_url=url, api_key="dummy", http_client=on_aiohttp) as sdk:
            await sdk.messages.create(**MESSAGES)

    with Loopback() as provider:
        asyncio.run(ask(provider.url))
    assert [seen.route.split(".")[-1] for seen in prompt_cache.requests] == ["ask"]


UNUSED = """
import sys

def test_nothing_is_loaded():
    ours = {name for name in sys.modules if name.startswith(("otel_cache", "msgspec", "opentelemetry"))}
    assert ours == {"otel_cache", "otel_cache.testing", "otel_cache.testing.plugin"}

def test_documented(prompt_cache):
    import documented
    documented.test_the_prompt_caches(prompt_cache)
"""


def test_the_documented_test_passes_and_the_plugin_is_free_until_then(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "keeping-it-fixed.md").read_text()
    documented = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "test_unused.py").write_text(UNUSED)
    (tmp_path / "documented.py").write_text(documented)
    only_ours = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "otel_cache"]
    done = subprocess.run(command, cwd=tmp_path, env=only_ours, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_a_route_that_uses_two_apis_is_compared_within_each(prompt_cache):
    for _ in range(2):
        send(request())
        send(CHAT, path="/v1/chat/completions")
    prompt_cache.assert_stable()
    send(request(system="Be brief."))
    with pytest.raises(AssertionError, match=r"Between request 3 .* and request 5"):
        prompt_cache.assert_stable("send")
