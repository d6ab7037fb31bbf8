"""Runs the SQL packs on one snapshot of a store."""
