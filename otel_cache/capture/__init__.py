"""Runs in the user's process: watches HTTP clients and describes LLM calls on spans."""
