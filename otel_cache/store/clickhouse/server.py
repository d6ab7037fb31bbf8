"""A connection to one ClickHouse database, whose errors are ours and never show the credentials."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError
from urllib3.exceptions import HTTPError

from otel_cache.errors import OtelCacheError

OLDEST_VERSION = "25.3"
_HTTP_PORT, _HTTPS_PORT = 8123, 8443
_CONNECT_TIMEOUT_S = 5
# A report may run long; a receiver must answer its sender.
_REPORT_TIMEOUT_S, _WRITE_TIMEOUT_S = 3600, 60
# How many characters of a long error are kept, from each end.
_ERROR_START, _ERROR_END = 700, 200
_ADDRESS = re.compile(r"(?:/(\w+)(?:/(\w+))?)?/?", re.ASCII)
_REFUSED = re.compile(r"AUTHENTICATION_FAILED|REQUIRED_PASSWORD|UNKNOWN_USER|HTTP status 40[13]")

# The driver logs each failure that it also raises.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())

Parameters = Mapping[str, Any] | None


class Server:
    """Connects on first use, and again after a failure to connect."""

    def __init__(
        self, address: str, settings: Mapping[str, Any] | None = None, *, session: bool = False
    ) -> None:
        self.address = address
        self._settings = dict(settings or {})
        self._session = session
        try:
            self._url = urlsplit(address)
            self._port = self._url.port
            path = _ADDRESS.fullmatch(self._url.path)
        except ValueError:
            path = None
        if not path or not self._url.hostname:
            raise OtelCacheError("A ClickHouse address is clickhouse://HOST[:PORT][/DATABASE].")
        self.database: str = path[1] or "otel_cache"
        # Only the address of a table to import names one.
        self.table: str | None = path[2]

    @cached_property
    def _client(self) -> Client:
        secure = self._url.scheme == "clickhouses"
        host = self._url.hostname or ""
        client = clickhouse_connect.get_client(
            host=f"[{host}]" if ":" in host else host,
            port=self._port or (_HTTPS_PORT if secure else _HTTP_PORT),
            secure=secure,
            username=os.environ.get("CLICKHOUSE_USER", "default"),
            password=os.environ.get("CLICKHOUSE_PASSWORD", ""),
            ca_cert=os.environ.get("CLICKHOUSE_CA_FILE"),
            settings=self._settings,
            autogenerate_session_id=self._session,
            send_receive_timeout=_REPORT_TIMEOUT_S if self._session else _WRITE_TIMEOUT_S,
            connect_timeout=_CONNECT_TIMEOUT_S,
        )
        if not client.min_version(OLDEST_VERSION):
            raise OtelCacheError(f"{self.address} runs {client.server_version}; {OLDEST_VERSION} is needed.")
        return client

    def command(self, sql: str, parameters: Parameters = None) -> None:
        with self._explaining():
            self._client.command(sql, dict(parameters or {}))

    def rows(self, sql: str, parameters: Parameters = None) -> Sequence[Sequence[Any]]:
        with self._explaining():
            return self._client.query(sql, dict(parameters or {})).result_rows

    def blocks(self, sql: str, parameters: Parameters = None) -> Iterator[Sequence[Sequence[Any]]]:
        with self._explaining(), self._client.query_row_block_stream(sql, dict(parameters or {})) as stream:
            yield from stream

    def insert(self, table: str, columns: Sequence[str], content: bytes, content_format: str) -> None:
        with self._explaining():
            self._client.raw_insert(table, columns, content, fmt=content_format)

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, StreamFailureError, HTTPError, OSError) as error:
            raise OtelCacheError(f"ClickHouse at {self.address}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    text = str(error)
    if _REFUSED.search(text) and "ACCESS_DENIED" not in text:
        return "it refused the credentials in CLICKHOUSE_USER and CLICKHOUSE_PASSWORD."
    if isinstance(error.__cause__, HTTPError):
        reason = re.findall(r"\[Errno -?\d+\] ([^'\")]+)|(timed out|certificate verify failed)", text)
        detail = "".join(reason[-1]) if reason else type(error.__cause__).__name__
        return f"no answer ({detail}). The port must be its HTTP port: 8123, or 8443 with clickhouses://."
    for name in ("CLICKHOUSE_PASSWORD", "CLICKHOUSE_USER"):
        if (secret := os.environ.get(name)) and secret != "default":
            text = text.replace(secret, f"${name}")
    # The server quotes the whole query between the cause and its code.
    is_short = len(text) < _ERROR_START + _ERROR_END
    return text if is_short else f"{text[:_ERROR_START]} ... {text[-_ERROR_END:]}"
