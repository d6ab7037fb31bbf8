"""What the application's own trace says about a call.

OpenTelemetry is looked up, never imported: an application that has not loaded it has no trace, and under
`run` it need not be installed at all.
"""

import sys
import weakref
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from otel_cache.attributes import AGENT_NAME, HTTP_ROUTE
from otel_cache.capture.guard import report
from otel_cache.capture.patching import Method, Patches

_MAX_DEPTH = 32
_NO_LINEAGE = None, False


def loaded(module: str, name: str) -> Any:
    """A name in a module that the application has imported, else None."""
    return getattr(sys.modules.get(module), name, None)


def current_context() -> Any:
    """OpenTelemetry's context. It is empty outside any trace, and then needs no further look."""
    get_context = getattr(sys.modules.get("opentelemetry.context"), "get_current", None)
    return get_context and get_context()


def current_span(context: Any) -> Any:
    """The context's span, if it has a real one."""
    get_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    span = get_span and get_span(context)
    return span if span is not None and span.get_span_context().is_valid else None


def is_suppressed(context: Any) -> bool:
    return bool(context and context.get(loaded("opentelemetry.context", "_SUPPRESS_INSTRUMENTATION_KEY")))


def global_provider() -> Any:
    """The application's tracer provider, if it has set one."""
    get_provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    provider = get_provider and get_provider()
    return None if type(provider).__name__ in ("ProxyTracerProvider", "NoOpTracerProvider") else provider


def attributes_of(span: Any) -> Mapping[str, Any]:
    """For look-ups only. The SDK's public view is built on each use, and is slow to find a name missing."""
    attributes = getattr(span, "_attributes", None)
    if attributes is None:
        attributes = getattr(span, "attributes", None)
    return getattr(attributes, "_dict", attributes) or {}


def traced_route(span: Any, inner_agent: str | None = None) -> str | None:
    """The nearest agent or server route from this span upwards. `inner_agent` is nearer than any server."""
    for _ in range(_MAX_DEPTH):
        if span is None:
            break
        if attributes := attributes_of(span):
            if (name := attributes.get(AGENT_NAME)) and type(name) is str:
                return name
            # A client span's `http.route` is the provider's path.
            if (name := attributes.get(HTTP_ROUTE)) and type(name) is str and span.kind._name_ != "CLIENT":
                return inner_agent or name
        parent, _ = getattr(span, "_otel_cache_lineage", _NO_LINEAGE)
        span = parent and parent()
    return inner_agent


def began_elsewhere(span: Any) -> bool:
    """Whether the span's trace came in from another process."""
    parent = getattr(span, "parent", None)
    return bool(getattr(span, "_otel_cache_lineage", _NO_LINEAGE)[1] or (parent and parent.is_remote))


def patch(sdk: ModuleType, patches: Patches) -> None:
    """Makes each span remember its parent. The API gives only the parent's id, and a route is further up."""
    get_span = loaded("opentelemetry.trace", "get_current_span")

    def wrap(start: Method) -> Method:
        def remember_parent(span: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                if span.parent is not None:
                    parent = get_span(kwargs.get("parent_context"))
                    span._otel_cache_lineage = weakref.ref(parent), began_elsewhere(parent)
            except Exception as error:
                report(error)
            return start(span, *args, **kwargs)

        return remember_parent

    patches.wrap(sdk.Span, "start", wrap)
