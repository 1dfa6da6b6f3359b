"""`find_in_documents`."""

import json
import os
import time

import pytest
from library import locked, with_a_damaged_page
from make_report import build_pdf, scanned_page, text_page
from replacement_reader import ExtractedPdf
from waiting import time_limits

from capsand.capabilities import Err, Ok
from capsand.runtime import Limits, SandboxRuntime


def finder(root, **options):
    tools = SandboxRuntime(root, **options).tools("pages")
    (tool,) = (tool for tool in tools if tool.__name__ == "find_in_documents")
    return lambda *args, **kwargs: json.loads(tool(*args, **kwargs))


def follow(find, *args, **kwargs):
    answers = [find(*args, **kwargs)]
    while answers[-1]["truncated"]:
        answers.append(find(*args, **kwargs, cursor=answers[-1]["nextCursor"]))
    return answers


def places(answers):
    return [(m["filePath"], m["page"], m["line"]) for each in answers for m in each["matches"]]


@pytest.fixture
def folder(tmp_path):
    twice = text_page("Title", "a needle", "a needle")
    files = {"a.pdf": [twice, twice], "b.PDF": [text_page("None")], "sub/c.pdf": ["", twice]}
    for name, pages in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(build_pdf(pages))
    (tmp_path / "folder.pdf").mkdir()
    return tmp_path


@pytest.mark.parametrize("most", [1, 2, 3, 6])
def test_each_match_comes_once_however_the_answers_are_cut(most, folder):
    answers = follow(finder(folder), "needle", maxResults=most)
    pages = [("a.pdf", 1), ("a.pdf", 2), ("sub/c.pdf", 2)]
    assert places(answers) == [(*page, line) for page in pages for line in (2, 3)]
    assert [each["coverageComplete"] for each in answers] == [False] * (6 // most - 1) + [True]
    assert sum(each["searchedDocuments"] for each in answers) == answers[0]["documentCount"] == 3


def test_the_folder_can_be_narrowed_and_the_case_is_pointed_out(folder):
    find = finder(folder)
    for narrowing in ({"subdirectory": "sub"}, {"pattern": "C*"}):
        assert {place[0] for place in places([find("needle", **narrowing)])} == {"sub/c.pdf"}
    assert "caseSensitive=false finds a match, on page 1 of b.PDF" in find("NONE")["note"]
    assert "note" not in find("haystack")
    assert "no PDF" in find("needle", "folder.pdf")["note"]
    assert find("needle", "..")["error"] == "path_outside_root"


def test_what_could_not_be_searched_is_named_and_remembered(folder):
    files = {"0-locked.pdf": locked(), "1-broken.pdf": b"junk", "2-denied.pdf": b"%PDF"}
    files |= {"3-scan.pdf": build_pdf([scanned_page()]), "4-damaged.pdf": with_a_damaged_page()}
    for name, content in files.items():
        (folder / name).write_bytes(content)

    def on_call(call):
        return Err("Not that.", "permission_denied") if "2-denied.pdf" in call.paths else None

    find = finder(folder, on_call=on_call)
    first, last = follow(find, "needle", maxResults=4)
    codes = ["encrypted_pdf", "invalid_pdf", "permission_denied"]
    assert [(f["filePath"], f["error"]) for f in first["unsearched"]] == [
        *zip(files, codes, strict=False)
    ]
    assert first["remarks"] == [
        {"filePath": "3-scan.pdf", "pagesNeedingOcr": [1]},
        {"filePath": "4-damaged.pdf", "pagesNeedingOcr": [2]},
    ]
    assert (last["unsearched"], last["remarks"], last["coverageComplete"]) == ([], [], False)
    assert places([find("Revenue", password="sesame")])[0] == ("0-locked.pdf", 1, 3)


@pytest.mark.parametrize(
    ("name", "is_removed", "is_stale"),
    [
        ("a.pdf", False, True),
        ("a.pdf", True, True),
        ("0.pdf", False, True),
        ("sub/c.pdf", False, False),
        ("sub/c.pdf", True, False),
        ("z.pdf", False, False),
    ],
)
def test_only_a_change_to_what_was_searched_makes_a_cursor_stale(
    name, is_removed, is_stale, folder
):
    find = finder(folder)
    cursor = find("needle", maxResults=1)["nextCursor"]
    if is_removed:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(build_pdf([text_page("needle")]))
    answer = find("needle", cursor=cursor)
    if is_stale:
        assert answer["error"] == "stale_cursor"
    else:
        assert answer["coverageComplete"]
        assert ((name, 1, 1) in places([answer])) != is_removed


@pytest.mark.skipif(os.geteuid() == 0, reason="root may list any folder")
def test_a_folder_that_cannot_be_listed_is_named(folder):
    (folder / "sub").chmod(0)
    answer = finder(folder)("needle")
    (folder / "sub").chmod(0o700)
    assert [(f["filePath"], f["error"]) for f in answer["unsearched"]] == [
        ("sub/", "permission_denied")
    ]
    assert (len(answer["matches"]), answer["coverageComplete"]) == (4, False)


def test_a_cursor_holds_to_its_search(folder):
    find = finder(folder)
    cursor = find("needle", maxResults=1)["nextCursor"]
    assert find("needle", "sub", cursor=cursor)["error"] == "invalid_cursor"
    assert find("other", cursor=cursor)["error"] == "invalid_argument"
    assert find("needle", ocr=True, cursor=cursor)["error"] == "invalid_argument"


class Interfering:
    """A reader that does something as it opens b.PDF."""

    def __init__(self, action):
        self.action = action

    def open(self, src):
        if src == "b.PDF":
            self.action()
        return Ok(ExtractedPdf("needle"))


def test_a_document_that_takes_a_calls_whole_time_is_passed_over(folder):
    for seconds in time_limits():
        reader = Interfering(lambda seconds=seconds: time.sleep(1.2 * seconds))
        find = finder(folder, pdf_reader=reader, limits=Limits(seconds=seconds))
        if len(places(answers := follow(find, "needle"))) == 2:
            break
    assert places(answers) == [("a.pdf", 1, 1), ("sub/c.pdf", 1, 1)]
    passed_over = [(f["filePath"], f["error"]) for each in answers for f in each["unsearched"]]
    assert (passed_over, answers[-1]["coverageComplete"]) == ([("b.PDF", "resource_limit")], False)


def test_a_file_that_changes_while_it_is_searched_is_named(folder):
    reader = Interfering(lambda: (folder / "b.PDF").write_text("changed"))
    answer = finder(folder, pdf_reader=reader)("needle")
    assert ([f["filePath"] for f in answer["unsearched"]], answer["coverageComplete"]) == (
        ["b.PDF"],
        False,
    )
