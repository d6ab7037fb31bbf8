"""Prices and cache rules, as data."""
