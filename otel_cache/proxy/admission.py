"""Which requests a proxy answers itself, because it must not or cannot relay them."""

from http import HTTPStatus

from aiohttp import web

from otel_cache.proxy.headers import OUR_HEADERS
from otel_cache.proxy.upstream import Upstream
from otel_cache.server.listening import DAMAGED_BODY, read_body
from otel_cache.server.settings import Settings

# `Authorization` is the provider's.
_TOKEN_HEADER = f"{OUR_HEADERS}token"


class ProxyError(Exception):
    """An answer of the proxy's own. It never quotes the request."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status, self.message = status, f"otel-cache proxy: {message}"

    def response(self) -> web.Response:
        # Anthropic's, OpenAI's and Google's SDKs show the inner message, and AWS's the outer one.
        error = {"type": "proxy_error", "message": self.message}
        response = web.json_response(
            {"type": "error", "error": error, "message": self.message}, status=self.status
        )
        response.force_close()
        return response


def admit(request: web.BaseRequest, settings: Settings, upstream: Upstream) -> None:
    """Raises ProxyError, before any of the body is read."""
    headers, target = request.headers, request.raw_path
    if not settings.answers_to(headers.get("host", "")):
        raise ProxyError(HTTPStatus.FORBIDDEN, "without a token, the Host must be localhost or an address.")
    if not settings.admits(f"Bearer {headers.get(_TOKEN_HEADER, '')}".encode(errors="replace")):
        raise ProxyError(HTTPStatus.UNAUTHORIZED, f"send the proxy's token in the header {_TOKEN_HEADER}.")
    if request.method == "CONNECT" or not target.startswith("/"):
        raise ProxyError(HTTPStatus.BAD_REQUEST, "use it as the SDK's base URL, not as HTTP_PROXY.")
    if "websocket" in headers.get("upgrade", "").lower():
        raise ProxyError(HTTPStatus.UPGRADE_REQUIRED, "websockets are not relayed. Use HTTP.")
    if headers.get("authorization", "").startswith("AWS4-") or "X-Amz-Signature=" in target:
        raise ProxyError(
            HTTPStatus.BAD_REQUEST,
            "a SigV4 signature covers the host, so it cannot survive a proxy. "
            "Turn on Bedrock's model invocation logs, and read them with `otel-cache import`.",
        )
    # Callers with a token may have no other way to the upstream, and were given only this path of it.
    if settings.token and upstream.may_leave_path(target):
        raise ProxyError(HTTPStatus.BAD_REQUEST, "a path with `..` could leave the upstream's own.")
    if (assumption := upstream.assumption) and not assumption.holds_for(headers, request.query):
        raise ProxyError(
            HTTPStatus.BAD_REQUEST,
            f"nothing was sent to {upstream.origin}: the request has no key of that provider, or has "
            f"what may be another's too. Export {assumption.variable} with the URL of your gateway, "
            "or of the provider, before `otel-cache run --proxy`.",
        )


async def read_within_limit(request: web.BaseRequest, settings: Settings) -> bytes:
    _check_size(request.content_length or 0, settings)
    try:
        return await read_body(request, lambda size: _check_size(size, settings))
    except DAMAGED_BODY:
        raise ProxyError(HTTPStatus.BAD_REQUEST, "the body's chunks are damaged.") from None


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body_bytes:
        raise ProxyError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the body is over {settings.max_body_bytes >> 20} MiB. Raise the proxy's --max-body-mb.",
        )
