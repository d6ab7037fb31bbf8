"""A store in a directory of Parquet segments, which DuckDB reads."""
