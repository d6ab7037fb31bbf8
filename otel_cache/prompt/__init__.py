"""A request body becomes blocks in cache order, then a bounded, keyed fingerprint."""
