"""Names come from spans, so they are made harmless before they reach a terminal."""


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Control and direction characters become visible escapes."""
    return "".join(
        letter if letter.isprintable() or (keep_lines and letter == "\n") else ascii(letter)[1:-1]
        for letter in text
    )
