"""Spans, OTLP and files all become one row type, `Call`."""
