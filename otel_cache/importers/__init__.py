"""Files and tables to Calls."""
