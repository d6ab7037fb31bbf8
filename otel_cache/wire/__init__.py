"""The providers' URLs, framings and response formats. No I/O and no heavy imports."""
