"""Text that is safe to show."""


def printable(text: str) -> str:
    """Messages quote files that strangers wrote, whose control characters must not reach a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
