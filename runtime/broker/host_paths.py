"""Removes the host's paths from the error messages that a script is given.

Text such as `/a/b` may be a host path, or something harmless like the route of a web API. Only its
spelling may decide: if this module looked at the disk, a script could get its own text echoed in an
error, and so learn what exists. In capsand's own messages, a host path starts with one of the usual
top folders. The application's code may name any folder, so there every absolute path is hidden,
unless it is spelled like a route.
"""

import re
import sys
from collections.abc import Sequence

_USUAL_TOP_FOLDERS = {
    *("app", "bin", "dev", "etc", "home", "lib", "lib64", "media", "mnt", "nix", "opt", "proc"),
    *("root", "run", "sbin", "srv", "sys", "tmp", "usr", "var"),
    *("Applications", "Library", "System", "Users", "Volumes", "private"),
    *(prefix.lstrip("/").partition("/")[0] for prefix in (sys.prefix, sys.base_prefix)),
}
_TOP_OF_A_ROUTE = re.compile(r"api|graphql|v[0-9]+")
_HTTP_METHODS = ("GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ")
_FIRST_SLASH = re.compile(r"(?<![\w.-])/")  # but not the slash in `1/2` or `../x`
_NAME_CHARACTER = re.compile(r"[\w-]")
_SLASHES = re.compile("/+")
_TOP_FOLDER = re.compile(r"""[^\s/'":]+""")
_REST = re.compile(r"""/[^\s'",:)]*""")
_QUOTED_REST = re.compile(r"""/[^\n'"]*""")  # a folder's name may have spaces


def without_host_paths(
    message: str, roots: Sequence[str], sent: Sequence[str], *, hides_all: bool = True
) -> str:
    """Make paths under `roots` relative, and replace other host paths with `<path>`.

    A path that occurs in the arguments which the script `sent` is left alone. Without
    `hides_all`, so is a path outside the usual top folders.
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
            is_hidden = _may_be_a_host_path(path, message[:start], hides_all)
            is_hidden = is_hidden and path.rstrip(".") not in own
            shown = "<path>" if is_hidden else path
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


def _may_be_a_host_path(path: str, before: str, hides_all: bool) -> bool:
    top, _, rest = path.lstrip("/").partition("/")
    is_url = path.startswith(f"//{top}")  # what follows exactly two slashes is a host name
    if is_url or not top:
        return False
    is_tag_or_division = not rest and before.endswith(("<", ")", "]", "}", "*"))
    is_route = before.endswith(_HTTP_METHODS) or _TOP_OF_A_ROUTE.fullmatch(top)
    is_harmless = is_tag_or_division or is_route or not _NAME_CHARACTER.search(top)
    return top in _USUAL_TOP_FOLDERS or (hides_all and not is_harmless)
