"""The same store on ClickHouse. The packs are translated, so there is no second copy of any logic."""

from importlib.util import find_spec

from otel_cache.errors import OtelCacheError

if not (find_spec("clickhouse_connect") and find_spec("sqlglot")):
    raise OtelCacheError("A clickhouse:// address needs an extra: pip install 'otel-cache[clickhouse]'")
