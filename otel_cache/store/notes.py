"""The former import path, until its callers have moved to `open_store`."""

from otel_cache.store import Db, open_store


def read_note(db: Db, name: str) -> str | None:
    return open_store(db).read_note(name)


def write_note(db: Db, name: str, text: str) -> None:
    open_store(db).write_note(name, text)
