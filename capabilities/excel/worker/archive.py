"""The zip archive of an xlsx, xlsb or ods file, and calamine's reading of it."""

import io
import posixpath
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from .cells import Value

_PICTURES_AND_SHEETS = ("/media/", "pictures/", "/worksheets/", "/embeddings/", "/pivotcache/")


class Archive:
    """Names are matched in either case and with either slash, as spreadsheet programs do."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(file)
        self._parts = {_plain(part.filename): part for part in self._zip.infolist()}

    def __contains__(self, name: str) -> bool:
        return _plain(name) in self._parts

    def open(self, name: str) -> IO[bytes]:
        if name not in self:
            raise ValueError(f"its part {name} is missing")
        return self._zip.open(self._parts[_plain(name)])

    def read(self, name: str) -> bytes:
        with self.open(name) as part:
            return part.read()

    def xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(name).lstrip())

    def links(self, name: str) -> dict[str, str]:
        """The parts that this one refers to: by each link's id, and by its type's last word."""
        folder, base = posixpath.split(name)
        found = {}
        if (links := posixpath.join(folder, "_rels", f"{base}.rels")) in self:
            for link in self.xml(links):
                target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
                kind = link.get("Type", "").rpartition("/")[2]
                found[kind] = found[link.get("Id", "")] = target.lstrip("/")
        return found

    def workbook(self) -> CalamineWorkbook:
        self._file.seek(0)
        return CalamineWorkbook.from_filelike(self._file)

    def workbook_with(self, name: str, content: Iterable[bytes]) -> CalamineWorkbook:
        """Of a copy in which one part is replaced, and from which other bulky ones are left out."""
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
            for plain, part in self._parts.items():
                if plain == _plain(name):
                    with new.open(part.filename, "w") as target:
                        target.writelines(content)
                elif not any(folder in plain for folder in _PICTURES_AND_SHEETS):
                    with self._zip.open(part) as source, new.open(part.filename, "w") as target:
                        shutil.copyfileobj(source, target)
        copy.seek(0)
        return CalamineWorkbook.from_filelike(copy)


def _plain(name: str) -> str:
    return name.lower().replace("\\", "/").lstrip("/")


def sheets_of(workbook: CalamineWorkbook) -> dict[str, bool]:
    """Whether each is hidden."""
    return {s.name: s.visible != SheetVisibleEnum.Visible for s in workbook.sheets_metadata}


def charts_of(workbook: CalamineWorkbook) -> set[str]:
    """The sheets that have no cells."""
    kinds = (SheetTypeEnum.ChartSheet, SheetTypeEnum.DialogSheet, SheetTypeEnum.Vba)
    return {sheet.name for sheet in workbook.sheets_metadata if sheet.typ in kinds}


def rows_of(sheet: CalamineSheet) -> Iterator[list[Value]]:
    """From A1. calamine gives the empty rows above the data, but not the columns to its left."""
    margin: list[Value] = [""] * (sheet.start or (0, 0))[1]
    rows = sheet.iter_rows()
    return (margin + row for row in rows) if margin else rows


def is_sparse(height: int, width: int, cells: int) -> bool:
    """Whether the rectangle that calamine would reserve is large, and mostly empty."""
    return height * width > max(1_000_000, 4 * cells)
