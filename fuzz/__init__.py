"""Long checks that stay outside CI: fuzzing of our parsers, and soaks that watch memory."""
