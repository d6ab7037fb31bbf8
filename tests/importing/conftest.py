import pytest

from otel_cache.hash_key import load_hash_key
from otel_cache.importers.file_import import import_file
from otel_cache.importers.usage_table import TableOptions
from otel_cache.store.connect import open_engine


class Store:
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "store"

    def file(self, content, name="input"):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, content, name="input", **options):
        path = self.file(content, name) if isinstance(content, str | bytes) else content
        return import_file(path, self.db, load_hash_key(), TableOptions(**options))[1]

    def select(self, columns, rest="ORDER BY ALL"):
        engine = open_engine(self.db)
        try:
            return [tuple(row.values()) for row in engine.fetch(f"SELECT {columns} FROM stored_calls {rest}")]
        finally:
            engine.close()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)
