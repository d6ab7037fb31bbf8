"""Hands each request of this process to `run`. One that `run` cannot take at once is left out."""

import os
import re
import socket
from contextlib import ExitStack, suppress
from functools import partial

import msgspec
from msgspec import Struct

from otel_cache.capture.ancestry import current_context, current_span, is_suppressed
from otel_cache.capture.caller import find_caller
from otel_cache.capture.guard import guarded, run_aside
from otel_cache.capture.naming import find_route
from otel_cache.capture.patching import CLIENTS, ImportWatcher, Patches
from otel_cache.capture.recorder import ReadRequest
from otel_cache.capture.watch import wrap_client
from otel_cache.wire.endpoints import recognize

MAX_REQUEST_BYTES = 8 << 20
TRANSFER_TIMEOUT_S = 5


class SentRequest(Struct, kw_only=True):
    route: str | None
    api: str | None
    # Where the URL names it.
    model: str | None
    body: bytes


def send_requests(address: str) -> None:
    listed = os.environ.get("OTEL_CACHE_EXCLUDED_URLS", os.environ.get("OTEL_PYTHON_EXCLUDED_URLS", ""))
    see = partial(_see, address, [*filter(None, map(str.strip, listed.split(",")))])
    patches = Patches()
    ImportWatcher({name: partial(wrap_client, it, patches, see) for name, it in CLIENTS.items()}).start()


@guarded
def _see(address: str, excluded: list[str], method: str, url: object, read: ReadRequest) -> None:
    call = recognize(method, str(url))
    if call is None or call.operation != "inference":
        return
    context = current_context()
    if is_suppressed(context) or any(re.search(pattern, str(url)) for pattern in excluded):
        return
    body = read()[0]
    if body and len(body) < MAX_REQUEST_BYTES:
        route = find_route(find_caller(own_frames=1), current_span(context))
        request = SentRequest(route=route, api=call.api, model=call.request_model, body=body)
        with suppress(OSError):
            _send(address, msgspec.msgpack.encode(request))


def _send(address: str, message: bytes) -> None:
    # This process may outlive `run`, after which another user could make a directory of the same name.
    if os.lstat(os.path.dirname(address)).st_uid != os.geteuid():
        return
    with ExitStack() as closing:
        link = closing.enter_context(socket.socket(socket.AF_UNIX))
        link.setblocking(False)
        link.connect(address)
        if rest := memoryview(message)[link.send(message, socket.MSG_NOSIGNAL) :]:
            if run_aside(partial(_send_rest, link, rest), wait_s=0):
                closing.pop_all()
        else:
            # Closing is not enough if the application has forked meanwhile.
            link.shutdown(socket.SHUT_WR)


def _send_rest(link: socket.socket, rest: memoryview) -> None:
    """What did not fit in the socket's buffer."""
    with link, suppress(OSError):
        link.settimeout(TRANSFER_TIMEOUT_S)
        link.sendall(rest, socket.MSG_NOSIGNAL)
        link.shutdown(socket.SHUT_WR)
