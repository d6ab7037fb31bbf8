"""A web service that sets up its own tracing, and adds the instrumentor and the exporter to it."""

import argparse
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from stand_in_provider import HANDBOOK, MODEL, stand_in_client

import otel_cache

provider = TracerProvider(resource=Resource.create({"service.name": "helpdesk"}))
provider.add_span_processor(BatchSpanProcessor(otel_cache.DuckDBSpanExporter(), schedule_delay_millis=1000))
trace.set_tracer_provider(provider)
otel_cache.CacheInstrumentor().instrument()

tracer = trace.get_tracer("helpdesk")
client = stand_in_client()


def complete(system, text):
    reply = client.messages.create(
        model=MODEL,
        max_tokens=500,
        system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        messages=[{"role": "user", "content": text}],
    )
    return reply.content[0].text


# Without this name, the call would count under the server's route, as the answer does.
@otel_cache.route("title")
def title(question):
    return complete("Give this ticket a title of five words.", question)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        # A web framework's instrumentation opens this span for you.
        route = {"http.route": "/ask"}
        with tracer.start_as_current_span("POST /ask", kind=trace.SpanKind.SERVER, attributes=route):
            question = self.rfile.read(int(self.headers["content-length"])).decode()
            text = f"{title(question)}\n{complete(HANDBOOK, question)}\n"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    server = ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}/ask", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()
