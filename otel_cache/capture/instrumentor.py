"""The OpenTelemetry entry point."""

import sys
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from otel_cache.capture.guard import logger
from otel_cache.capture.metrics import MetricOutput
from otel_cache.capture.patching import CLIENTS
from otel_cache.capture.spans import SpanOutput
from otel_cache.capture.watch import add_outputs, remove_outputs


class CacheInstrumentor(BaseInstrumentor):
    """Records each LLM call's cache usage and prefix fingerprint on its span, and counts its tokens.

    `instrument()` takes `tracer_provider` and `meter_provider`; the global ones are the default.
    """

    def instrumentation_dependencies(self) -> Collection[str]:
        # Any one client will do, and each is wrapped only if the application imports it.
        return ()

    def _instrument(self, **kwargs: Any) -> None:
        clients = [module.partition(".")[0] for module in CLIENTS]
        if not any(sys.modules.get(client) or find_spec(client) for client in clients):
            logger.warning("otel-cache will record nothing: none of %s is installed.", ", ".join(clients))
        self._outputs = [
            SpanOutput(kwargs.get("tracer_provider")),
            MetricOutput(kwargs.get("meter_provider")),
        ]
        # Ahead of `run`'s output, which stores a call under the ids that its span was given.
        add_outputs(self._outputs, first=True)

    def _uninstrument(self, **kwargs: Any) -> None:
        remove_outputs(self._outputs)
