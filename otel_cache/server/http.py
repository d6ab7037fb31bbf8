"""OTLP/HTTP, the health check and the metrics page."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from aiohttp import web
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse

from otel_cache.server.intake import LOGS, RETRY_AFTER_S, TRACES, WORKERS, Intake, RefusedError
from otel_cache.server.listening import DAMAGED_BODY, read_body
from otel_cache.server.metrics import CONTENT_TYPE, Health
from otel_cache.server.settings import TOKEN_VARIABLE, Settings

BODY_TIMEOUT_S = 60
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_SIGNALS = {"/v1/traces": TRACES, "/v1/logs": LOGS}
_METHODS = {
    "/v1/traces": "POST",
    "/v1/metrics": "POST",
    "/v1/logs": "POST",
    "/healthz": "GET",
    "/metrics": "GET",
}
RPC_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: code_pb2.PERMISSION_DENIED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}
_REFUSAL_HEADERS = {
    HTTPStatus.SERVICE_UNAVAILABLE: {"retry-after": str(RETRY_AFTER_S)},
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": "Bearer"},
}
NEEDS_TOKEN = "send the receiver's token as 'Authorization: Bearer TOKEN'"
_FOREIGN_HOST = (
    f"to be reached by another Host than localhost, the receiver needs a token: set {TOKEN_VARIABLE}"
)

_log = logging.getLogger("otel_cache")


def discarded() -> Message:
    """A warning, not an error, which SDKs would log for ever."""
    response = ExportMetricsServiceResponse()
    response.partial_success.error_message = "otel-cache keeps no metrics, and discarded this request"
    return response


class HttpApp:
    def __init__(
        self, settings: Settings, intake: Intake, health: Health, scrape: Callable[[], bytes]
    ) -> None:
        self._settings, self._intake, self._health, self._scrape = settings, intake, health, scrape
        self._workers = ThreadPoolExecutor(WORKERS, "otel-cache-intake")

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = request.path
        media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            reply = await self._answer(request, media)
        except RefusedError as refusal:
            reply = _refusal(refusal.status, str(refusal), media)
        except Exception:
            # A 500 would make the sender drop spans that a repaired receiver could still take.
            _log.exception("failed on a request to %s", path)
            reply = _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the receiver failed: see its log", media)
        if path.startswith("/v1/"):
            self._health.count_request("http", HTTPStatus(reply.status))
        if reply.status == HTTPStatus.METHOD_NOT_ALLOWED:
            reply.headers["allow"] = _METHODS[path]
        # aiohttp would give its own version and Python's.
        reply.headers["server"] = "otel-cache"
        return reply

    async def _answer(self, request: web.BaseRequest, media: str) -> web.Response:
        path, headers = request.path, request.headers
        if not self._settings.answers_to(headers.get("host", "")):
            raise RefusedError(HTTPStatus.FORBIDDEN, _FOREIGN_HOST)
        if path not in _METHODS:
            raise RefusedError(HTTPStatus.NOT_FOUND, f"the paths here are {', '.join(_METHODS)}")
        if request.method.replace("HEAD", "GET") != _METHODS[path]:
            raise RefusedError(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes {_METHODS[path]}")
        if path == "/healthz":
            return web.Response(body=b"ok\n", content_type="text/plain")
        if not self._settings.admits(headers.get("authorization", "").encode(errors="replace")):
            raise RefusedError(HTTPStatus.UNAUTHORIZED, NEEDS_TOKEN)
        if path == "/metrics":
            page = await asyncio.to_thread(self._scrape)
            return web.Response(body=page, headers={"content-type": CONTENT_TYPE})
        if media not in (_JSON, _PROTOBUF):
            raise RefusedError(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {_PROTOBUF} or {_JSON}"
            )
        self._intake.check_size(request.content_length or 0)
        with self._intake.admission() as hold:
            body = await _read_in_time(request, hold)
            if path not in _SIGNALS:
                return _reply(HTTPStatus.OK, discarded(), media)
            encoding = headers.get("content-encoding", "").strip().lower() or "identity"
            response = await asyncio.get_running_loop().run_in_executor(
                self._workers, self._intake.accept, body, _SIGNALS[path], media == _JSON, encoding
            )
        return _reply(HTTPStatus.OK, response, media)


async def _read_in_time(request: web.BaseRequest, hold: Callable[[int], None]) -> bytes:
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            return await read_body(request, hold)
    except DAMAGED_BODY:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "the body's chunks are damaged") from None
    except OSError:
        raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "the body did not arrive in full") from None


def _refusal(status: HTTPStatus, message: str, media: str) -> web.Response:
    code = RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)
    reply = _reply(status, Status(code=code, message=message), media)
    reply.headers.update(_REFUSAL_HEADERS.get(status, {}))
    return reply


def _reply(status: HTTPStatus, message: Message, media: str) -> web.Response:
    if media == _PROTOBUF:
        return web.Response(status=status, body=message.SerializeToString(), content_type=_PROTOBUF)
    return web.Response(status=status, body=MessageToJson(message, indent=None).encode(), content_type=_JSON)
