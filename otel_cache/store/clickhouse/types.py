"""DuckDB's types in ClickHouse."""

from datetime import UTC, date, datetime, time
from typing import Any

from otel_cache.errors import OtelCacheError
from otel_cache.store.schema import COLUMNS

# ClickHouse has no NULL list, so an unknown list is stored empty, and an empty one is returned as NULL.
STORED_LISTS = {column.name for column in COLUMNS if column.kind is list}

PYTHON_TYPES = {str: "String", int: "Int64", float: "Float64", bool: "Bool"}
_TYPES = {
    "VARCHAR": "String",
    "TEXT": "String",
    "BOOLEAN": "Bool",
    "UBIGINT": "UInt64",
    "DATE": "Date32",
    '"NULL"': "Int64",
}


def is_fraction(duck_type: str) -> bool:
    return duck_type.startswith(("DOUBLE", "FLOAT", "DECIMAL"))


def column_type(duck_type: str) -> str:
    """Nullable throughout: ClickHouse gives other types a default where DuckDB gives NULL."""
    if duck_type.endswith("[]"):
        return f"Array({column_type(duck_type[:-2])})"
    if is_fraction(duck_type):
        return "Nullable(Float64)"
    if duck_type.startswith("TIMESTAMP"):
        return "Nullable(DateTime64(6, 'UTC'))"
    if duck_type in _TYPES or "INT" in duck_type.removeprefix("INTERVAL"):
        return f"Nullable({_TYPES.get(duck_type, 'Int64')})"
    raise OtelCacheError(f"The type {duck_type} cannot be carried to ClickHouse.")


def python_value(value: Any, name: str, duck_type: str) -> Any:
    if value is None or (name in STORED_LISTS and value == []):
        return None
    if duck_type == "BOOLEAN":
        return bool(value)
    if duck_type.endswith("[]"):
        return [python_value(element, "", duck_type[:-2]) for element in value]
    if is_fraction(duck_type):
        return float(value)
    if duck_type.startswith("TIMESTAMP") and isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
        return in_utc.replace(tzinfo=UTC if duck_type.endswith("ZONE") else None)
    return value
