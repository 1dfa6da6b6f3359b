"""What a fuzz target is, and the inputs that it is handed."""

import functools
import random
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

_ONE_IN = 100  # a stretched input costs as much as hundreds of short ones


@attrs.frozen
class Target:
    check: Callable[[bytes], None]  # raises unless the property holds
    seeds: Sequence[bytes]
    words: Sequence[bytes]  # coverage does not see into a regular expression
    stretch: int  # the size at which more than linear time shows

    def inputs(self, data: bytes) -> Iterator[bytes]:
        """`data`, and now and then a copy in which a piece of it, or a word, is repeated at length.

        The choice is by checksum, so that a saved input replays and its mutations stay short.
        """
        yield data
        if data and (checksum := zlib.crc32(data)) % _ONE_IN == 0:
            chance = random.Random(checksum)
            start = chance.choice([0, len(data), *chance.choices(range(len(data)), k=4)])
            piece = data[start : start + chance.choice([1, 1, 2, 2, 3, 4, 6, 8, 16, 64])]
            if not piece or chance.random() < 0.5:
                piece = b"".join(chance.choices(self.words, k=chance.choice([1, 1, 2, 3])))
            yield data[:start] + piece * (self.stretch // len(piece)) + data[start:]


TARGETS: dict[str, Target] = {}


def target(
    *seeds: str | bytes, words: Sequence[str | bytes], stretch: int = 100_000
) -> Callable[[Callable[[bytes], None]], None]:
    def register(check: Callable[[bytes], None]) -> None:
        TARGETS[check.__name__] = Target(check, _encoded(seeds), _encoded(words), stretch)

    return register


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which a str from outside may hold too."""
    return data.decode(errors="surrogateescape")


def scratch() -> Path:
    return Path(_temporary().name)


@functools.cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _encoded(texts: Sequence[str | bytes]) -> list[bytes]:
    return [text.encode() if isinstance(text, str) else text for text in texts]
