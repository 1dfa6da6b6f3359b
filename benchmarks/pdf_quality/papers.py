"""Seeded pages with tables of results, as LaTeX in the manner of research papers."""

import random
from dataclasses import dataclass

from .grids import Cell, Grid, Numbers, Row, TablePage, across, prose
from .markup import TEX_FONTS

METHODS = (
    "Majority vote; Linear probe; Random forest; Nearest neighbour; Ours (full); Ours (no "
    "pretraining); Sparse mixture; Distilled student; Oracle; Beam search; Greedy; Kernel ridge; "
    "Frozen encoder; Late fusion; Boosted trees; Placebo; High dose; Usual care"
)
FAMILIES = "Supervised; Zero-shot; Small models; Transfer; Ablations; Prior work"
DATA_SETS = "Harbour; Rivers; Night traffic; Held out; Synthetic; In domain"
METRICS = "Recall; Precision; Accuracy; Error rate; Time (s); Memory; Score; Coverage; Bias; Width"
SIZES = (r"\normalsize", r"\small", r"\footnotesize")
STYLES = ("booktabs", "booktabs", "vertical", "hlines", "grid")


@dataclass(frozen=True)
class Look:
    style: str
    align: str
    turn: int  # of the lowest headers, in degrees
    centred_spans: bool  # a label stands at the middle of the rows that it spans
    group_rules: bool
    shaded_row: bool


def generate(seed: str) -> TablePage:
    rng = random.Random(seed)
    numbers, columns = Numbers(rng), rng.choice((1, 2))
    room, body, grids, traits = 62 * columns, "", [], [f"{columns}-column"]
    wide = ""
    for _ in range(rng.randint(1, 2 + columns)):
        spans_page = columns == 2 and not grids and rng.random() < 0.4
        look = Look(
            style=rng.choice(STYLES),
            align=rng.choice("ccr"),
            turn=rng.choice((0, 0, 0, 0, 0, 90, 60, 45)),
            centred_spans=rng.random() < 0.7,
            group_rules=rng.random() < 0.7,
            shaded_row=rng.random() < 0.2,
        )
        grid = _grid(rng, numbers, narrow=columns == 2 and not spans_page)
        height = (1.1 * len(grid.rows) + 12 + 3 * bool(look.turn)) * (1 + spans_page)
        if height > room:
            continue
        room -= height
        grids.append(grid)
        traits.append(look.style + "-turned" * bool(look.turn))
        parts = [
            rf"\parbox{{\linewidth}}{{Table {len(grids)}: {prose(rng, rng.randint(1, 2))}}}",
            rf"\fit{{{rng.choice(SIZES)}{_tabular(grid, look)}}}",
        ][:: rng.choice((1, -1))]
        table = r"\par\medskip ".join(parts)
        table = rf"\begin{{center}}\parbox{{\linewidth}}{{\centering {table}}}\end{{center}}"
        if spans_page:
            wide = table
        else:
            body += f"{prose(rng, rng.randint(0, 3))}\n\n{table}\n\n"
    body += "\n\n".join(prose(rng, 3) for _ in range(int(room / (3 + 2 * columns))))
    if columns == 2:
        body = rf"{wide}\begin{{multicols}}{{2}}{body}\end{{multicols}}"
    source = rf"""\documentclass{{article}}
\usepackage[T1]{{fontenc}}\usepackage{{lmodern,array,booktabs,colortbl,graphicx,multicol}}
\usepackage[a4paper,margin={rng.choice((54, 72))}bp]{{geometry}}
\renewcommand\familydefault{{{rng.choice(TEX_FONTS)}}}
\newcommand\fit[1]{{\sbox0{{#1}}\ifdim\wd0>\linewidth\resizebox{{\linewidth}}{{!}}{{\usebox0}}%
\else\usebox0\fi}}
\columnsep=18bp\tabcolsep={rng.choice((3, 4, 6, 6))}bp\sloppy
\begin{{document}}
{body}
\end{{document}}"""
    return TablePage(source, grids, tuple(traits))


def _grid(rng: random.Random, numbers: Numbers, narrow: bool) -> Grid:
    spread = rng.random() < 0.3
    most = (4 if narrow else 6) if spread else (6 if narrow else 9)
    header = _header(rng, most)
    width, labels = len(header[0]), rng.choice((1, 1, 2))
    corner = ["Setting", "Method"][-labels:]
    if rng.random() < 0.5:
        stubs: list[Row] = [[Cell(text, rows=len(header)) for text in corner]]
        stubs += [[None] * labels for _ in header[1:]]
    else:
        stubs = [[Cell()] * labels for _ in header[1:]] + [list(map(Cell, corner))]
    rows = [stub + row for stub, row in zip(stubs, header, strict=True)]
    least, greatest, decimals = rng.choice(((10, 99, 1), (10, 99, 2), (0.1, 0.99, 3)))
    absent, negative = rng.choice((0, 0, 0.12)), rng.choice((0, 0, 0.3))
    blank = rng.choice(("–", ""))

    def amount(full: bool) -> Cell:
        if not full and rng.random() < absent:
            return Cell(blank)
        number = numbers.draw(least, greatest, decimals)
        text = "−" * (rng.random() < negative) + number
        if spread:
            text += f" ± {rng.uniform(0.1, 0.9) * least:.{decimals}f}"
        return Cell(text, mark=rng.choice("*†a") * (rng.random() < 0.03), number=number)

    methods = rng.sample(METHODS.split("; "), 12)
    sectioned = labels == 1 and rng.random() < 0.3
    grouped = labels == 2 or sectioned
    for family in rng.sample(FAMILIES.split("; "), rng.randint(2, 3) if grouped else 1):
        count = rng.randint(2, 4) if grouped else rng.randint(3, 9)
        if sectioned:
            rows.append(across(family, labels + width))
        for at in range(count):
            group = [None if at else Cell(family, rows=count)] * (labels - 1)
            rows.append([*group, Cell(methods.pop()), *(amount(at == 0) for _ in range(width))])
    return Grid(rows, len(header), labels)


def _header(rng: random.Random, most: int) -> list[Row]:
    metrics, data_sets = (rng.sample(names.split("; "), 4) for names in (METRICS, DATA_SETS))
    levels = rng.choice((1, 1, 2, 2, 2, 3 if most >= 8 else 2))
    if levels == 1:
        return [list(map(Cell, rng.sample(METRICS.split("; "), rng.randint(2, most))))]
    each = 2 if levels == 3 else rng.randint(2, min(3, most // 2))
    groups = data_sets[:2] * 2 if levels == 3 else data_sets[: rng.randint(2, most // each)]
    rows: list[Row] = [
        [cell for name in groups for cell in across(name, each)],
        list(map(Cell, metrics[:each] * len(groups))),
    ]
    if levels == 3:
        rows.insert(0, across("Before tuning", 4) + across("After tuning", 4))
    return rows


def _tabular(grid: Grid, look: Look) -> str:
    width, labels = len(grid.rows[0]), grid.label_columns
    starts = {c for r, c, _ in grid.cells() if r == 0}
    bars = [
        "|" * (look.style == "grid" or (look.style == "vertical" and c in starts and c > 0))
        for c in range(width + 1)
    ]
    booktabs = look.style == "booktabs"
    top, middle, bottom = (
        (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    )
    columns = "".join(("l" if c < labels else look.align) + bars[c + 1] for c in range(width))
    lines = [rf"\begin{{tabular}}{{{bars[0]}{columns}}}{top}"]
    for r, row in enumerate(grid.rows):
        first = row[0]
        starts_group = first and (first.rows > 1 or first.columns > 1)
        if r == grid.header_rows or (r > grid.header_rows and starts_group and look.group_rules):
            lines.append(middle)
        elif r and look.style == "grid":
            start = next(c for c, cell in enumerate(row) if cell)
            lines.append(rf"\cline{{{start + 1}-{width}}}" if start else r"\hline")
        elif 0 < r < grid.header_rows:
            rule = r"\cmidrule(lr)" if booktabs else r"\cline"
            above = ((c, cell) for c, cell in enumerate(grid.rows[r - 1]) if cell)
            lines += (f"{rule}{{{c + 1}-{c + x.columns}}}" for c, x in above if x.columns > 1)
        if look.shaded_row and r == len(grid.rows) - 1 and labels == 1:
            lines.append(r"\rowcolor[gray]{.9}")
        cells, c = [], 0
        while c < width:
            cell = row[c] or Cell()
            text = _text(cell, look, leaf=r == grid.header_rows - 1 and c >= labels)
            if cell.columns > 1:
                kind = (f"{bars[0]}l" if c == 0 else "c") + bars[c + cell.columns]
                text = rf"\textit{{{text}}}" if c == 0 else text
                text = rf"\multicolumn{{{cell.columns}}}{{{kind}}}{{{text}}}"
            cells.append(text)
            c += cell.columns
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, bottom, r"\end{tabular}"])


def _text(cell: Cell, look: Look, leaf: bool) -> str:
    text = cell.text.replace("−", "$-$").replace("–", "--").replace("±", r"$\pm$")
    if cell.number.endswith("7"):
        text = rf"\textbf{{{text}}}"
    if cell.mark:
        text += r"\textsuperscript{" + cell.mark.replace("†", r"\dag") + "}"
    if leaf and look.turn:
        text = rf"\rotatebox{{{look.turn}}}{{{text}}}"
        return text if look.turn == 90 else rf"\makebox[1em][l]{{{text}}}"
    if cell.rows > 1 and look.centred_spans:
        return rf"\raisebox{{{(1 - cell.rows) / 2}\normalbaselineskip}}[0pt][0pt]{{{text}}}"
    return text
