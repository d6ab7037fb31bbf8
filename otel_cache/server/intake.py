"""From an export request to durable rows, whichever protocol carried it."""

import gzip
import logging
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from io import BytesIO
from typing import NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.server.metrics import Health
from otel_cache.server.settings import Settings
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import TooManyPartsError, decode_json, decode_protobuf, decode_protobuf_logs
from otel_cache.spans.record import SpanRecord
from otel_cache.store import Store
from otel_cache.store.upkeep import Upkeep
from otel_cache.wire.compression import zstd_module

# One decodes while another waits for the disk. More would only hold more bodies in memory.
WORKERS = 2
MAX_WAITING_REQUESTS = 64
# The bytes held for waiting requests, in largest bodies.
MAX_WAITING_BODIES = 2
RETRY_AFTER_S = 5

_log = logging.getLogger("otel_cache")


class Signal(NamedTuple):
    decode_protobuf: Callable[[bytes], Iterator[SpanRecord]]
    response: Callable[..., Message]
    # The response's field for the number of unusable records.
    rejected_field: str


TRACES = Signal(decode_protobuf, ExportTraceServiceResponse, "rejected_spans")
LOGS = Signal(decode_protobuf_logs, ExportLogsServiceResponse, "rejected_log_records")


class RefusedError(Exception):
    """Senders retry a 503 and drop the data on any other status."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Intake:
    def __init__(self, settings: Settings, health: Health, store: Store, upkeep: Upkeep) -> None:
        self._limit = settings.max_body_bytes
        self._health, self._store, self._upkeep = health, store, upkeep
        self._key = load_hash_key()
        self._working = threading.Semaphore(WORKERS)
        self._lock = threading.Lock()
        self._waiting_requests = 0
        self._waiting_bytes = 0
        self._failing = False

    @contextmanager
    def admission(self) -> Iterator[Callable[[int], None]]:
        """Holds a slot in the queue. Call what it yields with the body's size so far."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            with self._lock:
                self._waiting_bytes += size - held
                held = size
                self.check_size(held)
                if (
                    self._waiting_requests > MAX_WAITING_REQUESTS
                    or self._waiting_bytes > MAX_WAITING_BODIES * self._limit
                ):
                    raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "the receiver is overloaded")

        with self._lock:
            self._waiting_requests += 1
        try:
            hold(0)
            yield hold
        finally:
            with self._lock:
                self._waiting_requests -= 1
                self._waiting_bytes -= held

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise RefusedError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"the body, uncompressed, is over the limit of {self._limit} bytes: "
                "send smaller batches, or raise --max-body-mb",
            )

    def accept(
        self, body: bytes, signal: Signal, is_json: bool = False, encoding: str = "identity"
    ) -> Message:
        """Returns only once the calls are on disk."""
        decode = decode_json if is_json else signal.decode_protobuf
        with self._working:
            try:
                batch = spans_to_calls(decode(self._decompress(body, encoding)), self._key)
            except TooManyPartsError as error:
                raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
            except OtelCacheError as error:
                raise RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
            if batch.calls:
                try:
                    self._store.write(batch.calls)
                except OtelCacheError as error:
                    self._note_store(error)
                    raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
                self._note_store(None)
                self._upkeep.count_write()
        self._health.count_spans(batch)
        if not batch.rejected:
            return signal.response()
        rejected = {signal.rejected_field: sum(batch.rejected.values()), "error_message": batch.rejections()}
        return signal.response(partial_success=rejected)

    def _decompress(self, body: bytes, encoding: str) -> bytes:
        if encoding == "identity" or not body:
            return body
        zstd = zstd_module()
        try:
            if encoding == "gzip":
                plain = gzip.GzipFile(fileobj=BytesIO(body)).read(self._limit + 1)
            elif encoding == "zstd":
                plain = zstd.ZstdFile(BytesIO(body)).read(self._limit + 1)
            else:
                raise OtelCacheError("the Content-Encoding must be gzip, zstd or absent")
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            raise OtelCacheError(f"the body is not valid {encoding}: {error}") from None
        self.check_size(len(plain))
        return plain

    def _note_store(self, error: OtelCacheError | None) -> None:
        with self._lock:
            if error and not self._failing:
                _log.error("answering 503 until the store can be written: %s", error)
            elif self._failing and not error:
                _log.warning("writing again")
            self._failing = error is not None
            self._health.store_writable.set(error is None)
