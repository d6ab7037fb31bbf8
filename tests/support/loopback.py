"""An HTTP server on loopback that answers as the providers do, from the model of their caches.

with Loopback() as provider:
    Anthropic(base_url=provider.url, api_key="dummy").messages.create(...)
    provider.served[-1].usage.read_tokens   # the truth
"""

import json
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tests.support import loopback_formats as formats
from tests.support.cache_model import Provider

REPLY = "The answer is forty two."
# Long enough for every model's minimum.
MANUAL = " ".join(f"Rule {'abcdefghij'[n % 10]}: answer kindly and cite the handbook." for n in range(700))


@dataclass
class Twist:
    """Changes the answer to one request."""

    # Sent in place of the model's answer.
    status: int = 200
    body: bytes | None = None
    # The server waits for `release` after this many chunks. 0 is before the headers.
    hold_after: int | None = None
    release: threading.Event = field(default_factory=threading.Event)
    holding: threading.Event = field(default_factory=threading.Event)
    cut_after: int | None = None
    gzip: bool = False
    edit: Callable[[list[bytes]], list[bytes]] = list


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes


class Loopback(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self._runs = 0
        self.reset()

    def reset(self):
        """Forgets the requests, and empties the cache."""
        self._runs += 1
        self._model = Provider(seed=f"{self.server_port} {self._runs}")
        self.received, self.served, self.twists = [], [], deque()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):
            raise

    def twist(self, **changes):
        self.twists.append(twist := Twist(**changes))
        return twist

    def answer(self, target, request):
        """The content type and the chunks."""
        path = urlsplit(target).path
        *_, name, action = unquote(path.replace(":", "/")).split("/")
        asked, streams = request, request.get("stream") or "stream" in action.lower()
        if action.endswith("enerateContent"):
            path, asked, stream = "/chat/completions", _gemini_as_chat(request), formats.gemini_stream
        elif action.startswith("invoke"):
            path, asked, stream = "/messages", request | {"model": name}, formats.invoke_stream
        else:
            stream = getattr(
                formats, f"{action.removesuffix('-stream').replace('completions', 'chat')}_stream"
            )
        with self._lock:
            answer = self._model.call(self.url + path, asked, time.time(), reply=REPLY)
            self.served.append(answer)
        whole = formats.gemini_whole(answer, name, REPLY) if stream is formats.gemini_stream else answer.body
        if not streams:
            return "application/json", [json.dumps(whole).encode()]
        binary = stream in (formats.invoke_stream, formats.converse_stream)
        return "application/vnd.amazon.eventstream" if binary else "text/event-stream", stream(whole, request)


def _gemini_as_chat(request):
    """Any Gemini model gets the automatic cache of gpt-4.1, whose minimum is low enough for short tests."""
    turns = [request.get("systemInstruction", {"parts": []}), *request["contents"]]
    texts = ["".join(part.get("text", "") for part in turn["parts"]) for turn in turns]
    return {"model": "gpt-4.1", "messages": [{"role": "user", "content": text} for text in texts if text]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_POST(self):
        server, body = self.server, self._read_body()
        server.received.append(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        twist = server.twists.popleft() if server.twists and self.path != "/v1/traces" else Twist()
        if self.path == "/v1/traces":
            kind, chunks = "application/x-protobuf", [b""]
        elif twist.status != 200 or twist.body is not None:
            kind, chunks = "application/json", [twist.body or b'{"error": {"message": "no"}}']
        else:
            kind, chunks = server.answer(self.path, json.loads(body))
        self._send(twist, kind, twist.edit(chunks))

    do_GET = do_PATCH = do_DELETE = do_POST  # noqa: N815

    def _send(self, twist, kind, chunks):
        def pause(sent):
            if twist.hold_after == sent:
                twist.holding.set()
                twist.release.wait(30)

        pause(0)
        self.send_response(twist.status)
        self.send_header("content-type", kind)
        self.send_header("retry-after-ms", "1")
        self.send_header("request-id", "req_loopback")
        if twist.gzip:
            self.send_header("content-encoding", "gzip")
            packer = zlib.compressobj(wbits=31)
            chunks = [packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
            chunks[-1] += packer.flush()
        whole = len(chunks) == 1
        self.send_header(*(("content-length", len(chunks[0])) if whole else ("transfer-encoding", "chunked")))
        self.end_headers()
        for sent, chunk in enumerate(chunks, 1):
            self.wfile.write(chunk if whole else b"%x\r\n%s\r\n" % (len(chunk), chunk))
            pause(sent)
            if twist.cut_after == sent:
                self.close_connection = True
                return
        if not whole:
            self.wfile.write(b"0\r\n\r\n")
