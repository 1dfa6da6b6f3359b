"""An agent's steps in one session: the open PDF and the names last, even past a mistake."""

from pathlib import Path

from capsand.runtime import SandboxRuntime

STEPS = [
    'pdf = fs.openPDF("report.pdf").unwrap()\npdf.pageCount',
    "pages = [pdf.page_text(n) for n in (1, 2)]",
    "pages = [pdf.pageText(n).unwrap() for n in (1, 2)]",
    "[page.splitlines()[0] for page in pages]",
]

with SandboxRuntime(Path(__file__).parent / "data") as runtime, runtime.session() as session:
    for step in STEPS:
        outcome = session.run(step)
        print(outcome.error or outcome.text())
