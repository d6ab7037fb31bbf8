import pytest

from otel_cache.hash_key import load_hash_key
from otel_cache.importers.driver import import_source
from otel_cache.importers.kinds import guess_kind
from otel_cache.importers.protocol import Options
from otel_cache.importers.source import Source
from otel_cache.store import open_store


class Store:
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "store"

    def file(self, content, name="input"):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, content, name="input", kind=None, **options):
        path = self.file(content, name) if isinstance(content, str | bytes) else content
        source = Source(str(path))
        options = Options(db=self.db, key=load_hash_key(), **options)
        return import_source(source, kind or guess_kind(source), options)

    def compact(self):
        open_store(self.db).compact(force=True)

    def select(self, columns, rest="ORDER BY ALL"):
        engine = open_store(self.db).open_engine()
        try:
            return [tuple(row.values()) for row in engine.fetch(f"SELECT {columns} FROM stored_calls {rest}")]
        finally:
            engine.close()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)
