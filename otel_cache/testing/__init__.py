"""Assertions about prompt prefixes, for an application's own tests."""
