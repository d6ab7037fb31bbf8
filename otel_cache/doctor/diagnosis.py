"""One thing that the doctor found."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "note", "warning", "problem"]


class Diagnosis(Struct, frozen=True):
    """A problem keeps calls from being recorded or read; a warning makes answers less complete."""

    level: Level
    # A stable name, for scripts.
    check: str
    message: str
    remedy: str | None = None
    service: str | None = None
