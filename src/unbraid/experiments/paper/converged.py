"""Appendix C's recipe on a cell so small that it converges on a CPU."""

from collections.abc import Sequence

from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Finished, Report
from unbraid.experiments.setups import CURVE_POINTS

CELL = Cell("simple-box", 1, "nce", n_factors=3, recipe="paper", steps=30_000, batch_size=256)


def plan() -> list[Cell]:
    return [CELL]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    steps = cells[0].steps or 0
    header = ["Steps", *(f"{steps * (at + 1) // CURVE_POINTS:,}" for at in range(CURVE_POINTS))]
    rows = [
        [f"MCC, seed {cell.seed}", *(f"{value:.2f}" for value in result.get("curve", ()))]
        for cell, result in finished.results.items()
    ]
    rows = [row + ["diverged"] * (len(header) - len(row)) for row in rows]
    title = "The paper's recipe with δ-NCE on three factors in the simple box, 256 pairs a batch"
    return Report(markdown.table(title, header, rows))
