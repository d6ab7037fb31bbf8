"""Which headers pass the proxy, and as what text."""

import re
from collections.abc import Mapping

# No header that starts so goes upstream.
OUR_HEADERS = "x-otel-cache-"
# These describe one connection, and so end with it.
_HOP_HEADERS = frozenset(
    (
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    named = headers.get("connection", "").lower().replace(",", " ").split()
    # aiohttp's client keeps a repeated header only if it is spelled the same each time.
    spellings: dict[str, str] = {}
    return [
        (spellings.setdefault(lower, name), as_text(value))
        for name, value in headers.items()
        if not ((lower := name.lower()) in _HOP_HEADERS or lower in named or lower.startswith(OUR_HEADERS))
    ]


def as_text(value: str) -> str:
    """What aiohttp can write. It would drop bytes that are not UTF-8, and refuse control characters."""
    if value.isprintable():
        return value
    try:
        value.encode()
    except UnicodeEncodeError:
        # Node and `requests` write headers in Latin-1.
        value = value.encode(errors="surrogateescape").decode("latin-1")
    return _CONTROL_CHARACTER.sub(" ", value)
