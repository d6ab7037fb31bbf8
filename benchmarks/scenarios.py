"""What the benchmark's application sends. A scenario takes a size, and gives a sender and its requests.

No request is ever sent twice. The providers are canned, in memory or on loopback.
"""

import asyncio
import base64
import json
import random
from collections import deque
from functools import partial
from itertools import chain, count, repeat
from string import ascii_lowercase

from otel_cache.demo.text import prose, tool
from tests.support.loopback import Loopback
from tests.support.loopback_requests import BEDROCK_CLAUDE, CLAUDE, GPT, bedrock_options

BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
MESSAGE_BYTES = 4000
TURNS = 10


def text(key, size):
    return prose(str(key), size // 5)[:size]


def conversations(size):
    """A system prompt and turns. Up to 4 KB, each is one new question; above, a chat that keeps growing."""
    system = text("system", min(size, MESSAGE_BYTES) - 400)
    history = [text(number, MESSAGE_BYTES) for number in range(size // MESSAGE_BYTES // 2 * 2)]
    for number in count():
        if number % TURNS == 0 or not history:
            turns = history
        turns = [*turns, text(f"question {number}", 300)]
        yield system, [("assistant" if at % 2 else "user", said) for at, said in enumerate(turns)]
        turns = [*turns, text(f"answer {number}", 300)]


def messages(system, turns):
    listed = [{"role": role, "content": [{"type": "text", "text": said}]} for role, said in turns]
    listed[-1]["content"][0] |= BREAKPOINT
    system = [{"type": "text", "text": system, **BREAKPOINT}]
    return {"model": CLAUDE, "max_tokens": 500, "system": system, "messages": listed}


def named(system, turns):
    """A name is no time, id or number, so nothing masks it, and every system prompt is new."""
    name = "".join(random.choices(ascii_lowercase, k=8)).title()
    return messages(f"You are helping {name}. {system}", turns)


def chat(system, turns):
    listed = [{"role": role, "content": said} for role, said in [("system", system), *turns]]
    return {"model": GPT, "messages": listed}


def responses(system, turns):
    return {"model": GPT, "instructions": system, "input": chat(system, turns)["messages"][1:]}


def converse(system, turns):
    listed = [{"role": role, "content": [{"text": said}]} for role, said in turns]
    system = [{"text": system}, {"cachePoint": {"type": "default"}}]
    return {"modelId": BEDROCK_CLAUDE, "system": system, "messages": listed}


def invoke(system, turns):
    return {"modelId": BEDROCK_CLAUDE, "body": json.dumps(messages(system, turns))}


def gemini(system, turns):
    listed = [{"role": role.replace("assistant", "model"), "parts": [{"text": said}]} for role, said in turns]
    return {"model": "gemini-2.5-flash", "contents": listed, "config": {"system_instruction": system}}


class Canned(Loopback):
    """Gives the first answer again and again, with the middle event of a stream repeated."""

    def __init__(self, chunks=0):
        super().__init__()
        self.received, self._chunks, self._first = deque(maxlen=0), chunks, None

    def answer(self, target, request):
        self._first = self._first or super().answer(target, request)
        return self._first

    def in_memory(self, httpx):
        class Body(httpx.SyncByteStream):
            def __iter__(_):  # noqa: N805
                chunks = self._first[1]
                middle = len(chunks) // 2
                return chain(chunks[:middle], repeat(chunks[middle], self._chunks), chunks[middle:])

        def respond(request):
            kind, _ = self._first or self.answer(request.url.path, json.loads(request.content))
            return httpx.Response(200, headers={"content-type": kind}, stream=Body())

        return httpx.Client(transport=httpx.MockTransport(respond))


def _sdk(name, shape, size, chunks=0):
    import httpx2

    options = {"api_key": "dummy", "base_url": "http://127.0.0.1"}
    options["http_client"] = Canned(chunks).in_memory(httpx2)
    if name == "anthropic":
        from anthropic import Anthropic

        resource, streaming = Anthropic(**options).messages, {}
    else:
        from openai import OpenAI

        client, streaming = OpenAI(**options), {"stream_options": {"include_usage": True}}
        resource = client.chat.completions if shape is chat else client.responses

    # `create` is looked up at each call, as an instrumentation replaces it.
    def create(**request):
        return resource.create(**request)

    def stream(**request):
        deque(create(**request, stream=True, **streaming), maxlen=0)

    return stream if chunks else create, _requests(shape, size)


def _requests(shape, size):
    return (shape(*each) for each in conversations(size))


def _bedrock(method, shape, size):
    import boto3

    options = bedrock_options(Canned().__enter__().url)
    call = getattr(boto3.client(**options, aws_access_key_id="dummy", aws_secret_access_key="dummy"), method)

    def send(**request):
        if body := call(**request).get("body"):
            body.read()

    return send, _requests(shape, size)


def _gemini(size):
    from google.genai import Client

    client = Client(api_key="dummy", http_options={"base_url": Canned().__enter__().url})
    return lambda **request: client.models.generate_content(**request), _requests(gemini, size)


def _async_anthropic(size):
    from anthropic import AsyncAnthropic

    client, loop = AsyncAnthropic(api_key="dummy", base_url=Canned().__enter__().url), asyncio.Runner()
    return lambda **request: loop.run(client.messages.create(**request)), _requests(messages, size)


def _aiohttp(size):
    import aiohttp

    url, loop = Canned().__enter__().url, asyncio.Runner()

    async def post(request):
        async with (
            aiohttp.ClientSession() as session,
            session.post(f"{url}/v1/messages", json=request) as reply,
        ):
            await reply.read()

    return lambda **request: loop.run(post(request)), _requests(messages, size)


def _urllib3(size):
    import requests

    url, session = Canned().__enter__().url, requests.Session()
    return lambda **request: session.post(f"{url}/v1/messages", json=request), _requests(messages, size)


def plain_http(change, chunks=0):
    """With no SDK, whose own time would drown ours. `change(n)` gives what is new in the nth request."""
    import httpx2

    provider = Canned(chunks)
    request = messages(*next(conversations(MESSAGE_BYTES))) | {"stream": bool(chunks)}
    provider.answer("/v1/messages", request)
    client = provider.in_memory(httpx2)

    def send(body):
        with client.stream("POST", "http://127.0.0.1/v1/messages", content=body) as response:
            deque(response.iter_raw(), maxlen=0)

    return send, ({"body": json.dumps(request | change(number)).encode()} for number in count())


def new_messages(size, number):
    said = text("message", 200)
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[at % 2], "content": f"{number} {at} {said}"} for at in range(size)]}


def _new_tools(size, number):
    return {"tools": [tool(str(at)) | {"name": f"tool_{number}_{at}"} for at in range(size)]}


def _new_images(size, number):
    def image(at):
        data = base64.b64encode(random.Random(f"{number} {at}").randbytes(750_000)).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    return {"messages": [{"role": "user", "content": [image(at) for at in range(size)]}]}


SCENARIOS = {
    "anthropic": partial(_sdk, "anthropic", messages),
    "anthropic-named": partial(_sdk, "anthropic", named),
    "openai": partial(_sdk, "openai", chat),
    "anthropic-stream": partial(_sdk, "anthropic", messages, MESSAGE_BYTES),
    "openai-stream": partial(_sdk, "openai", chat, MESSAGE_BYTES),
    "responses": partial(_sdk, "openai", responses),
    "converse": partial(_bedrock, "converse", converse),
    "invoke": partial(_bedrock, "invoke_model", invoke),
    "gemini": _gemini,
    "async": _async_anthropic,
    "aiohttp": _aiohttp,
    "requests": _urllib3,
    "messages": lambda size: plain_http(partial(new_messages, size)),
    "tools": lambda size: plain_http(partial(_new_tools, size)),
    "images": lambda size: plain_http(partial(_new_images, size)),
    "long-stream": lambda chunks: plain_http(partial(new_messages, 1), chunks),
}
