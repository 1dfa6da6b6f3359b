"""`list_documents`, and the matching of file names that it shares with `find_in_documents`."""

import fnmatch
import glob
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from typing import Annotated, Any

from ....capabilities.core.refusals import refuse
from ....capabilities.filesystem import Info
from ....sandbox.results import Err, Ok, UnwrapError
from ..access import Access
from ..answers import ROOM_FOR_JSON, Answer, json_answer, room_taken
from ..definition import Between
from ..formats.opening import SUFFIXES, suffix_of
from ..search import MAX_RESULTS

_LONGEST_PATTERN = 255
# A glob's results are limited, so this matches every known suffix, in any case, and little else.
_LIKE_A_SUFFIX = ".{}*".format(
    "".join(
        f"[{''.join(sorted({*letters, *map(str.upper, letters)}))}]"
        for letters in zip(*(suffix[1:] for suffix in SUFFIXES), strict=False)
    )
)
_RENDERED_PAGE = re.compile(r"(^|/)pdf-renders/[^/]*-page\d+\.png$")  # written by pdf_render_page


def list_documents(
    access: Access,
    subdirectory: str | None = None,
    pattern: str = "*",
    maxResults: Annotated[int, Between(1, MAX_RESULTS)] = 50,
) -> Answer:
    """List the PDFs in the data directory and all its folders, sorted by path. A pattern such as
    "*.xlsx", "*.docx", "*.pptx" or "*.csv" lists another kind, and "*.*" all kinds of documents.
    Each filePath can be passed to read_pages. If the answer is truncated, narrow subdirectory or
    pattern.

    Args:
        maxResults: The most files in the answer, from 1 to 200.
    """
    paths, note = _documents(access, subdirectory, pattern)
    files: list[dict[str, Any]] = []
    total, room = 0, ROOM_FOR_JSON - 4096
    for done, path in enumerate(paths, 1):
        if isinstance(found := access.fs.stat(path), Ok) and found.value.isFile:
            total += 1
            if total <= maxResults:
                entry = about_file(path, found.value)
                if (room := room - room_taken(entry)) > 0:
                    files.append(entry)
        access.progress(done, len(paths))
    answer = {"files": files, "total": total, "truncated": total > len(files)}
    return json_answer(answer | {"note": note} if note else answer)


def paths_to_search(
    access: Access, subdirectory: str | None, pattern: str
) -> tuple[str, list[str]]:
    """Return the folder and its matching files of any kind, even files that `on_call` denies."""
    suffix = _suffix_in(pattern)
    ending = _in_any_case(suffix) if suffix in SUFFIXES else ""
    folder, paths = _named(access, subdirectory, pattern, ending)
    paths = [path for path in paths if not _RENDERED_PAGE.search(path)]
    return folder, [path for path in paths if _may_be_a_file(access, path)]


def unlistable_folders(access: Access, folder: str) -> Iterator[tuple[str, UnwrapError]]:
    """Yield each folder that can't be listed, with the cause. A glob skips these silently."""
    waiting = [folder]
    while waiting:
        access.context.deadline.check()
        path = waiting.pop()
        try:
            names = access.terms.directory.use("subfolders", path)
        except UnwrapError as refusal:
            yield path, refusal
        else:
            waiting += [f"{path}{name}/" for name in names if not name.startswith(".")]


def _may_be_a_file(access: Access, path: str) -> bool:
    found = access.fs.stat(path)
    if isinstance(found, Err):
        return found.code not in ("file_not_found", "path_outside_root")
    return found.value.isFile


def _documents(access: Access, subdirectory: str | None, pattern: str) -> tuple[list[str], str]:
    """Return the sorted paths to list, and a note if documents of other kinds were left out."""
    _, paths = _named(access, subdirectory, pattern, _LIKE_A_SUFFIX)
    paths = [path for path in paths if suffix_of(path) in SUFFIXES]
    # An agent that names no suffix gets PDFs, which every tool takes.
    kinds = {".pdf", *fnmatch.filter(SUFFIXES, _suffix_in(pattern) or ".pdf")}
    listed = [path for path in paths if suffix_of(path) in kinds]
    others = len(paths) - len(listed)
    note = f'Documents other than PDFs were left out: {others}. End pattern with ".*" to have them.'
    return listed, note if others else ""


def _named(
    access: Access, subdirectory: str | None, pattern: str, ending: str
) -> tuple[str, list[str]]:
    """Return the folder, and the paths in it that match both `pattern` and the glob `*ending`."""
    if len(pattern) > _LONGEST_PATTERN:
        refuse("invalid_argument", f"A pattern may have {_LONGEST_PATTERN} characters.")
    if access.stat(subdirectory or "").isFile:
        refuse("not_a_directory", f"Not a directory: {subdirectory} is a file")
    folder = access.terms.directory.use("look", access.relative(subdirectory or "")).path
    folder += "/" * bool(folder)
    paths = access.fs.glob(f"{glob.escape(folder)}**/*{ending}").unwrap()
    if (pattern := access.relative(pattern) or "*").startswith("/"):
        refuse("path_outside_root", "The pattern leads outside the data directory.")
    return folder, [
        path
        for path in paths
        if not _is_a_lock(path)
        and any(_is_named(spelling, pattern) for spelling in {path, path.removeprefix(folder)})
    ]


def _suffix_in(pattern: str) -> str:
    return suffix_of(pattern) if "." in posixpath.basename(pattern) else ""


def _in_any_case(suffix: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in suffix)


def _is_a_lock(path: str) -> bool:
    """Return whether this is a lock file, which Office keeps as ~$NAME beside an open document."""
    return posixpath.basename(path).startswith("~$") and suffix_of(path) != ".pdf"


def about_file(path: str, info: Info) -> dict[str, Any]:
    modified = info.modifiedAt.isoformat(timespec="seconds")
    return {"filePath": path, "sizeBytes": info.sizeBytes, "modifiedAt": modified}


def _is_named(path: str, pattern: str) -> bool:
    path, pattern = (unicodedata.normalize("NFC", text).casefold() for text in (path, pattern))
    name = path if "/" in pattern.removeprefix("**/") else posixpath.basename(path)
    pattern = pattern.removeprefix("./")
    forms = {pattern, pattern.replace("**/", "")}  # `**/` also matches no folder at all
    return any(fnmatch.fnmatchcase(name, form + end) for form in forms for end in ("", ".pdf"))
