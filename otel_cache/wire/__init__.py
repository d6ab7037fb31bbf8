"""Pure functions from HTTP bytes to observations: no I/O and no heavy imports."""
