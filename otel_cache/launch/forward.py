"""Sends the calls of an application with no tracing to its OTLP endpoint. It runs in `run` or the proxy."""

import logging
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from http import HTTPStatus
from importlib import import_module

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from otel_cache import __version__
from otel_cache import attributes as names
from otel_cache.attributes import SCOPE, Value, to_attributes
from otel_cache.capture.conventions import request_attributes, response_attributes, span_name
from otel_cache.capture.guard import run_aside
from otel_cache.errors import OtelCacheError
from otel_cache.launch.handover import HttpSpan, RunRecord

_LAST_WAIT_S = 5
_MAX_QUEUED_SPANS = 20_000
# Backends know an HTTP span by these names or by the stable ones, so it has both.
_OLDER_NAMES = {
    names.HTTP_METHOD: "http.method",
    names.URL: "http.url",
    names.HTTP_STATUS: "http.status_code",
}


class Forwarder(SpanExporter):
    def __init__(self) -> None:
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
            "OTEL_EXPORTER_OTLP_PROTOCOL"
        )
        package = "grpc" if protocol == "grpc" else "http"
        try:
            self._exporter: SpanExporter = import_module(
                f"opentelemetry.exporter.otlp.proto.{package}.trace_exporter"
            ).OTLPSpanExporter()
            self._batches = BatchSpanProcessor(self, max_queue_size=_MAX_QUEUED_SPANS)
        except ImportError:
            raise OtelCacheError(
                f"No spans go to the OTLP endpoint: install opentelemetry-exporter-otlp-proto-{package}."
            ) from None
        # A wrong OTEL_ variable must not keep the application from starting.
        except Exception as error:
            raise OtelCacheError(f"No spans go to the OTLP endpoint: {error}") from None
        # A dead backend would log each retry. The closing line reports it once.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._queued = self._sent = 0

    def send(self, record: RunRecord) -> None:
        for span in _spans(record):
            self._queued += 1
            self._batches.on_end(span)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._exporter.export(spans)
        if result is SpanExportResult.SUCCESS:
            self._sent += len(spans)
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def close(self) -> int:
        """The number of spans that did not arrive."""
        run_aside(self._batches.shutdown, _LAST_WAIT_S)
        return self._queued - self._sent


@lru_cache(maxsize=64)
def _resource(service: str, version: str | None) -> Resource:
    return Resource.create({"service.name": service} | ({"service.version": version} if version else {}))


def _spans(record: RunRecord) -> Iterator[ReadableSpan]:
    call = record.call
    resource = _resource(call.service, call.version)
    sampled = TraceFlags(TraceFlags.SAMPLED)
    ids = SpanContext(int(call.trace_id, 16), int(call.span_id, 16), False, sampled)
    parent = call.parent_span_id and SpanContext(ids.trace_id, int(call.parent_span_id, 16), True, sampled)
    standard = request_attributes(call) | response_attributes(call, record.error_type, with_usage=True)
    yield ReadableSpan(
        span_name(standard),
        ids,
        parent=parent or None,
        resource=resource,
        attributes=standard | to_attributes(call),
        kind=SpanKind.CLIENT,
        status=_status(bool(record.error_type)),
        start_time=call.start_us * 1000,
        end_time=(call.start_us + (call.duration_us or 0)) * 1000,
        instrumentation_scope=InstrumentationScope(SCOPE, __version__),
    )
    if http := record.http_span:
        yield ReadableSpan(
            http.method,
            SpanContext(ids.trace_id, RandomIdGenerator().generate_span_id(), False, sampled),
            parent=ids,
            resource=resource,
            attributes=_http_attributes(http, record),
            kind=SpanKind.CLIENT,
            status=_status(_failed(http)),
            start_time=call.start_us * 1000,
            end_time=(call.start_us + http.duration_us) * 1000,
            instrumentation_scope=InstrumentationScope(SCOPE, __version__),
        )


def _http_attributes(http: HttpSpan, record: RunRecord) -> dict[str, Value]:
    found: dict[str, Value | None] = {
        names.HTTP_METHOD: http.method,
        names.URL: http.url,
        names.HTTP_STATUS: http.status,
        names.SERVER_ADDRESS: record.call.host,
        names.ERROR_TYPE: record.error_type if _failed(http) else None,
    }
    found |= {older: found.get(name) for name, older in _OLDER_NAMES.items()}
    return {name: value for name, value in found.items() if value is not None}


def _failed(http: HttpSpan) -> bool:
    return http.status is None or http.status >= HTTPStatus.BAD_REQUEST


def _status(failed: bool) -> Status:
    return Status(StatusCode.ERROR if failed else StatusCode.UNSET)
