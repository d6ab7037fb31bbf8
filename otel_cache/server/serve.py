"""Opens the ports, runs until a signal, and finishes the requests that are under way."""

import asyncio
import logging
import ssl
import sys
from contextlib import ExitStack, suppress
from importlib.util import find_spec

from otel_cache.errors import OtelCacheError
from otel_cache.server.figures import LatestFigures
from otel_cache.server.http import HttpApp
from otel_cache.server.intake import Intake
from otel_cache.server.listening import HttpServer, address_of, catch_signals, listen, run_loop
from otel_cache.server.metrics import Health
from otel_cache.server.settings import Settings
from otel_cache.store import open_store
from otel_cache.store.upkeep import Upkeep

# Under the ten seconds that Docker allows.
STOP_WITHIN_S = 8


def serve(settings: Settings) -> None:
    logging.basicConfig(format="otel-cache: %(message)s")
    # A dead ClickHouse is reported once, by us.
    for driver in ("urllib3.connectionpool", "clickhouse_connect"):
        logging.getLogger(driver).setLevel(logging.ERROR)
    if settings.grpc_port is not None and not find_spec("grpc"):
        raise OtelCacheError("--grpc-port needs the grpc extra: pip install 'otel-cache[grpc]'")
    run_loop(_receive_until_signalled(settings))


async def _receive_until_signalled(settings: Settings) -> None:
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        health, store = Health(), open_store(settings.db)
        # A wrong --db should stop the start, not the first span.
        store.check_writable()
        upkeep = Upkeep(store.name, settings.retention_us, health.count_job)
        intake = Intake(settings, health, store, upkeep)
        figures = LatestFigures(upkeep, settings.config)

        def scrape() -> bytes:
            health.figures = figures.get()
            return health.page()

        server = HttpServer(HttpApp(settings, intake, health, scrape).handle, tls=_load_tls(settings))
        signalled = catch_signals()
        addresses = f"{'https' if settings.tls_cert else 'http'}://{address_of(listener)}"
        if settings.grpc_port is not None:
            from otel_cache.server.grpc_receiver import start_grpc

            grpc_server, port = start_grpc(settings, address_of(listener, settings.grpc_port), intake, health)
            stack.callback(lambda: grpc_server.stop(STOP_WITHIN_S).wait())
            addresses += f" and gRPC {address_of(listener, port)}"
        upkeep.start()
        stack.callback(upkeep.stop)
        async with server.serving(listener):
            print(f"otel-cache: receiving OTLP at {addresses}, into {store.name}", file=sys.stderr)
            await signalled.acquire()
            with suppress(TimeoutError):
                await asyncio.wait_for(server.finish_requests(), STOP_WITHIN_S)


def _load_tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise OtelCacheError(
            f"cannot use {settings.tls_cert} and {settings.tls_key} as a PEM certificate and its key: {error}"
        ) from None
    return context
