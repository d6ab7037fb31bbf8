"""The store's columns, derived from the fields of `Call` and `Fingerprint`."""

from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint

FORMAT_VERSION = 1

_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", list: "BIGINT[]"}


class Column(NamedTuple):
    name: str
    kind: type
    # Never NULL: a value that cannot be stored becomes the type's zero.
    required: bool = False

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.kind]


def _column(name: str, hint: Any) -> Column:
    choices = get_args(hint) if isinstance(hint, UnionType) or NoneType in get_args(hint) else (hint,)
    return Column(name, get_origin(choices[0]) or choices[0], required=NoneType not in choices)


def _columns(struct: Any) -> list[Column]:
    hints = get_type_hints(struct)
    return [_column(name, hints[name]) for name in struct.__struct_fields__ if name != "fingerprint"]


CALL_COLUMNS = _columns(Call)
FINGERPRINT_COLUMNS = [column._replace(required=False) for column in _columns(Fingerprint)]
# The columns of `stored_calls`.
COLUMNS = [Column("call_key", int, required=True), *CALL_COLUMNS, *FINGERPRINT_COLUMNS]
COLUMN_LIST = ", ".join(column.name for column in COLUMNS)
