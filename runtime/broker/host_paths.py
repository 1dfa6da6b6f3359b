"""Removes the host's paths from the errors that the application's own code gives to a script."""

import os
import re
from collections.abc import Sequence

_FIRST_SLASH = re.compile(r"(?<![\w.-])/")  # but not the slash in `1/2` or `../x`
_NAME_CHARACTER = re.compile(r"[\w-]")
_SLASHES = re.compile("/+")
_TOP_FOLDER = re.compile(r"""[^\s/'":]+""")
_REST = re.compile(r"""/[^\s'",:)]*""")
_QUOTED_REST = re.compile(r"""/[^\n'"]*""")  # a folder's name may have spaces


def without_host_paths(message: str, roots: Sequence[str], sent: Sequence[str]) -> str:
    """Make paths under `roots` relative, and replace other host paths with `<path>`.

    A path that occurs in the arguments which the script `sent` is left alone.
    """
    roots = [root for root in roots if root != "/"]
    own = "\0".join(text[:5000] for text in sent)
    parts, done = [], 0
    while slash := _FIRST_SLASH.search(message, done):
        start = slash.start()
        if root := _root_at(message, start, roots):
            end = start + len(root)
            end, shown = (end + 1, "") if message.startswith("/", end) else (end, ".")
        else:
            end = _end_of_path(message, start, roots) or start + 1
            path = message[start:end]
            shown = "<path>" if _is_host_path(path) and path.rstrip(".") not in own else path
        parts += [message[done:start], shown]
        done = end
    return "".join(parts) + message[done:]


def _root_at(message: str, start: int, roots: Sequence[str]) -> str | None:
    for root in roots:
        end = start + len(root)
        if message.startswith(root, start) and not _NAME_CHARACTER.match(message, end):
            return root
    return None


def _end_of_path(message: str, start: int, roots: Sequence[str]) -> int | None:
    """Return where the path at `start` ends, or None if no path starts there.

    Extra slashes before a root, as in `file:///root`, start no path, so the root is found later.
    """
    before = message[start - 1 : start]
    if before in ("/", "~") or not (slashes := _SLASHES.match(message, start)):
        return None
    if any(_root_at(message, later, roots) for later in range(start + 1, slashes.end())):
        return None
    if not (top := _TOP_FOLDER.match(message, slashes.end())):
        return None
    rest = _QUOTED_REST if before in ("'", '"') else _REST
    return (rest.match(message, top.end()) or top).end()


def _is_host_path(path: str) -> bool:
    """Return whether the path's first component exists on this machine."""
    top = path.lstrip("/").partition("/")[0]
    is_url = path.startswith(f"//{top}")  # what follows exactly two slashes is a host name
    return bool(top) and not is_url and os.path.lexists(f"/{top}")
