"""Small named texts that live and die with a store, such as how far an import has come."""

from contextlib import closing, suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from otel_cache.store.directory import PREFIX, Directory
from otel_cache.store.location import Db, resolve

_TABLE = "otel_cache_notes"


def read_note(db: Db, name: str) -> str | None:
    location = resolve(db)
    if isinstance(location, Path):
        with Directory(location).explaining("read"), suppress(FileNotFoundError):
            return _path(location, name).read_text(encoding="utf-8")
        return None
    from otel_cache.store.clickhouse.server import Server
    from otel_cache.store.clickhouse.tables import describe

    with closing(Server(location)) as server:
        table = f"`{server.database}`.{_TABLE}"
        if describe(server) is None or not server.rows(f"EXISTS TABLE {table}")[0][0]:
            return None
        found = server.rows(f"SELECT text FROM {table} FINAL WHERE name = {{name:String}}", {"name": name})
    return found[0][0] if found else None


def write_note(db: Db, name: str, text: str) -> None:
    location = resolve(db)
    if isinstance(location, Path):
        directory = Directory(location)
        with directory.explaining("write to"):
            directory.publish(_path(location, name), text.encode())
        return
    import msgspec

    from otel_cache.store.clickhouse.server import Server
    from otel_cache.store.clickhouse.tables import prepare

    with closing(Server(location)) as server:
        prepare(server)
        table = f"`{server.database}`.{_TABLE}"
        server.command(
            f"CREATE TABLE IF NOT EXISTS {table} (name String, text String) "
            "ENGINE = ReplacingMergeTree ORDER BY name"
        )
        server.insert(table, ["name", "text"], msgspec.json.encode([name, text]), "JSONCompactEachRow")


def _path(root: Path, name: str) -> Path:
    return root / "notes" / f"{PREFIX}{xxh3_64_hexdigest(name.encode())}.txt"
