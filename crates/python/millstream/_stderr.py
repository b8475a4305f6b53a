"""Where notes and progress go by default: a line that is redrawn on a terminal, and one every few seconds elsewhere."""

import contextlib
import sys
from time import monotonic

from millstream._text import printable

# Work that is shorter than these, in seconds, shows nothing.
TERMINAL_DELAY = 0.3
LINE_INTERVAL = 5.0
CLEAR_LINE = "\r\x1b[K"


def write(text: str) -> None:
    """A call does not fail because nobody can read its notes."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def is_terminal() -> bool:
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return sys.stderr.isatty()
    return False


class Stderr:
    """Shows one call's notes and progress on whatever `sys.stderr` is at the time."""

    def __init__(self) -> None:
        self._silent_since: dict[str, float] = {}
        self._is_within_line = False

    def note(self, text: str) -> None:
        self.clear()
        write(printable(text) + "\n")

    def progress(self, name: str, done: int, total: int | None) -> None:
        now = monotonic()
        waited = now - self._silent_since.setdefault(name, now)
        if done == total:
            del self._silent_since[name]
            self.clear()
            return
        line = f"{name}: {done / total:.0%}" if total else f"{name}: {done:,} so far"
        if is_terminal() and waited >= TERMINAL_DELAY:
            write(CLEAR_LINE + printable(line))
            self._is_within_line = True
        elif waited >= LINE_INTERVAL:
            self._silent_since[name] = now
            self.note(line)

    def clear(self) -> None:
        if self._is_within_line:
            write(CLEAR_LINE)
            self._is_within_line = False
