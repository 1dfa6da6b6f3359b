"""Score the Markdown of capsand and its peers, page by page, and print a Markdown table.

    python -m benchmarks.pdf_quality --tables DIR --scorer FILE --manual PDF --samples DIR

Needs the extra `bench`. The generated sets are typeset by whichever of chromium,
soffice and pdflatex are installed, with the Liberation, DejaVu and Noto fonts.
"""

import argparse
import tempfile
from pathlib import Path

from . import engines, report, suites


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--generated", nargs="*", choices=suites.GENERATED, default=list(suites.GENERATED))
    add("--seed", type=int, nargs="+", default=[1], help="of the generated documents")
    add("--count", type=int, default=30, help="generated documents for each producer")
    add("--real", type=Path, help="a folder of the PDFs that real_pages/seen.toml names")
    add("--held-back", type=Path, help="a folder of those that real_pages/held_back.toml names")
    add("--filings", type=Path, help="a folder of those that real_pages/filings.toml names")
    add("--tables", type=Path, help="a folder of ICDAR 2013 PDFs with their labels")
    add("--scorer", type=Path, help="a script whose score(pdf, pages) gives their table F1")
    add("--manual", type=Path, action="append", default=[], help="a PDF with an outline")
    add("--samples", type=Path, help="a folder of real PDFs")
    add("--peers", nargs="*", choices=engines.PEERS, default=list(engines.PEERS))
    add("--groups", action="store_true", help="add a table for each producer, script and layout")
    add(
        "--keep",
        type=Path,
        help="a folder for the generated PDFs, every engine's Markdown and the list of capsand's "
        "worst documents; a later run reuses the PDFs and the peers' output",
    )
    options = parser.parse_args()
    if options.tables and not options.scorer:
        parser.error("--tables needs --scorer")
    return options


def cases(options: argparse.Namespace, folder: Path) -> list[suites.Case]:
    found: list[suites.Case] = []
    for name in options.generated:
        for seed in options.seed:
            found += suites.GENERATED[name](seed, options.count, folder / "generated")
    if options.real:
        found += suites.real_pages(options.real, "seen")
    if options.held_back:
        found += suites.real_pages(options.held_back, "held_back")
    if options.filings:
        found += suites.real_pages(options.filings, "filings")
    if options.tables:
        found += suites.labelled_tables(options.tables, options.scorer)
    for path in options.manual:
        found += suites.manual(path, folder)
    if options.samples:
        found += suites.samples(options.samples)
    return found


def measure(case: suites.Case, names: list[str], folder: Path) -> report.Result:
    readings = {
        name: engines.read(name, case.path, case.pages, case.margins, folder / "cache")
        for name in names
    }
    if not case.held_back:
        save(case, readings, folder / "markdown")
    scores = {name: case.score(reading.markdown) for name, reading in readings.items()}
    return report.Result(case, readings, scores)


def save(case: suites.Case, readings: dict[str, engines.Reading], folder: Path) -> None:
    texts = {"faults": case.faults(readings["capsand"].markdown) + "\n"} if case.faults else {}
    for name, reading in readings.items():
        pages = zip(case.pages, reading.markdown, strict=True)
        texts[name] = "".join(f"<!-- page {page} -->\n{markdown}\n\n" for page, markdown in pages)
    for name, text in texts.items():
        (folder / f"{case.path.stem}.{name}.md").write_text(text, encoding="utf-8")


def main() -> None:
    options = arguments()
    names = ["capsand", *options.peers]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch).resolve()
        (folder / "markdown").mkdir(parents=True, exist_ok=True)
        results = [measure(case, names, folder) for case in cases(options, folder)]
    print(
        f"Seed {', '.join(map(str, options.seed))};",
        ", ".join(f"{name} {engines.version(name)}" for name in names),
        "\n",
    )
    print(*report.table(results, names), sep="\n")
    if options.groups:
        print(*report.tables_by_group(results, names), sep="\n")
    if options.keep:
        (folder / "worst.md").write_text("\n".join(report.worst(results)) + "\n", encoding="utf-8")
        print(f"\ncapsand's worst documents are listed in {folder / 'worst.md'}")


if __name__ == "__main__":
    main()
