"""A row of the benchmark: the same work done in turn by capsand and its peers."""

import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

OURS = "capsand"
Work = Callable[[], object]


class Timed(NamedTuple):
    """The answer of a peer that has timed the work itself."""

    answer: object
    seconds: float


@dataclass
class Row:
    name: str
    contenders: dict[
        str, Work
    ]  # capsand, then the peer that the target is set against, then others
    is_right: Callable[[object], bool]
    target: float | None  # our median over that peer's, at most
    samples: int
    pause: float = 0.02  # keeps one contender's clean-up out of the next one's time
    repeats: int = 1  # of the work, within one sample
    before_each: Callable[[Work], object] = lambda work: None
    times: dict[str, list[float]] = field(default_factory=dict)  # in milliseconds

    def measure(self, share: float) -> None:
        """The first round is not counted. The order is shuffled, so none always follows another."""
        names, shuffle = list(self.contenders), random.Random(0).shuffle
        self.times = {name: [] for name in names}
        for turn in range(-1, max(round(self.samples * share), 2)):
            shuffle(names)
            for name in names:
                self.before_each(self.contenders[name])
                time.sleep(self.pause)
                started = time.perf_counter()
                answer = self.contenders[name]()
                elapsed = time.perf_counter() - started
                if isinstance(answer, Timed):
                    answer, elapsed = answer
                if not self.is_right(answer):
                    raise SystemExit(f"{self.name}: {name} gave {str(answer)[:200]}")
                if turn >= 0:
                    self.times[name].append(1000 * elapsed / self.repeats)

    @property
    def peer(self) -> str:
        return list(self.contenders)[1]

    def median(self, name: str) -> float:
        return statistics.median(self.times[name])

    def p99(self, name: str) -> float:
        """With under a hundred samples, the slowest."""
        times = sorted(self.times[name])
        return times[min(len(times) * 99 // 100, len(times) - 1)]

    def ratio(self, peer: str | None = None) -> float:
        return self.median(OURS) / self.median(peer or self.peer)

    @property
    def is_met(self) -> bool:
        return self.target is None or self.ratio() <= self.target


@dataclass
class Figure:
    """A measure that is no race."""

    name: str
    value: float
    bound: float | None
    unit: str

    @property
    def is_met(self) -> bool:
        return self.bound is None or self.value <= self.bound


def equal_to(expected: object) -> Callable[[object], bool]:
    return lambda answer: answer == expected


def seconds_of(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
