"""The former import path, until its callers have moved to `open_store`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_cache.store import Store, open_store
else:
    Store, open_store = (getattr(import_module("otel_cache.store"), name) for name in ("Store", "open_store"))

Writer = Store
open_writer = open_store
