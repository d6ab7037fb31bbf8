"""Why do I see nothing? Looks at the set-up, the store and the data, and contacts nothing but the store."""
