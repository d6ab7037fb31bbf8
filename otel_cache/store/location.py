"""Which store `--db` means."""

import os
from pathlib import Path

from platformdirs import user_data_path

from otel_cache.errors import OtelCacheError

CLICKHOUSE_SCHEMES = ("clickhouse://", "clickhouses://")


class ClickHouseAddress(str):
    """A clickhouse:// address. It holds no credentials, so it is safe to print."""


Location = Path | ClickHouseAddress
Db = str | Path | None


def resolve(db: Db) -> Location:
    """The argument, else OTEL_CACHE_DB, else the user's data directory."""
    name = str(db or os.environ.get("OTEL_CACHE_DB") or user_data_path("otel-cache") / "store")
    if "://" not in name:
        return Path(name).expanduser().absolute()
    # Neither message repeats the address, which may hold a password.
    if not name.startswith(CLICKHOUSE_SCHEMES):
        raise OtelCacheError("A store is a directory, a .duckdb file or a clickhouse:// address.")
    if "@" in name or "?" in name:
        raise OtelCacheError(
            "A ClickHouse address is clickhouse://HOST[:PORT][/DATABASE] and nothing more. "
            "Put the credentials in CLICKHOUSE_USER and CLICKHOUSE_PASSWORD."
        )
    return ClickHouseAddress(name)
