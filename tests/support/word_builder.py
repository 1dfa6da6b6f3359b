"""Word files from pieces of their XML, for what no library writes."""

import io
import zipfile
from xml.sax.saxutils import escape

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006"
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml"
_NAMESPACES = " ".join(
    f'xmlns:{prefix}="{name}"'
    for prefix, name in {
        "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
        "r": f"{OFFICE}/relationships",
        "m": f"{OFFICE}/math",
        "a": f"{_DRAWING}/main",
        "c": f"{_DRAWING}/chart",
        "dgm": f"{_DRAWING}/diagram",
        "wp": f"{_DRAWING}/wordprocessingDrawing",
        "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
        "wps": "http://schemas.microsoft.com/office/word/2010/wordprocessingShape",
        "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
        "v": "urn:schemas-microsoft-com:vml",
        "o": "urn:schemas-microsoft-com:office:office",
    }.items()
)
_ROOTS = {"header": "w:hdr", "footer": "w:ftr", "chart": "c:chartSpace", "data": "dgm:dataModel"}
_ROOTS["theme"] = "a:theme"


def members(body, *, links=None, files=None, main_type=f"{_WORD}.document.main+xml", **parts):
    """Each of `parts` is what a part's root holds. Its name is also the id that leads to it."""
    found = {"word/document.xml": _xml("w:document", f"<w:body>{body}</w:body>")}
    related = [
        f'<Relationship Id="{name}" Type="{OFFICE}/relationships/hyperlink" '
        f'Target="{escape(url)}" TargetMode="External"/>'
        for name, url in (links or {}).items()
    ]
    types = f'<Override PartName="/word/document.xml" ContentType="{main_type}"/>'
    for name, content in parts.items():
        kind = name.rstrip("0123456789")
        found[f"word/{name}.xml"] = _xml(_ROOTS.get(kind, f"w:{kind}"), content)
        related.append(_relationship(name, kind, f"{name}.xml"))
        types += f'<Override PartName="/word/{name}.xml" ContentType="{_WORD}.{kind}+xml"/>'
    for name, content in (files or {}).items():
        found[f"word/{name}"] = content
        related.append(_relationship(name, "aFChunk", name))
    return found | {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": _relationships([_relationship("r", "officeDocument", "word/document.xml")]),
        "word/_rels/document.xml.rels": _relationships(related),
    }


def zipped(contents, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return file.getvalue()


def docx(body, **more):
    return zipped(members(body, **more))


def read(body, **more):
    """With the parser's class, in this process."""
    from capsand.capabilities.word.worker.document import WordFile

    return WordFile(io.BytesIO(docx(body, **more)))


def texts(body, **more):
    return read(body, **more).paragraphs(1, None)


def tags(**values):
    """`tags(strike=1)` is `<w:strike w:val="1"/>`."""
    return "".join(f'<w:{name} w:val="{value}"/>' for name, value in values.items())


def r(text, more="", **look):
    text = f'<w:t xml:space="preserve">{escape(text)}</w:t>'
    return f"<w:r><w:rPr>{tags(**look)}{more}</w:rPr>{text}</w:r>"


def p(*contents, more="", **properties):
    return f"<w:p><w:pPr>{tags(**properties)}{more}</w:pPr>{_each(r, contents)}</w:p>"


def tc(*contents, more="", **properties):
    return f"<w:tc><w:tcPr>{tags(**properties)}{more}</w:tcPr>{_each(p, contents or [''])}</w:tc>"


def tr(*cells, more="", **properties):
    return f"<w:tr><w:trPr>{tags(**properties)}{more}</w:trPr>{_each(tc, cells)}</w:tr>"


def tbl(*rows, widths=(), **properties):
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    start = f"<w:tblPr>{tags(**properties)}</w:tblPr><w:tblGrid>{grid}</w:tblGrid>"
    return f"<w:tbl>{start}{''.join(rows)}</w:tbl>"


def style(identifier, more="", kind="paragraph", **values):
    return f'<w:style w:type="{kind}" w:styleId="{identifier}">{tags(**values)}{more}</w:style>'


def in_list(list_id, level=0):
    return f"<w:numPr>{tags(ilvl=level, numId=list_id)}</w:numPr>"


def item(text, list_id=1, level=0):
    return p(text, more=in_list(list_id, level))


def lvl(level, pattern, form="decimal", start=1, **more):
    stated = tags(start=start, numFmt=form, **more, lvlText=pattern)
    return f'<w:lvl w:ilvl="{level}">{stated}</w:lvl>'


def definition(number, *levels):
    return f'<w:abstractNum w:abstractNumId="{number}">{"".join(levels)}</w:abstractNum>'


def num(list_id, of, overrides=None):
    changed = "".join(
        f'<w:lvlOverride w:ilvl="{level}">{change}</w:lvlOverride>'
        for level, change in (overrides or {}).items()
    )
    return f'<w:num w:numId="{list_id}">{tags(abstractNumId=of)}{changed}</w:num>'


def _each(wrap, contents):
    is_xml = ("<w:", "<m:", "<mc:")
    return "".join(each if each.startswith(is_xml) else wrap(each) for each in contents)


def _xml(root, content):
    return f'<?xml version="1.0" encoding="UTF-8"?><{root} {_NAMESPACES}>{content}</{root}>'


def _relationship(name, kind, target):
    return f'<Relationship Id="{name}" Type="{OFFICE}/relationships/{kind}" Target="{target}"/>'


def _relationships(related):
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{"".join(related)}</Relationships>'
