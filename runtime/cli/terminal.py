"""What the commands show a person: text, a progress bar and an exit status."""

import os
import shutil
import sys
import time
from typing import Self

DONE, SCRIPT_FAILED, WRONG_USE, CANNOT_CONFINE = range(4)
INTERRUPTED, BROKEN_PIPE = 130, 141  # as a shell reports those signals

# Control characters are shown escaped, or a terminal would obey a script's control sequences.
_CONTROLS = {c: f"\\x{c:02x}" for c in [*range(32), *range(127, 160)] if chr(c) not in "\t\n\r"}

_QUIET_SECONDS = 0.3  # work that ends sooner gets no bar
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


def write(text: str) -> None:
    try:
        sys.stdout.write(text.translate(_CONTROLS) if sys.stdout.isatty() else text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        raise SystemExit(BROKEN_PIPE) from None


def note(text: str, end: str = "\n") -> None:
    print(text.translate(_CONTROLS), end=end, file=sys.stderr)


class ProgressBar:
    """A bar on stderr, drawn only on a terminal and erased when its `with` block ends."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        self._first: tuple[float, int] | None = None  # a resumed job does not start at 0
        self._is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        since, before = self._first = self._first or (now, done)
        if now < self._next_draw or not sys.stderr.isatty():
            return
        self._next_draw, self._is_drawn = now + _REDRAW_SECONDS, True
        bar = "#" * (_BAR_WIDTH * done // max(total, 1))
        line = f"[{bar:-<{_BAR_WIDTH}}] {done}/{total} {self._unit}"
        if done > before:
            minutes, seconds = divmod(round((now - since) / (done - before) * (total - done)), 60)
            line += f", {minutes}:{seconds:02} left"
        self._draw(line[: shutil.get_terminal_size().columns - 1])

    def wipe(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            self._draw("")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wipe()

    def _draw(self, line: str) -> None:
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
