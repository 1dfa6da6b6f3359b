"""Opens xlsx and xlsm files: the list of sheets, and the styles and strings that they share."""

import functools
from typing import BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook

from ...core.refusals import refuse
from ...office.worker.drawingml import linked_id
from .archive import Archive
from .attached_parts import ChartSheet
from .sheet import Sheet
from .xlsx_sheet import Shared, XlsxSheet
from .xlsx_styles import Styles, formatted_strings


class Xlsx:
    def __init__(self, file: BinaryIO) -> None:
        self._archive = archive = Archive(file)
        self._main = archive.links("").get("officeDocument", "xl/workbook.xml")
        root, self._links = archive.xml(self._main), archive.links(self._main)
        self._flags = {key for each in root for key, text in each.items() if text in ("1", "true")}
        listed = root.findall("{*}sheets/{*}sheet")
        sheets = {each.get("name", ""): each for each in listed if not self._is_a_module(each)}
        self.sheets = {n: each.get("state", "visible") != "visible" for n, each in sheets.items()}
        self._parts = {name: self._links.get(linked_id(each), "") for name, each in sheets.items()}
        self._workbook = self._opened(root)

    def sheet(self, name: str) -> Sheet:
        if not (part := self._parts[name]):
            refuse(
                "invalid_document", f"It is damaged: sheet {name!r} is missing. Get another copy."
            )
        if "/chartsheets/" in part or "/dialogsheets/" in part:
            return ChartSheet(self._archive, part)
        return XlsxSheet(self._shared, name, part)

    def _is_a_module(self, sheet: ElementTree.Element) -> bool:
        """Excel 5 kept macro modules as sheets. A converted file still lists them, with no part."""
        if not (link := linked_id(sheet)):
            return True
        has_a_part = self._links.get(link, "") in self._archive
        return sheet.get("state") == "veryHidden" and not has_a_part

    def _opened(self, root: ElementTree.Element) -> CalamineWorkbook:
        """Open the file with calamine, hiding any sheet with no part, which would make it fail."""
        listed = root.findall("{*}sheets/{*}sheet")
        linked = [sheet for sheet in listed if self._parts.get(sheet.get("name", ""))]
        if linked == listed:
            return self._archive.workbook()
        for sheets in root.iterfind("{*}sheets"):
            sheets[:] = linked
        return self._archive.workbook_replacing(self._main, ElementTree.tostring(root))

    @functools.cached_property
    def _shared(self) -> Shared:
        archive, links = self._archive, self._links
        styles = Styles(archive, links.get("styles", "xl/styles.xml"), "date1904" in self._flags)
        part = links.get("sharedStrings", "xl/sharedStrings.xml")
        return Shared(
            archive,
            self._workbook,
            styles,
            formatted_strings(archive, part, styles),
            is_1904="date1904" in self._flags,
            awaits_calculation="fullCalcOnLoad" in self._flags,
        )
