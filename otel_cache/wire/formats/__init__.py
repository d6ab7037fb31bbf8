"""One module for each family of response formats."""
