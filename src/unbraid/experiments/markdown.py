"""Results as Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from unbraid.experiments.cells import Cell, Finished
from unbraid.experiments.paper.published import ROWS

# Under each heading: a cell for each of the paper's rows, a metric, and the published scores.
Columns = dict[str, tuple[Sequence[Cell], str, Sequence[float]]]

MISSING = "not run"
_RECIPES = {"paper": "Paper recipe", "alone": "Each loss alone", "fast": "Fast recipe"}
METRICS = {"mcc": "MCC", "r2": "R²"}


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"**{title}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def score(finished: Finished, cell: Cell, metric: str, digits: int = 2) -> str:
    """The mean over the seeds; a run that diverged has no score, and is counted beside it."""
    values, n_runs = finished.scores(cell, metric), len(finished.of(cell))
    if not values:
        return "diverged" if n_runs else MISSING
    failed = f", {n_runs - len(values)} diverged" if n_runs > len(values) else ""
    return f"{fmean(values):.{digits}f}{failed}"


def label(scenario: str) -> str:
    return scenario.replace("-", " ").capitalize()


def beside_the_paper(title: str, finished: Finished, columns: Columns) -> str:
    """The paper's rows and their mean."""
    rows = [[label(scenario), f"{beta:g}"] for scenario, beta in ROWS] + [["**Mean**", ""]]
    for cells, metric, published in columns.values():
        scores = [finished.scores(cell, metric) for cell in cells]
        mean = f"**{fmean(map(fmean, scores)):.2f}**" if all(scores) else "incomplete"
        ours = [*(score(finished, cell, metric) for cell in cells), mean]
        for row, own, theirs in zip(rows, ours, [*published, fmean(published)], strict=True):
            row.append(f"{own} ({theirs:.2f})")
    return table(f"{title}: ours (published)", ["Scenario", "beta", *columns], rows)


def conditions(finished: Finished) -> str:
    """How the cells were run, which must stand beside their scores."""
    cells, results = list(finished.results), list(finished.results.values())
    if not cells:
        return "No cell has been run.\n"
    seeds = sorted({cell.seed for cell in cells})
    limits = sorted({cell.steps for cell in cells if cell.steps})
    recipes = {cell.recipe for cell in cells}
    text = next(words for recipe, words in _RECIPES.items() if recipe in recipes)
    text += f", cut to {' or '.join(map(str, limits))} steps" if limits else ""
    counts = Counter(cell.seed for cell in cells)
    text += f". Runs: {len(cells)}; seeds: {', '.join(map(str, seeds))}"
    is_uneven = counts[seeds[-1]] < counts[seeds[0]]
    text += f", the last in {counts[seeds[-1]]} cells only." if is_uneven else "."
    text += f" The slowest took {max(result['seconds'] for result in results):.0f} s"
    text += f" (threads: {max(result['threads'] for result in results)})"
    peaks = [result["peak_mb"] for result in results if result["peak_mb"]]
    text += f", and no process passed {max(peaks)} MB." if peaks else "."
    if any(cell.recipe == "fast" and cell.loss in ("nce", "scl", "nwj") for cell in cells):
        text += " Every loss starts from InfoNCE's solution."
    if type(cells[0]) is not Cell:  # its data is not drawn
        return text + "\n"
    return text + " Our sigmas, so only indicative.\n"
