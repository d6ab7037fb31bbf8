"""Has the stock httpx instrumentation describe a call's HTTP request, for an application with no tracing.

It is shown a copy of the request without the query, credentials or headers. So it cannot export them, and the
trace headers that it adds never reach the provider.
"""

import os
from collections.abc import Awaitable, Callable
from functools import cache
from types import ModuleType
from typing import Any

from otel_cache.capture.guard import guarded
from otel_cache.launch.spool import HttpSpan


class _Inner:
    """The transport under the stock one, which sends the real request."""

    def handle_request(self, request: Any) -> Any:
        return request.extensions["send"]()

    async def handle_async_request(self, request: Any) -> Any:
        return await request.extensions["send"]()


@cache
def _stock_transport(client: str, kind: str) -> Any:
    """None where the application's environment lacks the instrumentation, or its support for this client."""
    try:
        from opentelemetry.instrumentation import httpx as stock
        from opentelemetry.metrics import NoOpMeterProvider
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider, sampling
        from opentelemetry.sdk.trace.id_generator import IdGenerator
    except ImportError:
        return None

    class UnseededIds(IdGenerator):
        """The default draws from `random`, whose sequence the application may have seeded."""

        def generate_span_id(self) -> int:
            return int.from_bytes(os.urandom(8))

        def generate_trace_id(self) -> int:
            return int.from_bytes(os.urandom(16))

    def keep(span: Any, request: Any) -> None:
        request.extensions["spans"].append(span)

    async def keep_async(span: Any, request: Any) -> None:
        keep(span, request)

    transport = getattr(stock, f"{kind}OpenTelemetryTransport{'Httpx2' if client == 'httpx2' else ''}", None)
    provider = TracerProvider(
        sampling.ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, id_generator=UnseededIds()
    )
    hook = keep if kind == "Sync" else keep_async
    return transport and transport(_Inner(), provider, NoOpMeterProvider(), request_hook=hook)


class HttpDetour:
    def __init__(self) -> None:
        self._spans: list[Any] = []

    def send(self, httpx: ModuleType, request: Any, send: Callable[[], Any]) -> Any:
        way = self._prepare(httpx, "Sync", request, send)
        return send() if way is None else way[0].handle_request(way[1])

    async def asend(self, httpx: ModuleType, request: Any, send: Callable[[], Awaitable[Any]]) -> Any:
        way = self._prepare(httpx, "Async", request, send)
        return await (send() if way is None else way[0].handle_async_request(way[1]))

    @guarded
    def _prepare(self, httpx: ModuleType, kind: str, request: Any, send: object) -> tuple[Any, Any] | None:
        transport = _stock_transport(httpx.__name__, kind)
        if transport is None:
            return None
        url = request.url.copy_with(query=None, fragment=None, username="", password="")
        return transport, httpx.Request(request.method, url, extensions={"send": send, "spans": self._spans})

    @property
    def span(self) -> HttpSpan | None:
        """Without its events and status text, which can quote an exception."""
        span = self._spans[0] if self._spans else None
        if getattr(span, "end_time", None) is None or span is None:
            return None
        scope = span.instrumentation_scope.name
        return HttpSpan(
            span.name, scope, span.start_time, span.end_time, dict(span.attributes), not span.status.is_ok
        )
