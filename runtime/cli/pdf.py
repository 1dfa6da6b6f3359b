"""`capsand pdf`: the agent tools, for a person at a terminal.

Each action calls a tool, follows its cursors to the end of the document, and prints the answers.
"""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ...capabilities.core.refusals import refuse
from ...sandbox.files.errors import explained
from ...sandbox.results import UnwrapError
from ..limits import Limits
from ..sandbox_runtime import SandboxRuntime, runner_of
from ..tools.cursors import decode
from ..tools.toolbox import Toolbox
from .options import add_command
from .terminal import DONE, SCRIPT_FAILED, WRONG_USE, ProgressBar, note, write

# A person can press Ctrl-C, so a call has no real limits. The parser's limits per page still hold.
_LIMITS = Limits(seconds=1e7, write_mb=1e7, files=10**7, calls=10**9)
_WRONG_USES = ("invalid_argument", "invalid_page", "invalid_page_range")
_ADVICE = {"encrypted_pdf": " Use --password."}
_REMARKS = {
    "damagedPages": "These pages are damaged, so matches may be wrong or missing",
    "pagesWithHiddenText": "These pages have hidden text, which was not searched",
    "pagesWithUnsureOcr": "OCR is unsure of these pages",
}


def add_commands(commands: Any) -> None:
    pdf = commands.add_parser("pdf", help="read a PDF")
    actions = pdf.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, about: str, action: "Callable[[_Reader, Any], int]") -> Any:
        parser = add_command(actions, name, about, lambda options: _perform(action, options))
        parser.add_argument("file", metavar="FILE")
        parser.add_argument("--password", help="of an encrypted file")
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument("--isolation", choices=["kernel", "process"], default="kernel")
        return parser.add_argument

    pages, ocr = "such as 3 or 1,3,5-7 (default: all)", "read scanned pages by OCR"
    add("info", "print the number of pages and the metadata", _info)
    add("text", "print the plain text", _text)("--pages", help=pages)
    flag = add("markdown", "print the pages as Markdown", _markdown)
    flag("--pages", help=pages)
    flag("--ocr", action="store_true", help=ocr)
    flag("--force-ocr", action="store_true", help="read every page by OCR")
    flag("--no-margins", action="store_true", help="leave out headers, footers and page numbers")
    flag("--comments", action="store_true", help="print each page's comments after it")
    flag = add("search", "print each match of a phrase as PAGE:LINE: CONTEXT", _search)
    flag("query", metavar="QUERY", help="literal text")
    flag("-i", "--ignore-case", action="store_true", help="ignore upper and lower case")
    flag("--exact", action="store_true", help="match whole lines")
    flag("--ocr", action="store_true", help=ocr)
    flag = add("render", "write pages as PNG files, to pdf-renders beside the file", _render)
    flag("--pages", "--page", help=pages)
    flag("--dpi", type=int, default=150, help="72 to 300 (default: %(default)s)")


class _Failed(Exception):
    """A tool failed. The only argument is a dict of `error`, `message` and `recovery`."""


class _Reader:
    """Calls the tools on one file, with the file's folder as the data directory."""

    def __init__(self, options: Any, bar: ProgressBar) -> None:
        self.folder, self._name = os.path.split(_real_file(options.file))
        runtime = SandboxRuntime(self.folder, limits=_LIMITS, isolation=options.isolation)
        self._toolbox = Toolbox(runner_of(runtime), ("pages", "text"), no_tool_timeouts=True)
        self._password = options.password
        self._bar = bar

    def ask(self, tool: str, progress: Any = None, **arguments: object) -> dict[str, Any]:
        arguments |= {self._toolbox.tools[tool].parameters[0].name: self._name}
        arguments |= {"password": self._password}
        answer = self._toolbox.call(tool, arguments, progress or self._bar)
        self._bar.wipe()
        if answer.is_error:
            raise _Failed(answer.data)
        return answer.data

    def follow(self, tool: str, pages: str | None = None, **arguments: object) -> Iterator[Any]:
        """Yield the tool's answers, calling it again with each nextCursor until none is left."""
        start: dict[str, Any] = {} if pages is None else {"pages": pages}
        behind = whole = 0  # the number of pages in earlier answers, and in the whole call

        def progress(done: int, total: int) -> None:
            self._bar(behind + done, whole or total)

        while True:
            answer = self.ask(tool, progress, **start, **arguments)
            if not answer["truncated"]:
                yield answer
                return
            cursor = decode(answer["nextCursor"], tool)
            yield answer
            if not whole:
                whole = len(cursor.rest) + answer.get("searchedPages", len(answer.get("pages", ())))
            behind = whole - len(cursor.rest)
            start = {"cursor": cursor.encode()}  # re-encoded, or it could expire behind a pager


def _real_file(path: str) -> str:
    try:
        with explained(path):
            mode = stat.S_IFIFO if path == "-" else os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            refuse("not_a_file", f"Not a file: {path} is a directory")
        if not stat.S_ISREG(mode):
            refuse("not_a_file", f"Not a file: {path} is a stream. Save the PDF to a file first.")
    except UnwrapError as refusal:
        said = {"error": refusal.code, "message": refusal.error, "recovery": "Check the path."}
        raise _Failed(said) from None
    return os.path.realpath(path)


def _perform(action: Callable[[_Reader, Any], int], options: Any) -> int:
    try:
        with ProgressBar("pages") as bar:
            return action(_Reader(options, bar), options)
    except OSError as error:
        note(f"capsand: {error}")
        return SCRIPT_FAILED
    except _Failed as failure:
        (said,) = failure.args
        if options.json:
            _print_json(said)
        else:
            note(f"capsand: {said['message']}{_ADVICE.get(said['error'], '')}")
        return WRONG_USE if said["error"] in _WRONG_USES else SCRIPT_FAILED


def _info(reader: _Reader, options: Any) -> int:
    if options.json:
        return _print_json(reader.ask("describe_document"))
    facts = reader.ask("pdf_info") | {"Path": options.file}
    write("".join(f"{name}: {' '.join(value.splitlines())}\n" for name, value in facts.items()))
    return DONE


def _text(reader: _Reader, options: Any) -> int:
    answer = reader.ask("pdf_extract_text", pages=options.pages, max_chars=sys.maxsize)
    if options.json:
        return _print_json(answer)
    write("\n".join(f"{page['text']}\n" for page in answer["pages"]))
    if not answer["pages"]:
        note("No text was found. For a scan, try markdown --ocr.")
    for line in answer["notes"]:
        note(line)
    return DONE


def _markdown(reader: _Reader, options: Any) -> int:
    pages: dict[int, dict[str, Any]] = {}
    ocr = options.ocr or options.force_ocr
    how = {"forceOcr": options.force_ocr, "margins": not options.no_margins}
    for answer in reader.follow(
        "read_pages", options.pages, maxPages=50, ocr=ocr, comments=options.comments, **how
    ):
        for page in answer["pages"]:
            is_cut, is_resumed = page.pop("truncatedMarkdown", 0), page.pop("markdownOffset", 0)
            earlier = pages.pop(page["page"], {}) if is_resumed else {}
            whole = earlier | page | {"markdown": earlier.get("markdown", "") + page["markdown"]}
            if options.json or is_cut:
                pages[page["page"]] = whole
            else:
                _print_page(whole, ocr)
    if options.json:
        _print_json({"pageCount": answer["pageCount"], "pages": list(pages.values())})
    return DONE


def _print_page(page: dict[str, Any], ocr: bool) -> None:
    for part in (page["markdown"], *map(_as_quotation, page.get("comments", ()))):
        write(part and f"{part}\n\n")
    if "error" in page:
        note(f"Page {page['page']}: {page['error']}")
    elif page["needsOcr"] and not ocr:
        note(f"Page {page['page']} needs --ocr.")
    if "warning" in page:
        note(page["warning"])
    if "hasHiddenText" in page:
        note(f"Page {page['page']} has hidden text, which is left out.")
    if "commentsTruncated" in page:
        note(f"Page {page['page']} has more comments than are shown.")


def _as_quotation(comment: dict[str, str]) -> str:
    from ...capabilities.pdf import escaping  # its patterns are slow to compile

    line = comment["kind"] + (comment["author"] and f" by {comment['author']}")
    line += comment["quoted"] and f' on "{comment["quoted"]}"'
    line += comment["text"] and f": {comment['text']}"
    return f"> {escaping.inline(' '.join(line.split()))}"


def _search(reader: _Reader, options: Any) -> int:
    matches: list[dict[str, Any]] = []
    unread: dict[int, None] = {}
    remarks: dict[str, Any] = {}
    for answer in reader.follow(
        "find_in_document",
        query=options.query,
        matchMode="exact" if options.exact else "contains",
        caseSensitive=not options.ignore_case,
        maxResults=200,
        ocr=options.ocr,
    ):
        matches += answer["matches"]
        unread |= dict.fromkeys(answer["pagesNeedingOcr"])
        for name in _REMARKS.keys() & answer.keys():
            remarks[name] = sorted({*remarks.get(name, ()), *answer[name]})
        if not options.json:
            write("".join("{page}:{line}: {context}\n".format(**m) for m in answer["matches"]))
    if options.json:
        whole = {
            name: answer[name]
            for name in ("pageCount", "coverageComplete", "note")
            if name in answer
        }
        return _print_json(whole | {"matches": matches, "pagesNeedingOcr": list(unread)} | remarks)
    for name, pages in remarks.items():
        note(f"{_REMARKS[name]}: {', '.join(map(str, pages))}.")
    if unread:
        advice = "" if options.ocr else " Try --ocr."
        note(f"These pages could not be searched: {', '.join(map(str, unread))}.{advice}")
    if not matches:
        note(
            "No match." + " --ignore-case finds one." * ("caseSensitive" in answer.get("note", ""))
        )
    return DONE


def _render(reader: _Reader, options: Any) -> int:
    pages = options.pages or f"1-{reader.ask('pdf_info')['Pages']}"
    answer = reader.ask("pdf_render_page", page=pages, dpi=options.dpi)
    for file in answer["files"]:
        file["path"] = os.path.join(reader.folder, file["path"])
    if options.json:
        _print_json(answer)
    else:
        write("".join(f"{file['path']}\n" for file in answer["files"]))
        for line in answer["notes"]:
            note(line)
    return SCRIPT_FAILED if answer["notes"] else DONE


def _print_json(value: object) -> int:
    write(json.dumps(value) + "\n")
    return DONE
