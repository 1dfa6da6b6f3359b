"""A limit on how many may go on at once. The others wait in order."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable


class Gate:
    def __init__(self, width: int) -> None:
        self._width = self._free = width
        self._waiting: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()

    @property
    def has_one_inside(self) -> bool:
        return self._free == self._width - 1

    def enter(self, admit: Callable[[], object]) -> None:
        """`admit` is called when there is room, on whichever thread makes it. Then call `leave`."""
        with self._lock:
            if not self._free:
                return self._waiting.append(admit)
            self._free -= 1
        admit()

    def withdraw(self, admit: Callable[[], object]) -> bool:
        """Give up waiting. False if it has been admitted already."""
        with self._lock, contextlib.suppress(ValueError):
            self._waiting.remove(admit)
            return True
        return False

    def leave(self) -> None:
        with self._lock:
            if not self._waiting:
                self._free += 1
                return
            admit = self._waiting.popleft()
        admit()

    def __enter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
        turn = threading.Lock()
        turn.acquire()
        self.enter(turn.release)
        try:
            turn.acquire()
        except BaseException:  # Ctrl-C
            if not self.withdraw(turn.release):
                self.leave()
            raise

    def __exit__(self, *_: object) -> None:
        self.leave()
