"""What a script passes to `fs`, and what it reads."""

import contextlib
import functools
import glob
import os
import re

from capsand.capabilities.fs.directory import DataDirectory
from capsand.capabilities.fs.text import decode_text
from capsand.sandbox.results import UnwrapError

from ..target import as_text, scratch, target

_FILES = ["a.pdf", "b.txt", ".hidden", "d/a.pdf", "d/e/[x].pdf", "d/.h/c", "a" * 200]


@target(
    *(
        "\nplain é\r\n",
        b"\ncaf\xe9 au lait",
        b"\n\xff\xfea\0",
        b"utf-16\na\0",
        b"shift_jis\n\x82\xa0",
    ),
    words=["utf_7\n", "hex\n", "iso2022_jp\n", "hz\n", "rot13\n", "gb18030\n", "\x1b$B", "\ufeff"],
    stretch=2_000_000,
)
def text_decoding(data: bytes) -> None:
    """Refused, or text with plain line ends. The first line names the encoding, if any."""
    name, _, content = data.partition(b"\n")
    try:
        text = decode_text(content, "a.txt", as_text(name) or None)
    except UnwrapError as refusal:
        assert refusal.code in ("encoding", "invalid_argument")
        return
    assert "\r" not in text
    with contextlib.suppress(UnicodeDecodeError):
        if not name:  # what is valid UTF-8 is never taken for something else
            assert text == re.sub("\r\n?", "\n", content.decode("utf-8-sig"))


@functools.cache
def _tree() -> DataDirectory:
    for path in (scratch() / "tree" / name for name in [*_FILES, "../outside"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return DataDirectory(scratch() / "tree")


@target(
    *("**/*.pdf", "d/?/[[]x].*", "[!a-c]*/.h/**", "d/../*a*a*b"),
    words=["**/", "*", "?", "[", "]", "[!", "../", "-", "&&", "\\"],
    stretch=250,
)
def glob_patterns(data: bytes) -> None:
    """Refused, or names inside the directory: for a plain pattern, those of Python's `glob`."""
    pattern, root = as_text(data), scratch() / "tree"
    try:
        found = _tree().use("glob", pattern)
    except UnwrapError:
        return
    for path in ((root / name).resolve() for name in found):
        assert path.exists() and path.is_relative_to(root.resolve())
    if pattern.isascii() and not {"", ".", "..", "**"} & set(pattern.split("/")):
        assert found == sorted(map(os.path.normpath, glob.glob(pattern, root_dir=root)))
