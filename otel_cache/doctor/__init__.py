"""Why do I see nothing? Looks at the set-up, the store and the data, and contacts nothing but the store."""

from typing import Literal

from msgspec import Struct


class Diagnosis(Struct, frozen=True):
    """A problem keeps calls from being recorded or read; a warning makes answers less complete."""

    level: Literal["ok", "note", "warning", "problem"]
    # A stable name, for scripts.
    check: str
    message: str
    remedy: str | None = None
    service: str | None = None
