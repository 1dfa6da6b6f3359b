"""Seeded pages of financial statements, as HTML in the manner of filings and annual reports."""

import random
from dataclasses import dataclass

from .grids import Cell, Grid, Numbers, Row, TablePage, across, prose
from .markup import FONTS

SECTIONS = {
    "Revenues": "Products; Subscriptions; Licence fees; Freight and handling billed to customers; "
    "Maintenance contracts; Rental income; Royalties earned under agreements with unconsolidated "
    "joint ventures and other related parties",
    "Operating expenses": "Cost of sales; Research and development; Selling and marketing; "
    "General and administrative; Restructuring; Impairment of goodwill and of intangible assets "
    "acquired in business combinations; Depreciation",
    "Current assets": "Cash and cash equivalents; Marketable securities; Inventories; Prepaid "
    "rent; Accounts receivable, net of allowances for doubtful accounts and for expected returns; "
    "Income taxes recoverable",
    "Liabilities": "Accounts payable; Accrued wages; Deferred revenue; Commercial paper; Long-term "
    "debt, less the current portion and unamortized discounts and issuance costs; Pensions",
    "Financing activities": "Dividends paid; Repurchases of common stock; Proceeds from "
    "borrowings; Taxes withheld on the net settlement of share-based awards to employees and "
    "directors; Lease principal; Other, net",
}
SEGMENTS = (
    "North America; Europe; Asia Pacific; Corporate and Eliminations; Additional Paid-in Capital; "
    "Retained Earnings; Accumulated Other Comprehensive Loss; Treasury Stock; Consolidated"
)
STYLES = ("striped", "striped", "striped", "plain", "plain", "report", "boxed")
HEADERS = ("years", "period", "periods", "change", "shares", "segments")
PAGE_POINTS = 820  # more than a page has, as heights are guessed generously


@dataclass(frozen=True)
class Look:
    style: str
    currency: str
    sign_columns: bool  # currency signs and % have columns of their own
    bracket_column: bool  # a closing bracket has too
    joined: bool  # an amount with no currency sign takes the sign's column as well
    spacer: int  # points between columns of amounts
    width: int  # percent of the page
    amount_width: int  # percent of the table
    label_align: str
    header_align: str
    leaders: bool
    fill: str
    padding: float


@dataclass(frozen=True)
class Line:
    cells: Row
    role: str = "item"  # or header, section, subtotal, total
    indent: int = 0


def generate(seed: str) -> TablePage:
    rng = random.Random(seed)
    numbers, style, size = Numbers(rng), rng.choice(STYLES), rng.choice((8, 9, 10))
    room, body, grids, traits = PAGE_POINTS / (size * 1.2 + 3), "", [], [style]
    for _ in range(rng.choice((1, 3, 6))):
        kind = rng.choice(HEADERS)
        header, percents = _header(rng, kind)
        look = _look(rng, style, len(percents))
        units = f"(in {rng.choice(('millions', 'thousands'))}{rng.choice(('', ', unaudited'))})"
        lines = _lines(rng, numbers, look, header, percents)
        before = f"<h3>{prose(rng, 1)[:40].rpartition(' ')[0]}</h3>" * (rng.random() < 0.6)
        if not before or rng.random() < 0.5:
            before += f"<p>{prose(rng, rng.randint(1, 3))[:-1]}:</p>"
        match rng.choice(("above", "corner", "across")):
            case "above":
                before += f'<p style="text-align: center; margin: 2pt">{units}</p>'
            case "corner":
                header[-1][0] = Cell(units)
            case "across":
                lines.insert(len(header), Line([Cell(), *across(units, len(percents))], "header"))
        grid = Grid([line.cells for line in lines], sum(x.role == "header" for x in lines), 1)
        marks = sorted({cell.mark for _, _, cell in grid.cells() if cell.mark})
        after = "".join(f"<p><sup>{mark}</sup> {prose(rng, 1)}</p>" for mark in marks)
        height = 1.25 * len(lines) + 2 * len(marks) + 6
        if height <= room or not grids:
            room -= height
            body += before + _table(lines, look) + after
            grids.append(grid)
            traits.append(kind)
    if room > 5:
        body += f"<p>{prose(rng, 3)}</p>"
    source = f"""<!doctype html><meta charset="utf-8"><style>
@page {{size: letter; margin: 40pt; @bottom-center {{content: "F-{rng.randint(2, 30)}"}}}}
body {{margin: 0; font: {size}pt/1.2 "{rng.choice(FONTS[:2])}"; print-color-adjust: exact}}
h3 {{font-size: 1.1em; margin: 9pt 0 4pt; text-align: {rng.choice(("left", "center"))}}}
p {{margin: 5pt 0}} sup {{font-size: .65em; line-height: 0}}
table {{font-size: inherit; margin: 4pt auto; border-spacing: 0;
  border-collapse: {rng.choice(("collapse", "collapse", "separate"))}}}
.leader {{display: flex; align-items: last baseline}}
.leader::after {{content: "{" ." * 120}"; flex: 1 0 0; width: 0; overflow: hidden;
  white-space: nowrap}}
</style>{body}"""
    return TablePage(source, grids, tuple(traits))


def _look(rng: random.Random, style: str, columns: int) -> Look:
    filing = style in ("striped", "plain")
    width = 100 if columns > 3 else rng.choice((100, 100, 80))
    return Look(
        style=style,
        currency=rng.choice(("$", "$", "$", "€", "£")) if filing or rng.random() < 0.3 else "",
        sign_columns=filing,
        bracket_column=filing and rng.random() < 0.6,
        joined=rng.random() < 0.5,
        spacer=rng.choice((3, 6, 10)) if filing else rng.choice((0, 0, 5)) * (style == "report"),
        width=width,
        amount_width=min(rng.choice((9, 12, 15)), 54 // columns),
        label_align=rng.choice(("bottom", "bottom", "top")),
        header_align=rng.choice(("center", "center", "right")) if filing else "right",
        leaders=style == "plain" and rng.random() < 0.3,
        fill=rng.choice(("#cceeff", "#efefef", "#ccffcc")),
        padding=rng.choice((0, 0.75, 1.5)) if filing else 1.5,
    )


def _header(rng: random.Random, kind: str) -> tuple[list[Row], list[bool]]:
    """The header's rows, and whether each column of amounts holds percentages."""
    last = rng.randint(2018, 2026)
    years = [str(last - n) for n in range(5)][:: rng.choice((1, 1, -1))]
    day = rng.choice(("December 31,", "June 30,", "September 28,"))
    upper: Row = []
    match kind:
        case "years":
            lead = rng.choice(("", "", f"{day} ", "Fiscal "))
            leaves = [lead + year for year in years[: rng.randint(2, 5)]]
        case "period":
            leaves = years[: rng.randint(2, 3)]
            upper = across(f"Year Ended {day}", len(leaves))
        case "periods":
            leaves = years[:2] * 2
            upper = across(f"Three Months Ended {day}", 2) + across(f"Nine Months Ended {day}", 2)
        case "change":
            leaves = [*years[:2], "Amount", "Percent"]
            upper = across(f"As of {day}", 2) + across("Change", 2)
        case "shares":
            count = rng.randint(2, 3)
            leaves = ["Amount", "Percent of Sales"] * count
            upper = [cell for year in years[:count] for cell in across(year, 2)]
        case _:
            leaves = rng.sample(SEGMENTS.split("; "), rng.randint(3, 6))
    rows: list[Row] = [[Cell(), *row] for row in (upper, list(map(Cell, leaves))) if row]
    return rows, [leaf.startswith("Percent") for leaf in leaves]


def _lines(
    rng: random.Random, numbers: Numbers, look: Look, header: list[Row], percents: list[bool]
) -> list[Line]:
    nil, empty = rng.choice((0, 0.08, 0.25)), rng.choice((0, 0, 0.1, 0.3))
    scale, decimals = rng.choice(((9e3, 0), (9e4, 0), (3e6, 0), (9e3, 1)))
    marks = list(rng.choice((("(1)", "(2)"), ("(a)", "(b)"), ("1", "2"), ("*",), ())))

    def mark(chance: float) -> str:
        return marks.pop(0) if marks and rng.random() < chance else ""

    def amount(percent: bool, signed: bool, full: bool) -> Cell:
        sign = look.currency if signed and not percent else ""
        if not full and rng.random() < empty:
            return Cell()
        if not full and rng.random() < nil:
            return Cell(f"{sign}—")
        number = numbers.draw(1, 99, 1) if percent else numbers.draw(32, scale, decimals)
        text = f"({number})" if rng.random() < 0.2 else number
        return Cell(sign + text + "%" * percent, mark=mark(0.02), number=number)

    def line(label: str, role: str, indent: int, signed: bool) -> Line:
        amounts = (amount(percent, signed, role != "item") for percent in percents)
        return Line([Cell(label, mark=mark(0.1)), *amounts], role, indent)

    lines = [Line(row, "header") for row in header]
    sections = rng.sample(list(SECTIONS), rng.choice((1, 1, 2, 3)))
    titled = len(sections) > 1 or rng.random() < 0.3
    for section in sections:
        if titled:
            lines.append(Line([Cell(f"{section}:"), *[Cell()] * len(percents)], "section"))
        labels = rng.sample(SECTIONS[section].split("; "), rng.randint(2, 6))
        for at, label in enumerate(labels):
            lines.append(line(label, "item", titled, at == 0 and section == sections[0]))
        role = "total" if section == sections[-1] else "subtotal"
        lines.append(line(f"Total {section.lower()}", role, rng.choice((0, 2)), role == "total"))
    return lines


def _table(lines: list[Line], look: Look) -> str:
    parts = 3 if look.sign_columns else 1
    widths = (1, look.amount_width - 2, 1) if look.sign_columns else (look.amount_width,)
    spacer = f'<col style="width: {look.spacer}pt">' * bool(look.spacer)
    column = spacer + "".join(f'<col style="width: {width}%">' for width in widths)
    html = f'<table style="width: {look.width}%"><col>{column * (len(lines[0].cells) - 1)}'
    for number, line in enumerate(lines):
        shared, ruled = _line_styles(line, number, look)
        label, *cells = line.cells
        assert label
        text = label.text + _raised(label)
        if look.leaders and line.role not in ("header", "section"):
            text = f'<div class="leader"><span>{text}</span></div>'
        hanging = f"padding-left: {10 + 9 * line.indent}pt; text-indent: -8pt"
        html += "<tr>" + _td(text, f"{shared}; {hanging}; vertical-align: {look.label_align}")
        for at, cell in enumerate(filter(None, cells)):
            html += _td("", shared) * bool(look.spacer)
            if line.role == "header":
                span = cell.columns * (parts + bool(look.spacer)) - bool(look.spacer)
                align = "center" if cell.columns > 1 else look.header_align
                rule = "" if cell.text.startswith("(in") else ruled
                html += _td(cell.text, f"{shared}; {rule}; text-align: {align}", span)
            else:
                fill = f"background: {look.fill}" * (look.style == "report" and at == 0)
                html += _amount(cell, f"{shared}; {ruled}; {fill}", look)
    return html + "</table>"


def _line_styles(line: Line, number: int, look: Look) -> tuple[str, str]:
    """The CSS of every cell of a line, and what is added for its amounts or headers."""
    shared = f"padding: {look.padding}pt {1 if look.sign_columns else 4}pt; vertical-align: bottom"
    if line.role == "header" or (line.role != "item" and not look.sign_columns):
        shared += "; font-weight: bold"
    match look.style, line.role:
        case "striped", role if role != "header":
            shared += f"; background: {look.fill if number % 2 else '#ffffff'}"
        case "report", "item":
            shared += "; border-bottom: .5pt solid #bbbbbb" * (look.label_align == "bottom")
        case "report", "subtotal" | "total":
            shared += "; border-block: 1pt solid"
        case "boxed", "header":
            shared += "; border: .5pt solid #888888; background: #1f3864; color: #ffffff"
        case "boxed", _:
            shared += "; border: .5pt solid #888888; background: #ffffff"
    ruled = {
        "header": "border-bottom: 1pt solid #000000",
        "subtotal": "border-block: 1pt solid",
        "total": "border-top: 1pt solid; border-bottom: 3pt double",
    }
    return shared, ruled.get(line.role, "")


def _amount(cell: Cell, style: str, look: Look) -> str:
    right = f"{style}; text-align: right; white-space: nowrap"
    if not look.sign_columns:
        return _td(cell.text + _raised(cell), right)
    sign = look.currency if cell.text.startswith(look.currency) else ""
    text = cell.text.removeprefix(sign)
    digits = text.rstrip(")%" if look.bracket_column else "%")
    tail = _td(text.removeprefix(digits) + _raised(cell), f"{style}; padding-left: 0")
    if look.joined and not sign:
        return _td(digits, f"{right}; padding-right: 0", 2) + tail
    return _td(sign, style) + _td(digits, f"{right}; padding-right: 0") + tail


def _raised(cell: Cell) -> str:
    return f"<sup>{cell.mark}</sup>" if cell.mark else ""


def _td(html: str, style: str, span: int = 1) -> str:
    return f'<td colspan="{span}" style="{style}">{html}</td>'
