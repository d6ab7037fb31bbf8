"""The one exception that the command line shows as a message instead of a traceback."""


class OtelCacheError(Exception):
    """An expected failure. The message names the cause and, where there is one, the remedy."""
