"""Spot the pages that have no text that can be read, and render them for a model to look at."""

from pathlib import Path

from capsand.runtime import SandboxRuntime

SCRIPT = """
def runTask(stdout, fs):
    with fs.openPDF("report.pdf").unwrap() as pdf:
        for page in range(1, pdf.pageCount + 1):
            if pdf.needsOcr(page):
                size = pdf.pageImage(page, f"renders/page-{page}.png").unwrap()
                stdout.println(f"Page {page} is a scan: {size.width}x{size.height} pixels")
"""

if __name__ == "__main__":
    with SandboxRuntime(Path(__file__).parent / "data") as runtime:
        print(runtime.run(SCRIPT).text())
