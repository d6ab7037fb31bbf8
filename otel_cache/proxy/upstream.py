"""The one server that a proxy calls."""

import logging
import os
import re
import ssl
from dataclasses import dataclass
from string import punctuation
from urllib.parse import quote, unquote

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector
from yarl import URL

from otel_cache.errors import OtelCacheError
from otel_cache.proxy.assumption import Assumption
from otel_cache.server.listening import MAX_HEADER_BYTES

_CONNECT_WITHIN_S = 30
# Gateways on uvicorn or Node close an idle connection after five seconds.
_KEEP_IDLE_S = 4
# By these a program trusts a private authority. OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
_AUTHORITY_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Some servers take a backslash for a slash, and drop what follows a semicolon.
_PARENT_SEGMENT = re.compile(r"[/\\]\.\.(?:[/\\;#]|$)").search


@dataclass(frozen=True)
class Upstream:
    origin: URL
    # As encoded, with no slash at its end. It can hold a token, so messages show only the origin.
    path: str = ""
    assumption: Assumption | None = None

    @staticmethod
    def parse(text: str) -> "Upstream":
        try:
            url = URL(text.strip())
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError
            path = URL(text.strip(), encoded=True).raw_path.rstrip("/")
        except ValueError:
            raise OtelCacheError("the upstream must be a URL such as https://api.anthropic.com") from None
        if url.user or url.password or url.query_string or url.fragment:
            raise OtelCacheError(
                "the upstream's URL must have no user, password or query: the proxy holds no credential"
            )
        return Upstream(url.origin(), quote(path, safe=punctuation))

    def may_leave_path(self, target: str) -> bool:
        """Whether the upstream could resolve the target to something outside `path`."""
        return bool(self.path and _PARENT_SEGMENT(unquote(target.partition("?")[0])))

    def url_for(self, target: str) -> URL:
        """The target is never parsed, so it can neither be respelled nor name another host."""
        origin = self.origin
        return URL.build(
            scheme=origin.scheme, authority=origin.raw_authority, path=self.path + target, encoded=True
        )


def open_session() -> ClientSession:
    """A client that adds, keeps and unpacks nothing. How long an answer may take is up to the caller."""
    return ClientSession(
        connector=TCPConnector(
            limit=0, keepalive_timeout=_KEEP_IDLE_S, ssl=_with_private_authorities() or True
        ),
        timeout=ClientTimeout(total=None, sock_connect=_CONNECT_WITHIN_S),
        cookie_jar=DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
    )


def _with_private_authorities() -> ssl.SSLContext | None:
    """None if the environment names none. aiohttp has loaded the public ones already."""
    if not (files := {name: path for name in _AUTHORITY_VARIABLES if (path := os.environ.get(name))}):
        return None
    context = ssl.create_default_context()
    for name, path in files.items():
        try:
            context.load_verify_locations(path)
        except OSError as error:
            logging.getLogger("otel_cache").warning("otel-cache proxy: cannot read %s: %s", name, error)
    return context
