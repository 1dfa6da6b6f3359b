"""Results as Markdown."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .engines import Reading
from .measures import WRONG_AMOUNTS, Score, pooled
from .suites import Case

WORST = 8


@dataclass(frozen=True)
class Result:
    """Both mappings are by engine."""

    case: Case
    readings: dict[str, Reading]
    scores: dict[str, dict[str, Score]]


def _by_measure(results: list[Result]) -> dict[tuple[str, str], list[Result]]:
    rows = defaultdict(list)
    for result in results:
        for measure in next(iter(result.scores.values())):
            rows[result.case.suite, measure].append(result)
    return rows


def table(results: list[Result], engines: list[str]) -> Iterator[str]:
    yield f"| Set (pages) | Measure | {' | '.join(engines)} |"
    yield "|---|---|" + "--:|" * len(engines)
    for (suite, measure), part in _by_measure(results).items():
        pages = sum(len(result.case.pages) for result in part)
        scores = [pooled(result.scores[engine][measure] for result in part) for engine in engines]
        cells = (f"{score.share:.3f}" if score.total else "-" for score in scores)
        if part[0].case.counted:
            measure += f", of {scores[0].total}"
            cells = (str(score.right) for score in scores)
        yield f"| {suite} ({pages}) | {measure} | {' | '.join(cells)} |"
        if part[0].case.timed:
            cpu = (
                sum(result.readings[engine].cpu_seconds for result in part) for engine in engines
            )
            cells = (f"{1000 * seconds / pages:.0f}" for seconds in cpu)
            yield f"| {suite} ({pages}) | CPU ms a page | {' | '.join(cells)} |"


def tables_by_group(results: list[Result], engines: list[str]) -> Iterator[str]:
    for group in sorted({group for result in results for group in result.case.groups}):
        yield f"\n### {group}\n"
        yield from table([result for result in results if group in result.case.groups], engines)


def worst(results: list[Result]) -> Iterator[str]:
    """capsand's worst documents on each measure, and all those where a peer is better."""
    shown = [result for result in results if not result.case.held_back]
    for (suite, measure), part in _by_measure(shown).items():
        yield f"\n### {suite}: {measure}\n"
        sign, best = (-1, 0) if measure == WRONG_AMOUNTS else (1, 1)
        part.sort(key=lambda result: sign * result.scores["capsand"][measure].share)
        for rank, result in enumerate(part):
            shares = {engine: scores[measure].share for engine, scores in result.scores.items()}
            ours = shares["capsand"]
            better = [f"{name} {x:.3f}" for name, x in shares.items() if sign * x > sign * ours]
            if better or (rank < WORST and ours != best):
                line = f"- {ours:.3f} {result.case.path.name} {' '.join(result.case.groups[1:4])}"
                yield line.rstrip() + (f"; better: {', '.join(better)}" if better else "")
