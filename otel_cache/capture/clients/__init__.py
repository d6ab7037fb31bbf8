"""One module for each HTTP client. Each sees the request before it goes, and the response as it is read."""
