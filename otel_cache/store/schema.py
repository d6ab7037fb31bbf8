"""The store's columns, derived from the fields of `Call` and `Fingerprint`.

A new field is a new column. Rows that were stored without it read as its default, and a list as NULL.
"""

from collections.abc import Container
from types import NoneType
from typing import NamedTuple, get_args, get_type_hints

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint

# Of an exported file and of a ClickHouse table. A new column does not raise it; a new meaning would.
FORMAT_VERSION = 1
# What every store has. This never changes.
_FIRST_COLUMNS = """
    call_key trace_id span_id parent_span_id source distance sample_rate service route version call_site
    start_us duration_us ttft_us outcome streamed operation api provider host region workspace request_model
    model response_id previous_response_id service_tier speed inference_geo input_tokens prompt_tokens
    cache_read_tokens cache_write_tokens cache_write_long_tokens output_tokens multi_pass contradictory
    miss_reason cache_name cache_expires_us truncated key_id approximate cache_mode partition_hash
    tools_settings system_settings message_settings message_count previous_message_count turn_hash
    previous_turn_hash conversation_hash thinking_blocks previous_thinking_blocks masked_bytes
    masked_message_bytes masked_sample head_hash exact_head_hash own_head_points tools_bytes point_stable
    point_values point_order point_bytes point_block point_step point_place point_flags
"""
FIRST_COLUMNS = frozenset(_FIRST_COLUMNS.split())

_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", list: "BIGINT[]"}
_KINDS = {str: str, int: int, float: float, bool: bool, list[int]: list}


class Column(NamedTuple):
    name: str
    kind: type
    # Never NULL: a value that cannot be stored becomes the type's zero.
    required: bool = False
    default: str | int | float | None = None
    of_fingerprint: bool = False

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.kind]

    @property
    def default_sql(self) -> str:
        """Its value in a row that was stored without it, in SQL that DuckDB and ClickHouse both take."""
        if self.default is None:
            return "NULL"
        value = "'" + str(self.default).replace("'", "''") + "'" if self.kind is str else str(self.default)
        # A call without a fingerprint has none of its values.
        return f"CASE WHEN key_id IS NOT NULL THEN {value} END" if self.of_fingerprint else value


def _columns(struct: type[Struct]) -> list[Column]:
    columns, hints, of_fingerprint = [], get_type_hints(struct), struct is Fingerprint
    for field in fields(struct):
        is_optional = NoneType in get_args(hints[field.name])
        hint = get_args(hints[field.name])[0] if is_optional else hints[field.name]
        if hint is Fingerprint:
            continue
        if hint not in _KINDS:
            raise TypeError(f"{field.name} must be a str, int, float, bool or list[int] to be stored")
        columns.append(
            Column(
                field.name,
                _KINDS[hint],
                required=not (is_optional or of_fingerprint),
                default=None if field.default is NODEFAULT else field.default,
                of_fingerprint=of_fingerprint,
            )
        )
    return columns


CALL_COLUMNS = _columns(Call)
FINGERPRINT_COLUMNS = _columns(Fingerprint)
# The columns of `stored_calls`.
COLUMNS = [Column("call_key", int, required=True), *CALL_COLUMNS, *FINGERPRINT_COLUMNS]
COLUMN_LIST = ", ".join(column.name for column in COLUMNS)


def select_list(present: Container[str]) -> str:
    """All the columns, in DuckDB's SQL, from a table that has only these."""
    return ", ".join(
        column.name
        if column.name in present
        else f"({column.default_sql})::{column.sql_type} AS {column.name}"
        for column in COLUMNS
    )
