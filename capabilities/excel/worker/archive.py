"""The zip archive of an xlsx, xlsb or ods file. A "part" is one file in the archive.

It also opens an xlsx file with calamine, either as it is or with one part replaced.
"""

import io
import operator
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook

from .cells import Value

_BULKY_FOLDERS = ("/media/", "pictures/", "/worksheets/", "/embeddings/", "/pivotcache/")


class Archive:
    """Part names ignore case and the kind of slash, as they do in spreadsheet programs."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(file)
        self._parts = {_normalized(part.filename): part for part in self._zip.infolist()}

    def __contains__(self, name: str) -> bool:
        return _normalized(name) in self._parts

    def open(self, name: str) -> IO[bytes]:
        if name not in self:
            raise ValueError(f"its part {name} is missing")
        return self._zip.open(self._parts[_normalized(name)])

    def read(self, name: str) -> bytes:
        with self.open(name) as part:
            return part.read()

    def xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(name).lstrip())

    def ended_elements(self, name: str) -> Iterator[ElementTree.Element]:
        """Yield each element of a large part as it ends. The caller should clear what it used."""
        with self.open(name) as part:
            yield from map(operator.itemgetter(1), ElementTree.iterparse(part))

    def elements(self, name: str, tag: str) -> Iterator[ElementTree.Element]:
        """Yield the elements with a tag, in any namespace. Each is cleared afterwards."""
        ending = "}" + tag
        for element in self.ended_elements(name):
            if element.tag.endswith(ending) or element.tag == tag:
                yield element
                element.clear()

    def has_match(self, name: str, pattern: re.Pattern[bytes]) -> bool:
        """Search a large part in chunks. A match must be shorter than 100 bytes."""
        with self.open(name) as part:
            tail = b""
            while piece := part.read(1 << 20):
                if pattern.search(tail + piece):
                    return True
                tail = piece[-100:]
        return False

    def links(self, name: str) -> dict[str, str]:
        """Return the parts that a part refers to, by relationship id and by type ("styles")."""
        found = {}
        for link in self._relationships(name):
            path = posixpath.join("/", posixpath.dirname(name), link.get("Target", ""))
            kind = link.get("Type", "").rpartition("/")[2]
            found[kind] = found[link.get("Id", "")] = posixpath.normpath(path).lstrip("/")
        return found

    def urls(self, name: str) -> dict[str, str]:
        """Return the unresolved targets of a part's relationships, by their ids."""
        return {link.get("Id", ""): link.get("Target", "") for link in self._relationships(name)}

    def workbook(self) -> CalamineWorkbook:
        self._file.seek(0)
        return CalamineWorkbook.from_filelike(self._file)

    def workbook_with_one_sheet(self, name: str, content: Iterable[bytes]) -> CalamineWorkbook:
        """Open a copy in which one sheet's part is replaced, without other sheets or pictures."""
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
            for plain, part in self._parts.items():
                if plain == _normalized(name):
                    with new.open(part.filename, "w") as target:
                        target.writelines(content)
                elif not any(folder in plain for folder in _BULKY_FOLDERS):
                    with self._zip.open(part) as source, new.open(part.filename, "w") as target:
                        shutil.copyfileobj(source, target)
        copy.seek(0)
        return CalamineWorkbook.from_filelike(copy)

    def workbook_replacing(self, name: str, content: bytes) -> CalamineWorkbook:
        """Open a complete copy in which one part is replaced. No other part is decompressed."""
        self._file.seek(0)
        copy = io.BytesIO(self._file.read())
        with zipfile.ZipFile(copy, "a") as new:
            old = new.NameToInfo.pop(self._parts[_normalized(name)].filename)
            new.filelist.remove(old)
            new.writestr(old.filename, content)
        copy.seek(0)
        return CalamineWorkbook.from_filelike(copy)

    def _relationships(self, name: str) -> Iterable[ElementTree.Element]:
        folder, base = posixpath.split(name)
        part = posixpath.join(folder, "_rels", f"{base}.rels")
        return self.xml(part) if part in self else ()


def _normalized(name: str) -> str:
    return name.lower().replace("\\", "/").lstrip("/")


def rows_of(sheet: CalamineSheet) -> Iterator[list[Value]]:
    """Yield the rows from A1. calamine includes empty rows at the top, but not empty columns."""
    margin: list[Value] = [""] * (sheet.start or (0, 0))[1]
    rows = sheet.iter_rows()
    return (margin + row for row in rows) if margin else rows


def is_sparse(height: int, width: int, cells: int) -> bool:
    """Tell whether the rectangle that calamine would allocate is large and mostly empty."""
    return height * width > max(1_000_000, 4 * cells)
