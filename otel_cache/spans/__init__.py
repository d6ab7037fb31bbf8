"""Any instrumentation's span to a Call."""
