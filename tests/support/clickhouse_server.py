"""ClickHouse's HTTP interface over chdb, the same engine embedded, so that the real client code runs.

Usage: python -m tests.support.clickhouse_server DIRECTORY [PORT]
It prints its port, and stops when stdin closes.
"""

import os
import re
import subprocess
import sys
import threading
from base64 import b64decode
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, urlsplit

USER, PASSWORD = "reporter-7", "correct-horse-9"
# chdb has no users. This one has the same password, and is refused every ALTER as a server would refuse it.
USER_WITHOUT_ALTER = "inserter-3"
# The cluster `main` has one shard. It has the engine's own port, so the engine asks itself and no socket.
_CONFIG = """<clickhouse><tcp_port>{port}</tcp_port><remote_servers><main><shard><replica>
<host>127.0.0.1</host><port>{port}</port></replica></shard></main></remote_servers></clickhouse>"""
_NOT_SETTINGS = {"query", "query_id", "database", "session_id", "session_timeout", "wait_end_of_query"}
_NOT_SETTINGS |= {"client_protocol_version"}
_INSERT = re.compile(rb"(INSERT INTO [^(]+\([^)]*\)) FORMAT (\w+)\n?")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query))
        body = self.read_body()
        # The client sends long parameters as a form.
        if self.headers.get_content_type() == "multipart/form-data":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            for part in form.get_payload():
                options[part.get_param("name", header="Content-Disposition")] = part.get_payload(
                    decode=True
                ).decode()
            body = b""
        statement = b"\n".join(filter(None, [options.get("query", "").encode(), body]))
        user, _, password = (
            b64decode(self.headers.get("Authorization", "")[len("Basic ") :]).decode().partition(":")
        )
        if user == USER_WITHOUT_ALTER and statement.startswith(b"ALTER"):
            return self.answer(403, f"Code: 497. {user}: Not enough privileges. (ACCESS_DENIED)".encode())
        if user not in (USER, USER_WITHOUT_ALTER) or password != PASSWORD:
            return self.answer(
                403, f"Code: 516. {USER}: Authentication failed. (AUTHENTICATION_FAILED)".encode()
            )
        try:
            return self.answer(200, self.server.run(statement, options))
        except RuntimeError as error:
            return self.answer(500, str(error).encode())

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self, status, body):
        self.send_response(status)
        if code := status != 200 and re.search(rb"Code: (\d+)", body):
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, directory, port):
        import chdb

        super().__init__(("127.0.0.1", port), Handler)
        config = Path(directory, "cluster.xml")
        config.write_text(_CONFIG.format(port=self.server_port))
        self.connect = lambda: chdb.connect(f"{directory}?config-file={config}")
        # The engine stops with its last connection.
        self.sessions = {"": self.connect()}

    def run(self, statement, options):
        name = options.get("session_id")
        connection = self.sessions.get(name) or self.connect()
        if name:
            self.sessions[name] = connection
        parameters = {key[6:]: value for key, value in options.items() if key.startswith("param_")}
        settings = [
            f"{k} = '{v}'" for k, v in options.items() if k not in _NOT_SETTINGS and k[:6] != "param_"
        ]
        try:
            if settings:
                connection.query(f"SET {', '.join(settings)}")
            if not (insert := _INSERT.match(statement)):
                return connection.query(statement.decode(), "TabSeparated", params=parameters).bytes()
            with NamedTemporaryFile() as file:
                Path(file.name).write_bytes(statement[insert.end() :])
                connection.query(
                    f"{insert[1].decode()} FROM INFILE '{file.name}' FORMAT {insert[2].decode()}"
                )
            return b""
        finally:
            if not name:
                connection.close()


@contextmanager
def running(directory, port=0):
    """Yields the address and the process. The credentials are USER and PASSWORD."""
    command = [sys.executable, "-P", __file__, str(directory), str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=directory) as process:
        try:
            yield f"clickhouse://127.0.0.1:{int(process.stdout.readline())}", process
        finally:
            process.kill()


if __name__ == "__main__":
    server = Server(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    os._exit(0)
