"""Answers like Anthropic's Messages API, from a simulated cache, so that the examples need no key."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from anthropic import Anthropic

from otel_cache.demo.provider import Provider

MODEL = "claude-sonnet-4-6"
HANDBOOK = "\n".join(
    f"When a customer asks about {topic}, {duty}, and quote this handbook where it helps."
    for topic in (
        "returns",
        "refunds",
        "shipping",
        "warranties",
        "invoices",
        "gift cards",
        "stock",
        "repairs",
    )
    for duty in (
        "confirm the order first",
        "give the policy in one sentence",
        "name the date by which it will be settled",
        "never promise what the warehouse has not confirmed",
        "offer the cheapest option that works",
        "say which documents they need",
        "leave a note on the account",
        "pass anything unusual to a person",
        "apologise once and no more",
        "close by asking whether anything is unclear",
    )
)


class _Handler(BaseHTTPRequestHandler):
    provider = Provider(seed=os.urandom(8).hex())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = self.provider.call(self.path, request, time.time(), reply="Here is what I found.").body
        turn = len(request["messages"]) // 2
        # Given tools, it uses them a few times before it answers.
        if request.get("tools") and turn < 5:
            use = {"type": "tool_use", "id": f"use_{turn}", "name": request["tools"][0]["name"]}
            message |= {"stop_reason": "tool_use", "content": [use | {"input": {"order": f"A{turn}"}}]}
        body = json.dumps(message).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def stand_in_client() -> Anthropic:
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return Anthropic(base_url=f"http://127.0.0.1:{server.server_port}", api_key="unused")
