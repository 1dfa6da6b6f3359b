"""The mount table decides what every path means.

A path is resolved one name at a time. Symbolic links are read here and never followed by the
kernel, so swapping a link during a call can only make that call fail.
"""

import errno
import os
import unicodedata
from collections.abc import Mapping, Sequence
from stat import S_ISLNK

from ..paths import DATA_ROOT, is_reserved
from ..results import refuse
from .errors import Outside, Refusal, failure
from .place import Place, Root

MAX_PATH_CHARS = 4096
MAX_DEPTH = 100
_MAX_LINKS = 40  # as in the kernel
# Stands for a `..` in a link that the host made. Such a link may not leave its mount, because the
# mount's parent on the host is not the parent that a script sees.
_UP_WITHIN = "../"
# Ends the path of a working directory that was removed, so that a new folder of the same name is
# not taken for it. Code that only shows or judges the path still sees the same name.
REMOVED = "/."

Names = tuple[str, ...]


class MountTable:
    def __init__(
        self, data: Root, others: Sequence[Root] = (), aliases: Mapping[str, str] | None = None
    ) -> None:
        """Build the table. Each key of `aliases` is another name for the path that it maps to.

        If the data directory is the only mount, every absolute path leads outside, and so does a
        `..` above its top.
        """
        self.data = data
        roots = [*others, data]
        self._has_only_data = not others
        self._roots = {tuple(names_in(root.point)): root for root in roots}
        # On the host, scratch space may lie in the data directory, and that in another mount.
        self._innermost_first = sorted(roots, key=lambda r: (not r.is_scratch, not r.is_data))
        self._aliases = {tuple(names_in(a)): names_in(b) for a, b in (aliases or {}).items()}
        self.points = [*(root.point for root in roots), *(aliases or ())]
        self._deepest = max(map(len, (*self._roots, *self._aliases)))

    def resolve(
        self, path: str, folder: str = DATA_ROOT, follow: bool = True, loosely: bool = False
    ) -> Place:
        """Resolve `path` from the absolute path `folder`. The caller closes the place.

        Without `follow`, a link at the end of the path is itself the place. With `loosely`, a name
        matches in either Unicode normal form. If a component on the way causes an `OSError`, the
        error's `filename` is that component's absolute path.
        """
        if path[:1] == "/" and self._has_only_data:
            raise Outside
        if folder.endswith(REMOVED) and path[:1] != "/":
            return self._resolve_from_removed(path, folder, follow, loosely)
        loosely = loosely and not path.isascii()
        if folder == DATA_ROOT and path[:1] != "/":
            root: Root | None = self.data
            rest = names_in(path) if "/" in path or len(path) < 2 else [path]
        else:
            root, rest = self._find(names_in(path if path[:1] == "/" else f"{folder}/{path}"))
        place = None
        if root and 0 < len(rest) <= MAX_DEPTH and ".." not in rest:
            try:  # the fast path: no link and no missing folder on the way
                place = root.place(rest[:-1], rest[-1])
            except OSError:
                pass
            else:
                if loosely if place.status is None else follow and S_ISLNK(place.status.st_mode):
                    place.close()
                    place = None
        if place is None:
            start = [] if path[:1] == "/" else names_in(folder)
            place = self._walk(start + names_in(path), follow, loosely)
        place.ends_in_slash = path.endswith(("/", "/."))
        try:
            if place.status is None or place.name == ".":
                place.root.check_present()
            if "-" in place.name or place.folders or place.missing:
                _check_not_reserved(place.path)
        except BaseException:
            place.close()
            raise
        return place

    def _resolve_from_removed(self, path: str, folder: str, follow: bool, loosely: bool) -> Place:
        """Resolve a path from a removed folder, in which only `..` still leads anywhere."""
        names = names_in(path)
        if names[:1] != [".."]:
            raise failure(errno.ENOENT)
        parent = os.path.dirname(folder.removesuffix(REMOVED))
        if names[1:2] == [".."] and parent not in self.points:  # the parent may be gone too
            parent += REMOVED
        return self.resolve("." + path.partition("..")[2], parent, follow, loosely)

    def locate(self, absolute: str) -> Place:
        """Look up a path that `Place.absolute` returned earlier.

        The path had no link in it when it was authorized, so a link that has appeared is an error.
        """
        path = absolute[len(DATA_ROOT) :].lstrip("/") if self._has_only_data else absolute
        if (place := self.resolve(path, follow=False)).absolute != absolute:
            place.close()
            raise OSError(errno.ELOOP, "a link has taken the place of its folder")
        return place

    def path_of(self, host_path: str) -> str | None:
        """Translate a host path from /proc to the script's absolute path, if it is in a mount."""
        for root in self._innermost_first:
            if (path := root.path_of(host_path)) is not None:
                return f"{root.point}/{path}".rstrip("/")
        return None

    def link_text(self, place: Place) -> str:
        """Return a link's target as a script sees it. Absolute host paths are translated."""
        text = place.read_link()
        if text[:1] != "/" or place.root.is_scratch:
            return text
        names = names_in(text)
        for own in map(names_in, place.root.host_paths):
            if names[: len(own)] == own:
                return "/".join([place.root.point, *names[len(own) :]])
        raise Outside

    def _find(self, names: list[str]) -> tuple[Root | None, list[str]]:
        """Return the mount at the longest prefix of the path, and the rest of the path."""
        for length in range(min(len(names), self._deepest), 0, -1):
            if (start := tuple(names[:length])) in self._roots:
                return self._roots[start], names[length:]
            if start in self._aliases:
                return self._find(self._aliases[start] + names[length:])
        return None, names

    def _walk(self, names: list[str], follow: bool, loosely: bool) -> Place:
        """Resolve an absolute path name by name, with links, `..`, aliases and missing folders."""
        pending, links = names[::-1], 0
        found: list[str] = []  # the absolute path so far. Outside the mounts nothing is looked up
        missing: list[str] = []
        while pending:
            name = pending.pop()
            root, rest = self._find(found)
            if name in ("..", _UP_WITHIN):
                if missing:
                    whole = os.path.normpath("/".join([*rest, *missing, name, *pending[::-1]]))
                    leaves = root is self.data and whole.partition("/")[0] == ".."
                    at = "/".join(["", *found, *missing])
                    raise Outside() if leaves else OSError(errno.ENOENT, "", at)
                if not (root and rest) and (name == _UP_WITHIN or self._has_only_data):
                    raise Outside
                found = found[:-1]
            elif len(rest) + len(missing) >= MAX_DEPTH:
                refuse("invalid_argument", f"A path may be {MAX_DEPTH} folders deep.")
            elif missing:
                missing.append(name)
            elif (entered := (*found, name)) in self._aliases:
                found, pending = [], pending + self._aliases[entered][::-1]
            elif root is None or entered in self._roots:
                found.append(name)
            else:
                with _look_up(root, rest, name, loosely) as place:
                    if place.status is None:
                        missing.append(name)
                    elif place.is_link and (pending or follow):
                        if (links := links + 1) > _MAX_LINKS:
                            raise OSError(errno.ELOOP, f"it leads through over {_MAX_LINKS} links")
                        text = self.link_text(place)
                        found = [] if text[:1] == "/" else found
                        up = ".." if root.is_scratch else _UP_WITHIN
                        pending += [up if each == ".." else each for each in names_in(text)[::-1]]
                    elif pending and not place.is_folder:
                        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), place.absolute)
                    else:
                        found.append(place.name)
        root, rest = self._find(found)
        if root is None:
            raise Outside("/" + "/".join(found))
        if missing:
            place = root.place(rest, missing[0])
            place.missing, place.name, place.status = missing[:-1], missing[-1], None
            return place
        place = root.place(rest[:-1], rest[-1] if rest else ".")
        if follow and place.is_link:
            place.close()
            raise OSError(errno.ELOOP, "it changed while it was being opened")
        return place


def check_spelling(path: str) -> str:
    """Refuse a string that can't be a path. Paths from system calls need no such check."""
    if "\0" in path:
        refuse("invalid_argument", "A path can't contain a NUL character.")
    if len(path) > MAX_PATH_CHARS:
        refuse("invalid_argument", f"A path may have {MAX_PATH_CHARS} characters.")
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        refuse("invalid_argument", "The path has a character that no file name can hold.")
    return path


def check_relative(path: str) -> None:
    if check_spelling(path).startswith("/"):
        raise Outside


def names_in(path: str) -> list[str]:
    return [name for name in path.split("/") if name and name != "."]


def _check_not_reserved(path: str) -> None:
    for name in filter(is_reserved, path.split("/") if "-" in path else ()):
        raise Refusal(f"{name} is capsand's. Use another name.", "permission_denied", errno.EACCES)


def _look_up(root: Root, folders: list[str], name: str, loosely: bool) -> Place:
    """Look up one name. macOS stores accents decomposed, whereas a model types them composed."""
    place = root.place(folders, name)
    if loosely and not name.isascii():
        for spelling in (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
            if place.status is None:
                place.close()
                place = root.place(folders, spelling)
    return place
