"""The former import path, until its callers have moved to `open_store`."""

from otel_cache.store.local.directory import Directory as Directory
