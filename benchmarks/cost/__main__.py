"""Time capsand beside its peers, in turn in one run, and check every answer.

Exits with 1 if a target is missed. Needs the extra `bench`.
"""

import argparse
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from . import (
    branches,
    documents,
    files,
    growth,
    memory,
    pdfs,
    processes,
    report,
    runs,
    scans,
    server,
    service,
    stalls,
    stopping,
    workbooks,
)
from .timing import Figure, Row

PARTS = [runs.small_run, runs.back_to_back, runs.steps_and_calls, runs.calls_at_once]
PARTS += [runs.computing, runs.first_result, runs.with_pandas, files.files, processes.processes]
PARTS += [pdfs.text, pdfs.images, pdfs.markdown, scans.ocr, workbooks.sheets, workbooks.paging]
PARTS += [memory.idle, growth.tenfold, server.through_the_server, service.run_code]
PARTS += [stalls.huge_values, branches.branches, stopping.kills]
PEERS = ["pydantic-monty", "RestrictedPython", "smolagents", "pypdfium2", "PyMuPDF", "liteparse"]
PEERS += ["openpyxl", "sandlock"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [part.__name__ for part in PARTS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="PART")
    parser.add_argument("--quick", action="store_true", help="few samples; no target can fail")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios")
    options = parser.parse_args()

    machine = f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}"
    print(f"{machine}, Python {platform.python_version()}.")
    print(", ".join(f"{peer} {version(peer)}" for peer in PEERS) + ".")
    rows: list[Row] = []
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as folder:
        print(documents.provide(Path(folder)), "", report.ROWS_HEADER, sep="\n")
        for part in (part for part in PARTS if part.__name__ in options.only):
            for result in part(Path(folder)):
                if isinstance(result, Row):
                    result.measure(0.05 if options.quick else 1)
                    rows.append(result)
                    print(*report.row_lines(result), sep="\n", flush=True)
                else:
                    figures.append(result)
    if figures:
        print(report.FIGURES_HEADER, *map(report.figure_line, figures), sep="\n")
    if options.chart:
        report.draw(rows, options.chart)
    return not options.quick and not all(result.is_met for result in (*rows, *figures))


if __name__ == "__main__":
    sys.exit(main())
