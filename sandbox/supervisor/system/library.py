"""The host files that one fork server's workers may read or run, and the folders above them."""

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

Folders = dict[str, set[str]]  # the names that each folder shows


class Library:
    def __init__(self, grants: Grants) -> None:
        self.made_up, self.links = grants.made_up, grants.links
        self.grants_programs = grants.has_programs
        self._readable = _with_real_paths(grants.readable)
        self._programs = _with_real_paths(grants.programs)
        self._support_files = {_LOADER_CACHE, *_DEVICES, *grants.listable}
        self.named = self._readable | self._programs
        system = ["lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"]
        prefixes = ["/", "/usr", "/usr/local", sys.base_prefix]
        folders = [os.path.join(prefix, name) for prefix in prefixes for name in system]
        self._library_folders = _with_real_paths([*filter(os.path.isdir, folders)])
        entries = [*self.named, *self._support_files, *self.made_up, *self.links]
        self.above = folders_above([*entries, *(f"{folder}/" for folder in self._library_folders)])

    def has(self, path: str) -> bool:
        """Return whether a path belongs to Python, a granted package, a font or a time zone."""
        return _top_of(path, self._readable) is not None

    def has_program(self, path: str) -> bool:
        """Return whether a path is among the system's programs. Python packages there are not."""
        top = _top_of(path, self._programs)
        return top is not None and not _OF_PACKAGES.search(path, len(top))

    def has_support_file(self, path: str) -> bool:
        """Return whether a path is a device, shared library or other file that Python may need."""
        folder, _, name = path.rpartition("/")
        return path in self._support_files or (
            folder in self._library_folders and _SHARED_LIBRARY.fullmatch(name) is not None
        )


def folders_above(paths: Iterable[str]) -> Folders:
    """Return every ancestor folder of the paths, with the names in it that lead to them."""
    above: Folders = {"/": set()}
    for path in paths:
        is_new = path[:1] == "/"
        while is_new:
            path, _, name = path.rpartition("/")
            is_new = (path or "/") not in above
            above.setdefault(path or "/", set()).update([name] if name else [])
    return above


def _with_real_paths(paths: list[str]) -> set[str]:
    real = functools.cache(os.path.realpath)  # most entries share their folder
    entries = (os.path.join(real(folder), name) for folder, name in map(os.path.split, paths))
    return {*paths, *(real(entry) if os.path.islink(entry) else entry for entry in entries)}


def _top_of(path: str, tops: set[str]) -> str | None:
    """Return the member of `tops` that is the path or its nearest ancestor, if any."""
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return path or None
