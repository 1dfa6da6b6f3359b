"""What the tests of a page's layout share: two paragraphs, a table, and a way to read a page."""

from pdf_builder import Pdf, opened, show

PROSE = (
    "The harbour handled more ships this year than in any",
    "year before it, and the board has ordered a new silo",
    "for the east quay where the old timber sheds stood.",
)
MORE = (
    "A third crane arrives in spring, and dredging is to",
    "start in autumn, which will close the inner basin for",
    "about six weeks, as all the pilots have been told.",
)
ROWS = [
    ["Cargo", "Berth", "Tonnes"],
    ["Grain", "North", "81,000"],
    ["Timber", "", "23,500"],
    ["Coal", "East", "1,200"],
]
TABLE = """\
| Cargo | Berth | Tonnes |
| --- | --- | --- |
| Grain | North | 81,000 |
| Timber |  | 23,500 |
| Coal | East | 1,200 |"""


def document():
    """/B is bold, and /C monospaced."""
    pdf = Pdf()
    for name, base in {"B": "Helvetica-Bold", "C": "Courier"}.items():
        pdf.font(name, f"/Subtype/Type1/BaseFont/{base}/Encoding/WinAnsiEncoding")
    return pdf


def blocks_of(folder, *drawn, pdf=None, margins=True):
    """The first page's Markdown, cut at its blank lines."""
    pdf = pdf or document()
    with opened(folder, pdf.page("".join(drawn)) if drawn else pdf) as opened_pdf:
        return opened_pdf.pageMarkdown(1, margins).unwrap().split("\n\n")


def cells(rows, y=600, step=20, wrap=lambda drawn: drawn):
    return "".join(
        wrap(show(*text.split("\n"), x=76 + 110 * c, y=y - step * r, size=10))
        for r, row in enumerate(rows)
        for c, text in enumerate(row)
        if text
    )


def grid(rows, columns, y=600, step=20):
    top, bottom, right = y + 14, y + 14 - rows * step, 72 + 110 * columns
    across = (f"72 {top - r * step} m {right} {top - r * step} l S " for r in range(rows + 1))
    down = (f"{72 + 110 * c} {top} m {72 + 110 * c} {bottom} l S " for c in range(columns + 1))
    return "".join([*across, *down])
