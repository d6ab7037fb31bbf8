"""What an import adds is counted on ClickHouse as in a directory."""

from otel_cache.call import Call
from otel_cache.importers.growth import Size, size_before_import
from otel_cache.store import open_store


def test_a_stores_size_counts_calls_and_sums_once(new_database):
    db = new_database()
    assert size_before_import(db) == Size()
    kinds = [{}, {"outcome": "rejected"}, {"is_sum": True, "summed_calls": 5}, {"is_sum": True}]
    calls = [
        Call(trace_id=f"{number:032x}", span_id=f"{number:016x}", start_us=number, **fields)
        for number, fields in enumerate(kinds, 1)
    ]
    open_store(db).write(calls * 2)
    assert size_before_import(db) == Size(calls=6, uncounted_sums=1)
