"""Appends calls to ClickHouse. It keeps no state, so any number of receivers can."""

from collections.abc import Sequence

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.store.batch import to_segments
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.clickhouse.tables import prepare, spans_table
from otel_cache.store.schema import COLUMNS

# Whatever the user's profile says, an insert returns only once its rows are stored.
_SETTINGS = {
    "wait_for_async_insert": 1,
    "distributed_foreground_insert": 1,
    "max_partitions_per_insert_block": 0,
}


class ClickHouseWriter:
    """Connects with the first write, so a receiver can start while the server is down."""

    def __init__(self, address: str) -> None:
        self._server = Server(address, _SETTINGS)
        self._table = spans_table(self._server)
        self._is_prepared = False

    def write(self, calls: Sequence[Call]) -> None:
        for content, _ in to_segments(calls):
            self.write_parquet(content)

    def write_parquet(self, content: bytes) -> None:
        if not self._is_prepared:
            prepare(self._server)
            self._is_prepared = True
        try:
            self._server.insert(self._table, [column.name for column in COLUMNS], content, "Parquet")
        except OtelCacheError:
            # The table may have been dropped.
            self._is_prepared = False
            raise
