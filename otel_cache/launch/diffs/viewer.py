"""Takes the application's requests in `run`'s own process, and prints each break once."""

import os
import socket
import sys
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.launch.diffs.breaks import Break, Turn, find_break
from otel_cache.launch.diffs.sender import MAX_REQUEST_BYTES, TRANSFER_TIMEOUT_S, SentRequest
from otel_cache.prompt.parse import parse_prompt
from otel_cache.render.numbers import plural

MOST_BREAKS = 20
_MOST_KEPT_REQUESTS = 200
_MOST_KEPT_BYTES = 32 << 20
_MOST_WAITING_REQUESTS = 64
_POLL_S = 0.1
_LAST_WAIT_S = 3
_STDERR = 2
_WHAT_HAPPENED = {
    "head": "the tools or system prompt change",
    "first message": "the first message varies ahead of text that repeats",
    "history": "earlier turns change",
}


class _Kept(NamedTuple):
    # The route, format and model. Only requests that agree in them are compared.
    group: tuple[str | None, ...]
    turn: Turn
    body_bytes: int


class Viewer:
    def __init__(self, say: Callable[[str], None]) -> None:
        """`say` writes one line to standard error, with its control characters escaped."""
        if not os.isatty(_STDERR):
            raise OtelCacheError("standard error is no terminal, and prompt text goes nowhere else")
        if sys.platform == "win32":
            raise OtelCacheError("it needs Unix sockets")
        try:
            with ExitStack() as opened:
                directory = opened.enter_context(TemporaryDirectory(prefix="otel-cache-"))
                self.address = os.path.join(directory, "diffs")
                self._listener = opened.enter_context(socket.socket(socket.AF_UNIX))
                self._listener.bind(self.address)
                self._listener.listen(_MOST_WAITING_REQUESTS)
                self._opened = opened.pop_all()
        except OSError as error:
            raise OtelCacheError(f"no socket can be made in the temporary directory ({error})") from None
        self._listener.settimeout(_POLL_S)
        self._say = say
        self._kept: deque[_Kept] = deque(maxlen=_MOST_KEPT_REQUESTS)
        self._shown: set[tuple[str | None, ...]] = set()
        self._compared = 0
        self._stopping = Event()
        self._thread = Thread(target=self._listen, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_LAST_WAIT_S)
        with suppress(OSError):
            self._opened.close()
        if not self._shown:
            compared = plural(self._compared, "request")
            self._say(f"--show-diffs compared {compared} with earlier ones of their route, and saw no break.")

    def _listen(self) -> None:
        with self._listener:
            while len(self._shown) < MOST_BREAKS:
                is_last_round = self._stopping.is_set()
                try:
                    link, _ = self._listener.accept()
                except OSError:
                    if is_last_round:
                        return
                    continue
                # A request may be cut short or malformed, and the error's message could quote it.
                with suppress(Exception), link, link.makefile("rb") as stream:
                    link.settimeout(TRANSFER_TIMEOUT_S)
                    self._take(msgspec.msgpack.decode(stream.read(MAX_REQUEST_BYTES), type=SentRequest))
        self._kept.clear()
        self._say(f"--show-diffs stops after {MOST_BREAKS} breaks. `otel-cache explain` ranks them all.")

    def _take(self, request: SentRequest) -> None:
        prompt = parse_prompt(request.api, request.body)
        if prompt is None:
            return
        group, turn = (request.route, request.api, request.model or prompt.model), Turn(prompt)
        if earlier := [it.turn for it in self._kept if it.group == group]:
            if found := find_break(turn, earlier):
                self._show(request.route, found)
            self._compared += 1
        # Parsed before it is kept, so that one which cannot be read spoils no later comparison.
        if turn.head or turn.messages:
            self._kept.appendleft(_Kept(group, turn, len(request.body)))
        while sum(it.body_bytes for it in self._kept) > _MOST_KEPT_BYTES:
            self._kept.pop()

    def _show(self, route: str | None, found: Break) -> None:
        change = found.difference
        # In the history and among the tools, one fault breaks at ever new indexes.
        moves = found.part == "history" or change.where.startswith("tools")
        place = (route, found.part, None if moves else change.where)
        if place not in self._shown:
            self._shown.add(place)
            self._say(f"route {route or 'unknown'}: {_WHAT_HAPPENED[found.part]}, at {change.place}")
            self._say(f"  - {change.before}")
            self._say(f"  + {change.after}")
