"""The results as Markdown tables, and as a chart."""

from collections.abc import Iterator
from pathlib import Path

from .timing import OURS, Figure, Row

ROWS_HEADER = (
    "| Work | Done by | Median, ms | p99, ms | Our time over theirs | Target |\n"
    "|---|---|---:|---:|---:|---|"
)
FIGURES_HEADER = "\n| Measure | Result | Bound |\n|---|---:|---|"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row_lines(row: Row) -> Iterator[str]:
    for name in row.contenders:
        work, ratio, target = row.name if name == OURS else "", "", ""
        if name != OURS:
            ratio = f"{row.ratio(name):.2f}×"
        if name == row.peer and row.target:
            target = f"{row.target}×, {'met' if row.is_met else '**missed**'}"
        times = _number(row.median(name)), _number(row.p99(name))
        yield f"| {' | '.join((work, name, *times, ratio, target))} |"


def figure_line(figure: Figure) -> str:
    unit = figure.unit if figure.unit == "×" else f" {figure.unit}"
    verdict = "met" if figure.is_met else "**missed**"
    bound = f"{_number(figure.bound)}{unit}, {verdict}" if figure.bound else ""
    return f"| {figure.name} | {_number(round(figure.value, 2))}{unit} | {bound} |"


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure as Chart

    matplotlib.rcParams["svg.fonttype"] = "none"
    rows = rows[::-1]
    chart = Chart(figsize=(9, 0.42 * len(rows) + 1), layout="constrained")
    axes = chart.add_subplot(xscale="log", xlabel="capsand's time over the peer's (left is faster)")
    for place, row in enumerate(rows):
        ratio = row.ratio()
        axes.barh(place, ratio - 1, 0.6, 1, color="#2a7ab0" if ratio <= 1 else "#d9822b")
        if row.target:
            axes.plot(row.target, place, "k|", markersize=16, label=None if place else "target")
        axes.text(1.01, place, f"{ratio:.2f}×", va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(rows)), [f"{row.name}\n({row.peer})" for row in rows], size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.legend(loc="upper left")
    chart.savefig(path, metadata={"Date": None, "Creator": None})
