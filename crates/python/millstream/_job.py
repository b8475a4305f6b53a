"""Follows a native call, which runs on a thread of its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from millstream import _native
from millstream._stderr import Stderr

CALLBACKS = ("on_note", "on_progress")

Start = Callable[[dict[str, Any]], _native.Job]


class Call:
    """A job, and the callbacks that hear from it."""

    def __init__(self, start: Start, keywords: Mapping[str, Any]) -> None:
        for name in CALLBACKS:
            if keywords.get(name) is not None and not callable(keywords[name]):
                raise TypeError(f"`{name}` must be callable, not {type(keywords[name]).__name__}")
        self._stderr = Stderr()
        self._on_note = keywords.get("on_note") or self._stderr.note
        self._on_progress = keywords.get("on_progress") or self._stderr.progress
        self.is_cancelled = False
        self.job = start({name: value for name, value in keywords.items() if name not in CALLBACKS})

    def next_piece(self) -> str | None:
        """Gives `None` once the job has ended."""
        with self._cancelling_on_exception():
            return self.job.wait(self._on_note, self._on_progress)

    def finish(self) -> Any:
        with self._cancelling_on_exception():
            while self.job.wait(self._on_note, self._on_progress) is not None:
                pass
        return self.job.result()

    def cancel(self) -> None:
        self.is_cancelled = True
        self.job.cancel()

    @contextmanager
    def _cancelling_on_exception(self) -> Iterator[None]:
        """One may come from a signal or from a callback."""
        try:
            yield
        except BaseException:
            self.cancel()
            raise
        finally:
            self._stderr.clear()


def run(start: Start, /, **keywords: Any) -> Any:
    """Makes a native call, and waits for what it returns."""
    return Call(start, keywords).finish()
