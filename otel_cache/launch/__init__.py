"""`otel-cache run`: the application appends each call to a spool file, and `run` moves them to the store.

The application holds nothing back, so it needs no thread, exit handler or signal handler of ours, and
loses no finished call however it ends.
"""
