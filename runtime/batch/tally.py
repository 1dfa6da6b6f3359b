"""The count of a batch's lines, and its closing summary."""

from collections import Counter

from .lines import Line

_MESSAGE_CHARS = 160


class Tally:
    def __init__(self) -> None:
        self.lines = 0
        self.failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def count(self, line: Line) -> None:
        self.lines += 1
        if kind := line.failure:
            self.failures[kind] += 1
            message = line.message.partition("\n")[0][:_MESSAGE_CHARS]
            self._examples.setdefault(kind, f"{line.path!r}: {message}")

    def summary(self, total: int, earlier: int, seconds: float) -> list[str]:
        failed = self.failures.total()
        heading = f"{self.lines} of {total} done: {self.lines - failed} ok, {failed} failed."
        heading += f" Ran {self.lines - earlier} in {seconds:.1f} s"
        heading += f"; {earlier} had a line already." if earlier else "."
        kinds = self.failures.most_common()
        return [heading, *(f"  {n} {kind}, such as {self._examples[kind]}" for kind, n in kinds)]
