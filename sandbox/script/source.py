"""Cleans up a script as models send it: with a BOM, CRLF, an indent or a Markdown fence.

Every line keeps its number.
"""

import ast
import linecache
import re
import warnings

from ..paths import SCRIPT

RUN_FILENAME = "<script>"
own_files: set[str] = set()  # modules that scripts have imported from the data directory
_FENCE = re.compile(r"[ \t]*(`{3,}+|~{3,}+)[ \t]*+([^\s`]*+)[^`]*")
_PYTHON = re.compile(r"i?py(thon)?[\d.]*\b|\{python", re.IGNORECASE)
_MOST_TRIES = 10
_MOST_FENCES = 200  # pairing them takes quadratic time
_FIRST_INDENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


def step_filename(number: int) -> str:
    return f"<step {number}>"


def is_main(filename: str) -> bool:
    return filename == RUN_FILENAME or filename.startswith("<step ")


def is_script(filename: str) -> bool:
    return is_main(filename) or filename in own_files


def as_python_reads(source: str) -> str:
    return source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def clean(source: str) -> str:
    source = as_python_reads(source)
    plain = _dedented(source)
    if ("```" in source or "~~~" in source) and not _parses(plain):
        return _unfenced(source.split("\n")) or plain
    return plain


def remember(filename: str, source: str) -> None:
    """Keep the script's lines where tracebacks and `inspect` look for them."""
    lines = [line + "\n" for line in source.removesuffix("\n").split("\n")]
    linecache.cache[filename] = (len(source), None, lines, filename)
    # `inspect` looks for a class's source in the `__file__` of its module. Other scripts must not
    # get this entry, since it would hide a real file of that name from their tracebacks.
    if filename == RUN_FILENAME and "getsource" in source:
        linecache.cache[SCRIPT] = linecache.cache[filename]


def _dedented(source: str) -> str:
    """Remove the first statement's indent from each line that has it."""
    indent = first[1] if (first := _FIRST_INDENT.search(source)) else ""
    return re.sub(f"(?m)^{indent}", "", source) if indent else source


def _unfenced(lines: list[str]) -> str | None:
    fences = [(n, fence) for n, line in enumerate(lines) if (fence := _FENCE.fullmatch(line))]
    before = "\n".join(lines[: fences[0][0]]) if fences else '"""'
    if '"""' in before or "'''" in before:
        return None  # a broken script with a fence in a string, which is not the code to run
    if len(fences) > _MOST_FENCES:
        return None
    blocks: list[tuple[str, range]] = []
    while fences:
        start, opening = fences.pop(0)
        ends = [n for n, f in fences if not f[2] and f[1].startswith(opening[1])][:_MOST_TRIES]
        end = (ends or [len(lines)])[0]
        if not opening[2] or _PYTHON.match(opening[2]):  # a fence may be inside a string
            end = next((n for n in ends if _parses(_whole(lines[start + 1 : n]))), end)
        fences = [(n, fence) for n, fence in fences if n > end]
        blocks.append((opening[2], range(start + 1, end)))
    code = [span for language, span in blocks if _PYTHON.match(language)]
    code = code or [span for language, span in blocks if not language][:1]
    return _only(lines, code) if any(lines[n].strip() for span in code for n in span) else None


def _whole(lines: list[str]) -> str:
    return _only(lines, [range(len(lines))])


def _only(lines: list[str], spans: list[range]) -> str:
    kept = [""] * len(lines)
    for span in filter(None, spans):
        block = "\n".join(lines[span.start : span.stop])
        if block.rstrip().endswith("```"):  # the closing fence, on the last line of code
            block = block[: block.rindex("```")] + "\n" * block[block.rindex("```") :].count("\n")
        kept[span.start : span.stop] = _dedented(block).split("\n")
    return "\n".join(kept)


def _parses(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
