"""Runs the query packs and returns typed results."""
