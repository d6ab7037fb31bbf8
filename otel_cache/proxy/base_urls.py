"""`run --proxy`: points a program's SDKs at proxies, which run on a thread for as long as it does."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from threading import Event, Thread
from urllib.request import getproxies_environment

import msgspec

from otel_cache.call import Call
from otel_cache.launch import handover
from otel_cache.launch.output import SpoolOutput
from otel_cache.proxy.providers import choose_upstreams
from otel_cache.proxy.recording import Label, Recorder
from otel_cache.proxy.relay import Relay
from otel_cache.proxy.upstream import Upstream
from otel_cache.server.listening import run_loop
from otel_cache.server.settings import Settings

# The limit is for a proxy that others share. This one must not refuse what the provider would take.
_SETTINGS = Settings(max_body_bytes=1 << 30)


@contextmanager
def proxies(
    settings: handover.Settings, command: Sequence[str], say: Callable[[str], None]
) -> Iterator[dict[str, str]]:
    """The variables to add to the program's environment."""
    variables: dict[str, str] = {}
    listeners: dict[socket.socket, Upstream] = {}
    for name, upstream in choose_upstreams(os.environ, command, say).items():
        listener = socket.create_server((_SETTINGS.host, 0))
        # The path stays in the variable, as some clients go by how it ends.
        variables[name] = f"http://{_SETTINGS.host}:{listener.getsockname()[1]}{upstream.path}"
        listeners[listener] = replace(upstream, path="")
    if listeners:
        say(f"relaying to {', '.join(str(it.origin) for it in listeners.values())}")
    outbound = getproxies_environment()
    if outbound.keys() & {"http", "https", "all"} and (exempt := outbound.get("no")) != "*":
        say("--proxy connects to each upstream directly, and not through HTTPS_PROXY or HTTP_PROXY.")
        variables["no_proxy"] = variables["NO_PROXY"] = ",".join(filter(None, [exempt, _SETTINGS.host]))
    ended = Event()
    thread = Thread(target=run_loop, args=[_relay_until(ended, listeners, _recorder(settings))], daemon=True)
    thread.start()
    try:
        yield variables
    finally:
        ended.set()
        thread.join()


def _recorder(settings: handover.Settings) -> Recorder:
    """It names and spools calls as a Python process under `run` does."""
    output, named = SpoolOutput(msgspec.json.encode(settings).decode(), on_bypass=lambda: None), Call()
    output.name_service(named)
    labels = {
        "service": Label(default=named.service),
        "version": Label(default=named.version),
        "route": Label(),
    }
    return Recorder(output.save, labels, forwards=settings.forwards)


async def _relay_until(ended: Event, listeners: Mapping[socket.socket, Upstream], recorder: Recorder) -> None:
    async with AsyncExitStack() as stack:
        for listener, upstream in listeners.items():
            await stack.enter_async_context(Relay(upstream, _SETTINGS, recorder).serving(listener))
        await asyncio.to_thread(ended.wait)
