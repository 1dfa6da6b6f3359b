"""Suggests the name that a misspelled one probably meant."""

import itertools
from collections.abc import Iterable

_MOST_CANDIDATES = 2000


def nearest(name: str, candidates: Iterable[object], likeness: float = 0.7) -> str | None:
    import difflib

    names = (candidate for candidate in candidates if isinstance(candidate, str))
    public = (c for c in names if c != name and (name.startswith("_") or not c.startswith("_")))
    spellings = {_plain(c): c for c in itertools.islice(public, _MOST_CANDIDATES)}
    near = difflib.get_close_matches(_plain(name[:100]), spellings, 1, likeness)
    return spellings[near[0]] if near else None


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
