"""A folder of PDFs for the tests of the tools."""

import io

import pypdf
from make_annual_report import annual_report
from make_report import build_pdf, report, scanned_page, text_page
from pdf_builder import Pdf, show

ANNUAL = "annual-report.pdf"
SLOW_PAGE = "0 0 m 612 9 l 600 792 l 9 780 l f " * 100_000  # takes minutes to paint
HUGE_LINES = 2600


def in_other_scripts():
    pdf = Pdf()
    pdf.mapped_font("J", dict(zip("abcd", "東京の港", strict=True)))
    pdf.mapped_font("A", dict(zip("abcde", "مرحبا", strict=True)))
    return pdf.page(show("abcd", font="J")).page(show("edcba", font="A")).bytes()


def with_a_huge_page():
    """Page 2 has over 512 KiB of text in characters of two, three and four bytes."""
    pdf = Pdf()
    pdf.mapped_font("M", dict(zip("abcd", "é港東𠮷", strict=True)))
    lines = [f'{number} "{"abcd" * 20}' for number in range(HUGE_LINES)]
    pdf.page(show("Before"))
    pdf.page(show(*lines, font="M", size=4, y=13900), "/MediaBox[0 0 612 14000]")
    return pdf.page(show("After")).bytes()


def with_a_damaged_page():
    pdf = Pdf().page(show("First")).page(show("Second")).page(show("Third"))
    pdf.put(pdf.pages[1], "null")
    return pdf.bytes()


def locked():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(annual_report()))
    writer.encrypt("sesame", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def fill(folder):
    info = "/Title(Two\\nPages: 9)/Subject(S)/Keywords(K)/Creator(C)/Producer(P)/Author(A)"
    info += "/CreationDate(D:20240229133005+05'30')/ModDate(last week)"
    thousand = [text_page(f"Page {n}", "a needle, a needle") for n in range(1, 1001)]
    files = {
        ANNUAL: annual_report(),
        "report.pdf": report(),
        "bare.pdf": build_pdf([text_page("Bare"), ""]),
        "full.pdf": build_pdf([text_page("Full")], info=info),
        "scan.pdf": build_pdf([scanned_page(), ""]),
        "drawing.pdf": build_pdf(["9 9 m 99 99 l S"]),
        "thousand.pdf": build_pdf(thousand, {f"Part {n}": n for n in range(1, 1001)}),
        "none.pdf": build_pdf([]),
        "broken.pdf": b"no PDF at all",
        "damaged.pdf": with_a_damaged_page(),
        "poster.pdf": build_pdf([text_page("Poster")], size=(5000, 5000)),
        "slow.pdf": build_pdf([SLOW_PAGE]),
        "scripts.pdf": in_other_scripts(),
        "huge.pdf": with_a_huge_page(),
        "locked.pdf": locked(),
        "my [2025] papers/Résumé final.PDF": annual_report(),
        "my [2025] papers/folder.pdf/notes.txt": b"no PDF",
        "../secret.pdf": annual_report(),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "out.pdf").symlink_to("../secret.pdf")
    return folder
