"""Whether caching changed between versions or periods, and whether it meets a bar."""
