"""PDFs written object by object, for tests that need one entry to be just so."""

import io
import zlib

from PIL import Image

from capsand.capabilities import PdfiumReader

HELVETICA = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
DESCRIPTOR = "/Type/FontDescriptor/FontBBox[0 -200 1000 800]/Ascent 800/Descent -200/StemV 80"


class Pdf:
    """Object 1 is the catalog, and 2 the page tree. /F1 is Helvetica."""

    def __init__(self, tree="/MediaBox[0 0 612 792]"):
        self.tree, self.catalog, self.resources = tree, "", ""
        self.objects, self.pages = ["", ""], []
        self.fonts, self.drawings = f"/F1 {self.add(HELVETICA)}", ""

    def add(self, body=""):
        self.objects.append(body)
        return f"{len(self.objects)} 0 R"

    def put(self, reference, body):
        self.objects[int(reference.split()[0]) - 1] = body

    def stream(self, content, entries=""):
        content = content.decode("latin-1") if isinstance(content, bytes) else content
        return self.add(f"<<{entries}/Length {len(content)}>>\nstream\n{content}\nendstream")

    def font(self, name, body):
        self.fonts += f"/{name} {self.add(f'<</Type/Font{body}>>')}"

    def to_unicode(self, meanings, digits=2):
        pairs = [f"<{c:0{digits}x}><{t.encode('utf-16-be').hex()}>" for c, t in meanings.items()]
        space = f"1 begincodespacerange <{'0' * digits}><{'f' * digits}> endcodespacerange"
        body = f"{space} {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar"
        return f"/ToUnicode {self.stream(f'begincmap {body} endcmap')}"

    def mapped_font(self, name, meanings):
        """Helvetica, with the given characters meaning something else."""
        codes = {ord(letter): text for letter, text in meanings.items()}
        base = "/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"
        self.font(name, base + self.to_unicode(codes))

    def type3_font(self, name, entries="", height=600):
        """As a bitmap font of TeX: each glyph's name is its number."""
        glyph = self.stream(f"500 0 0 0 450 {height} d1 0 0 450 {height} re f")
        names = [f"/a{code}" for code in range(256)]
        self.font(
            name,
            "/Subtype/Type3/FontBBox[0 0 500 700]/FontMatrix[.001 0 0 .001 0 0]"
            f"/FirstChar 0/LastChar 255/Widths[{'500 ' * 256}]"
            f"/Encoding<</Differences[0{''.join(names)}]>>"
            f"/CharProcs<<{''.join(f'{n} {glyph}' for n in names)}>>{entries}",
        )

    def form(self, content, entries="/BBox[-999 -999 999 999]"):
        return self.stream(content, f"/Subtype/Form{entries}{self._resources()}")

    def drawing(self, reference):
        """The operator that draws a form or an image."""
        name = f"/X{reference.split()[0]}"
        self.drawings += f"{name} {reference}"
        return f" {name} Do "

    def image(self, picture, width, height, x=0, y=0):
        entries = f"/Subtype/Image/Width {picture.width}/Height {picture.height}"
        entries += "/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode"
        image = self.stream(zlib.compress(picture.convert("L").tobytes(), 1), entries)
        return f" q {width} 0 0 {height} {x} {y} cm {self.drawing(image)} Q "

    def page(self, content="", entries=""):
        common = f"/Type/Page/Parent 2 0 R/Contents {self.stream(content)}{self._resources()}"
        self.pages.append(self.add(f"<<{common}{entries}>>"))
        return self

    def bytes(self):
        kids = f"/Kids[{' '.join(self.pages)}]/Count {len(self.pages)}"
        self.objects[0] = f"<</Type/Catalog/Pages 2 0 R{self.catalog}>>"
        self.objects[1] = f"<</Type/Pages{kids}{self.tree}>>"
        file = bytearray(b"%PDF-1.7\n")
        table = f"xref\n0 {len(self.objects) + 1}\n0000000000 65535 f \n"
        for number, body in enumerate(self.objects, 1):
            table += f"{len(file):010} 00000 n \n"
            file += f"{number} 0 obj\n{body}\nendobj\n".encode("latin-1")
        trailer = f"trailer\n<</Size {len(self.objects) + 1}/Root 1 0 R>>\n"
        return bytes(file) + f"{table}{trailer}startxref\n{len(file)}\n%%EOF\n".encode()

    def _resources(self):
        return f"/Resources<</Font<<{self.fonts}>>/XObject<<{self.drawings}>>{self.resources}>>"


def string(text):
    return f"<feff{text.encode('utf-16-be').hex()}>"


def show(*lines, x=72, y=700, font="F1", size=12):
    """A line is text in the font's own codes."""
    shown = f" 0 {-1.2 * size} Td ".join(f"<{line.encode('latin-1').hex()}> Tj" for line in lines)
    return f" BT /{font} {size} Tf {x} {y} Td {shown} ET "


def turned(content, quarters, x=306, y=396):
    """Anticlockwise, with the content's origin at that point."""
    matrix = ["1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"][quarters % 4]
    return f" q {matrix} {x} {y} cm {content} Q "


def opened(folder, pdf, password=None):
    (folder / "a.pdf").write_bytes(pdf if isinstance(pdf, bytes) else pdf.bytes())
    return PdfiumReader(folder).open("a.pdf", password).unwrap()


def text_of(folder, pdf, password=None):
    """Of the first page, which must not need OCR."""
    with opened(folder, pdf, password) as document:
        assert not document.needsOcr(1)
        return document.pageText(1).unwrap()


def has_ink(document, box):
    """`box` is left, bottom, right and top on the first page."""
    picture = Image.open(io.BytesIO(document.pagePng(1, 1).unwrap())).convert("L")
    left, bottom, right, top = box
    inside = picture.crop((left, picture.height - top, right, picture.height - bottom))
    return inside.getextrema()[0] < 160
