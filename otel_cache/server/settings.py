"""How the receiver or the proxy is set up, and the rules that keep it from being opened up by accident."""

import hmac
import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from otel_cache.errors import OtelCacheError

TOKEN_VARIABLE = "OTEL_CACHE_TOKEN"
# Names that a web page's owner cannot make their own: an address, `localhost`, and those by which
# a container reaches its host.
_LOCAL_NAME = re.compile(r"[\d.]+|\[[\da-f:.]+\]|(?:.+\.)?localhost|host\.(?:docker|containers)\.internal")


@dataclass(frozen=True, slots=True)
class Settings:
    db: str | None = None
    host: str = "127.0.0.1"
    port: int = 4318
    grpc_port: int | None = None
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_body_bytes: int = 64 << 20
    retention_us: int | None = None
    config: Path | None = None

    def admits(self, authorization: bytes) -> bool:
        """Whether this value of the Authorization header may send spans and read metrics."""
        if self.token is None:
            return True
        scheme, _, offered = authorization.partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(offered.strip(), self.token.encode())

    def check_exposure(self, address: str) -> None:
        if self.token is None and not ipaddress.ip_address(address).is_loopback:
            raise OtelCacheError(
                f"other machines can reach {address}, so it needs a token: "
                f"set {TOKEN_VARIABLE} or give --token-file"
            )

    def answers_to(self, host_header: str) -> bool:
        """With no token, a page that points its own name at this machine could read the metrics."""
        name = re.sub(r"\.?(?::\d*)?$", "", host_header.lower())
        return self.token is not None or name in ("", self.host.lower()) or bool(_LOCAL_NAME.fullmatch(name))


def read_token(file: Path | None) -> str | None:
    """Never from an argument, which every user of the machine could read."""
    if file is None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
    else:
        try:
            token = file.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise OtelCacheError(f"cannot read the token file {file}: {error}") from None
        if not token:
            raise OtelCacheError(f"the token file {file} is empty")
    if not (token.isascii() and token.isprintable()):
        raise OtelCacheError("the token must be one line of ASCII, as it travels in a header")
    return token or None
