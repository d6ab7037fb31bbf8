"""A call belongs to the outermost framework between the app's code and the request."""

import asyncio
from functools import partial

import httpx
import pytest

from tests.support.loopback_requests import MESSAGES

SOURCE = "def call(send):\n    return send()\nasync def acall(send):\n    return await send()\n"


def through(packages, send, name="call"):
    """Wraps `send` in a function of each package, as if it were installed. The first is the outermost."""
    for package in reversed(packages):
        module = {"__name__": f"{package}.models"}
        exec(compile(SOURCE, f"/venv/site-packages/{package}/models.py", "exec"), module)
        send = partial(module[name], send)
    return send


def post(http, provider, user_agent):
    return partial(
        http.post, provider.url + "/v1/messages", json=MESSAGES, headers={"user-agent": user_agent}
    )


@pytest.mark.parametrize(
    ("packages", "user_agent", "client"),
    [
        (["langgraph", "langchain_core", "langchain_anthropic"], "Anthropic/Python", "langchain"),
        (["dspy", "litellm"], "litellm/1.116.0", "dspy"),
        (["litellm"], "DSPy/3.5.1", "dspy"),
        (["dspy"], "claude-cli/2.1.358", "dspy"),
        (["strands", "an_installed_app", "anthropic"], "Anthropic/Python", None),
        ([], "pydantic-ai/2.85.0", "pydantic_ai"),
    ],
)
def test_sync_and_async_calls_name_their_framework(packages, user_agent, client, traced, provider):
    async def in_async_code():
        async with httpx.AsyncClient() as http:
            await through(packages, post(http, provider, user_agent), "acall")()

    through(packages, post(httpx, provider, user_agent))()
    asyncio.run(in_async_code())
    assert [call.client for call in traced.calls] == [client, client]


def test_a_tool_that_calls_the_sdk_itself_is_not_its_frameworks(traced, provider, claude):
    through(["langchain_core"], lambda: claude.messages.create(**MESSAGES))()
    assert traced.call.client is None
