"""Join a table that runs over several pages into one CSV file.

`python table_to_csv.py FILE.pdf` writes FILE.csv beside it, from the first table in the document.
With no argument, it reads a ledger of three pages that is made for the purpose.
"""

import sys
import tempfile
from pathlib import Path

from make_report import build_pdf

from capsand.runtime import SandboxRuntime

SCRIPT = """
import csv

def runTask(fs, source, target):
    rows, header = [], []
    with fs.openPDF(source).unwrap() as pdf:
        for page in range(1, pdf.pageCount + 1):
            if pdf.needsOcr(page):
                print(f"Page {page} needs OCR, so rows may be missing.")
            tables = pdf.pageTables(page).unwrap()
            if not tables and not rows:
                continue
            if not tables:
                break
            part = tables[0].rows
            if rows and len(part[0]) != len(rows[0]):
                print(f"The table on page {page} has other columns, so it was not joined.")
                break
            if not rows:
                header = part[: tables[0].headerRows]
            # A later page may repeat the header, or go straight on. Only its text tells which.
            elif part[: len(header)] == header:
                part = part[len(header) :]
            rows += part
            last = page
            if len(tables) > 1:  # another table follows it, so it ends here
                break
    if not rows:
        return Err("The document has no table.")
    with open(target, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return f"{len(rows) - len(header)} rows, up to page {last}"
"""


def ledger_page(calls: range, *, has_header: bool) -> str:
    rows = [("Call", "Ship", "Tonnes")] * has_header
    rows += [(str(call), f"Ferry {call % 7 + 1}", f"{call * 1250:,}") for call in calls]
    return " ".join(
        f"{72 + 120 * across} {700 - 20 * down} 120 20 re S "
        f"BT /F1 11 Tf {78 + 120 * across} {706 - 20 * down} Td ({cell}) Tj ET"
        for down, row in enumerate(rows)
        for across, cell in enumerate(row)
    )


def convert(source: Path) -> None:
    target = source.with_suffix(".csv")
    with SandboxRuntime(source.parent) as runtime:
        outcome = runtime.run(SCRIPT, inputs={"source": source.name, "target": target.name})
    print(outcome.text())
    if outcome.ok:
        lines = target.read_text(encoding="utf-8").splitlines()
        print(*lines[:2], "...", lines[-1], sep="\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        convert(Path(sys.argv[1]))
    else:
        pages = [ledger_page(range(n, n + 30), has_header=n < 60) for n in (1, 31, 61)]
        with tempfile.TemporaryDirectory() as folder:
            (ledger := Path(folder, "ledger.pdf")).write_bytes(build_pdf(pages))
            convert(ledger)
