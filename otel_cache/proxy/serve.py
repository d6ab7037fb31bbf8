"""`otel-cache proxy`: opens the port, relays until a signal, and lets the streams under way finish."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import closing

from otel_cache.errors import OtelCacheError
from otel_cache.launch.handover import RunRecord
from otel_cache.launch.runner import open_forwarder
from otel_cache.proxy.recording import Label, Recorder
from otel_cache.proxy.relay import Relay
from otel_cache.proxy.upstream import Upstream
from otel_cache.server.listening import address_of, catch_signals, listen, run_loop
from otel_cache.server.settings import Settings
from otel_cache.store import open_store, spool
from otel_cache.store.upkeep import JobEnd, Upkeep
from otel_cache.store.writer import CallWriter, deliver_waiting

# As long as the providers' SDKs wait for an answer.
_STOP_WITHIN_S = 600


def serve(
    upstream: Upstream, settings: Settings, labels: Mapping[str, Label], say: Callable[[str], None]
) -> None:
    logging.basicConfig(format="%(message)s")
    with listen(settings) as listener:
        store = open_store(settings.db)
        # A wrong directory should stop the start. A server that is down should not, as calls can wait for it.
        if store.path:
            store.check_writable()
        # A server is sent its calls too often to start a process each time.
        writer = CallWriter(settings.db, _deliver_in_child if store.path else deliver_waiting)
        forwarder = open_forwarder(say)

        def save(record: RunRecord) -> None:
            writer.add(record.call)
            if forwarder:
                forwarder.send(record)

        async def relay_until_signalled() -> None:
            relay = Relay(upstream, settings, Recorder(save, labels, forwards=forwarder is not None))
            signalled, address = catch_signals(), address_of(listener)
            async with relay.serving(listener):
                say(f"relaying http://{address} to {upstream.origin}, and recording into {store.name}")
                await signalled.acquire()
                say(f"stopping. Answers under way get {_STOP_WITHIN_S} s, and a second signal cuts them off")
                endings = map(asyncio.ensure_future, (relay.server.finish_requests(), signalled.acquire()))
                await asyncio.wait(list(endings), timeout=_STOP_WITHIN_S, return_when=asyncio.FIRST_COMPLETED)

        with closing(writer):
            run_loop(relay_until_signalled())
    if forwarder and (unsent := forwarder.close()):
        say(f"spans that did not reach the OTLP endpoint: {unsent:,}")


def _deliver_in_child(db: str) -> None:
    """Writing Parquet here would stall the streams, and keep the memory that it took."""
    ends: list[JobEnd] = []
    if any(spool.files_in(spool.find_folders(db))):
        Upkeep(db, report=ends.append).run("deliver", deliver_waiting)
    if ends and not ends[0].succeeded:
        raise OtelCacheError(ends[0].message)
