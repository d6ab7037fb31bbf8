"""What an importer finds in a source, without the driver and a store."""

from otel_cache.hash_key import load_hash_key
from otel_cache.importers.protocol import Options, Part


def items_of(importer, source):
    found = []
    for item in importer.read(source, Options(db=None, key=load_hash_key())):
        found += item.read() if isinstance(item, Part) else [item]
    return found + source.problems
