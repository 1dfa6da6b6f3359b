"""The host's files that one fork server's workers may read or run, and the folders above them."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterable

from ...protocol.messages import Grants

_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom", "/dev/zero", "/dev/full")
_LOADER_CACHE = "/etc/ld.so.cache"
_SHARED_LIBRARY = re.compile(r"(lib|ld-)[^/]*\.so(\.\d+)*")
_OF_PACKAGES = re.compile(r"/(site|dist)-packages(/|$)")

Folders = dict[str, set[str]]  # the names in each


class Library:
    def __init__(self, grants: Grants) -> None:
        self.made_up, self.links = grants.made_up, grants.links
        self.grants_programs = grants.has_programs
        self._readable = _with_real_paths(grants.readable)
        self._programs = _with_real_paths(grants.programs)
        self._beside = {_LOADER_CACHE, *_DEVICES, *grants.listable}
        self.named = self._readable | self._programs
        system = ["lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"]
        prefixes = ["/", "/usr", "/usr/local", sys.base_prefix]
        linked = filter(os.path.isdir, (os.path.join(p, name) for p in prefixes for name in system))
        self._linked = _with_real_paths(list(linked))
        entries = [*self.named, *self._beside, *self.made_up, *self.links]
        self.above = folders_above([*entries, *(f"{folder}/" for folder in self._linked)])

    def has(self, path: str) -> bool:
        """Return whether it is part of Python, of a granted package, or of the fonts or zones."""
        return _top_of(path, self._readable) is not None

    def has_program(self, path: str) -> bool:
        """Packages lie among the system's programs too, and only `modules=` grants those."""
        top = _top_of(path, self._programs)
        return top is not None and not _OF_PACKAGES.search(path, len(top))

    def has_beside(self, path: str) -> bool:
        """Return whether it is one of the system's own files that Python or a package may need."""
        folder, _, name = path.rpartition("/")
        return path in self._beside or (
            folder in self._linked and _SHARED_LIBRARY.fullmatch(name) is not None
        )


def folders_above(paths: Iterable[str]) -> Folders:
    above: Folders = {"/": set()}
    for path in paths:
        is_new = path[:1] == "/"
        while is_new:
            path, _, name = path.rpartition("/")
            is_new = (path or "/") not in above
            above.setdefault(path or "/", set()).update([name] if name else [])
    return above


def _with_real_paths(paths: list[str]) -> set[str]:
    real = functools.cache(os.path.realpath)  # of folders, which most entries share
    entries = (os.path.join(real(folder), name) for folder, name in map(os.path.split, paths))
    return {*paths, *(real(entry) if os.path.islink(entry) else entry for entry in entries)}


def _top_of(path: str, tops: set[str]) -> str | None:
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return path or None
