"""Workbooks from pieces of their XML or their records, for what no library writes."""

import struct

from word_builder import OFFICE, zipped

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_OPEN_DOCUMENT = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text", "style")
)
_OPEN_DOCUMENT += ' xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"'
_OPEN_DOCUMENT += ' xmlns:xlink="http://www.w3.org/1999/xlink"'


def _links(*pairs):
    links = "".join(
        f'<Relationship Id="{kind}" Type="{OFFICE}/relationships/{kind}" Target="{target}"/>'
        for kind, target in pairs
    )
    space = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{space}">{links}</Relationships>'


def xlsx(rows, formats=(), before="", is_1904=False, after="", sheets="", **more):
    """One sheet, "S". Style 1 has the first of `formats`: a code, or a built-in one's number."""
    codes = "".join(
        f'<numFmt numFmtId="{164 + n}" formatCode="{code}"/>'
        for n, code in enumerate(formats)
        if isinstance(code, str)
    )
    numbers = [0, *(164 + n if isinstance(code, str) else code for n, code in enumerate(formats))]
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in numbers)
    return zipped(
        {
            "_rels/.rels": _links(("officeDocument", "xl/workbook.xml")),
            "xl/_rels/workbook.xml.rels": _links(("worksheet", "worksheets/s.xml")),
            "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{OFFICE}/relationships">'
            f'<workbookPr date1904="{is_1904:d}"/>'
            f'<sheets>{sheets}<sheet name="S" sheetId="1" r:id="worksheet"/></sheets></workbook>',
            "xl/styles.xml": f"<styleSheet {_MAIN}><numFmts>{codes}</numFmts>"
            f"<cellXfs>{styles}</cellXfs></styleSheet>",
            "xl/worksheets/s.xml": f"<worksheet {_MAIN}>{before}<sheetData>{rows}</sheetData>"
            f"{after}</worksheet>",
            **more,
        }
    )


def ods(rows, styles=""):
    media_type = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped(
        {
            "mimetype": media_type,
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {_OPEN_DOCUMENT}>"
            f"<office:automatic-styles>{styles}</office:automatic-styles><office:body>"
            f'<office:spreadsheet><table:table table:name="S">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def xlsb_record(kind, content=b""):
    start = bytes([kind]) if kind < 0x80 else bytes([kind & 0x7F | 0x80, kind >> 7])
    return start + bytes([len(content)]) + content


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb(cells, is_1904=False, has_short_cells=False, records=b"", **more):
    """By row and column, from 0: a text, a float, an error's code, or a 1-tuple for a date."""
    sheet = xlsb_record(129) + xlsb_record(148, bytes(16)) + xlsb_record(145)
    for (row, column), value in sorted(cells.items()):
        place, short = struct.pack("<II", column, isinstance(value, tuple)), 0
        if has_short_cells and (row, column - 1) in cells:
            place, short = place[4:], 11
        else:
            sheet += xlsb_record(0, struct.pack("<I13x", row))
        match value:
            case str():
                sheet += xlsb_record(6 + short, place + wide(value))
            case int():
                sheet += xlsb_record(3 + short, place + bytes([value]))
            case float(number) | (number,):
                sheet += xlsb_record(5 + short, place + struct.pack("<d", number))
    book = xlsb_record(131) + xlsb_record(153, struct.pack("<I8x", is_1904)) + xlsb_record(143)
    book += xlsb_record(156, struct.pack("<II", 0, 1) + wide("worksheet") + wide("S"))
    styles = b"".join(xlsb_record(47, struct.pack("<HH12x", 0, number)) for number in (0, 14))
    return zipped(
        {
            "_rels/.rels": _links(("officeDocument", "xl/workbook.bin")),
            "xl/_rels/workbook.bin.rels": _links(("worksheet", "worksheets/s.bin")),
            "xl/workbook.bin": book + xlsb_record(144) + xlsb_record(132),
            "xl/styles.bin": xlsb_record(617, struct.pack("<I", 2)) + styles + xlsb_record(618),
            "xl/worksheets/s.bin": sheet + records + xlsb_record(146) + xlsb_record(130),
            **more,
        }
    )


def xls(*sheets, has_password=False):
    """Each sheet is a name, and its cells as for `xlsb` or None for a chart. No container."""

    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def start(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def cell(row, column, value):
        place = struct.pack("<HHH", row, column, isinstance(value, tuple))
        match value:
            case str():
                return record(0x204, place + struct.pack("<Hx", len(value)) + value.encode())
            case int():
                return record(0x205, place + bytes([value, 1]))
            case float(number) | (number,):
                return record(0x203, place + struct.pack("<d", number))
            case bytes():  # a formula's result, and then its tokens
                return record(
                    6, place + value[:8] + struct.pack("<6xH", len(value) - 8) + value[8:]
                )

    head = start(5) + record(0x2F, bytes(6)) * has_password
    head += b"".join(record(0xE0, struct.pack("<HHH14x", 0, n, 0xFFF4)) for n in (0, 14))
    at, bodies = len(head) + sum(12 + len(name) for name, _ in sheets) + 4, b""
    for name, cells in sheets:
        about = struct.pack("<IxBBx", at + len(bodies), 2 * (cells is None), len(name))
        head += record(0x85, about + name.encode())
        filled = b"".join(cell(*place, value) for place, value in (cells or {}).items())
        bodies += start(0x20 if cells is None else 0x10) + filled + record(0x0A)
    return head + record(0x0A) + bodies


def container(stream):
    """An OLE file whose one stream has that name, and is empty."""

    def entry(name, kind, child):
        units = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBBiii36xiQ", units, len(units), kind, 1, -1, -1, child, -2, 0)

    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16)
    header += struct.pack("<5H6x10i", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0)
    sectors = struct.pack("<ii", -3, -2).ljust(512, b"\xff")
    entries = (entry("Root Entry", 5, 1) + entry(stream, 2, -1)).ljust(512, b"\0")
    return header.ljust(512, b"\xff") + sectors + entries
