"""Writes data/annual-report.pdf: four pages with an outline, a table and a figure."""

from pathlib import Path

from make_report import build_pdf

REVENUE = {"North": (410, 468), "South": (275, 301), "East": (198, 187), "West": (352, 419)}


def text(words: str, x: float, y: float, size: int = 11) -> str:
    return f"BT /F1 {size} Tf {x} {y} Td ({words}) Tj ET "


def page(title: str, *lines: str) -> str:
    body = (text(line, 72, 680 - 15 * number) for number, line in enumerate(lines) if line)
    return text(title, 72, 716, 24) + "".join(body)


def table() -> str:
    rows = [("Region", "2024", "2025"), *((name, *years) for name, years in REVENUE.items())]
    rows.append(("Total", *map(sum, zip(*REVENUE.values(), strict=True))))
    return "0.5 w " + "".join(
        f"{72 + 120 * column} {610 - 22 * row} 120 22 re S "
        + text(str(cell), 80 + 120 * column, 617 - 22 * row)
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
    )


def figure() -> str:
    bars = "".join(
        f"{100 + 90 * number} 440 50 {latest * 0.4:g} re f "
        for number, (_, latest) in enumerate(REVENUE.values())
    )
    caption = text("Figure 1: revenue in 2025 in the North, South, East and West.", 72, 415)
    return f"q 0.2 0.4 0.7 rg {bars}Q 0.5 w 72 440 m 460 440 l S {caption}"


def annual_report() -> bytes:
    pages = [
        page(
            "Northwind Supplies",
            "This is the annual report for 2025 of a company that sells rope, paint and tools to",
            "boatyards. Revenue rose by 11 percent, and a second warehouse opened in June.",
        ),
        page("2. Revenue", "Three of the four regions grew. Amounts are in thousands of euros.")
        + table(),
        page("3. Regions", "The North is still the largest region, and the West grew fastest.")
        + figure(),
        page(
            "4. Outlook",
            "We expect revenue to grow by about 8 percent in 2026. The East gets a sales office",
            "of its own, and the old warehouse gets a new roof.",
        ),
    ]
    titles = ["Northwind Supplies", "2. Revenue", "3. Regions", "4. Outlook"]
    outline = {title: number for number, title in enumerate(titles, 1)}
    info = "/Title(Annual report 2025)/Author(Northwind Supplies)/CreationDate(D:20260302090000Z)"
    return build_pdf(pages, outline, info)


if __name__ == "__main__":
    (Path(__file__).parent / "data" / "annual-report.pdf").write_bytes(annual_report())
