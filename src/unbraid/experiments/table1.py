"""Tables 1 and S1: the four losses with learned offsets, and beside them the default estimator."""

from collections.abc import Sequence

from unbraid.experiments import markdown
from unbraid.experiments.cells import DEFAULT, LOSSES, Cell, Finished, Report
from unbraid.experiments.published import ROWS, TABLE_1, TABLE_S1


def column(loss: str, offsets: str = "learned") -> list[Cell]:
    return [Cell(scenario, beta, loss, offsets=offsets) for scenario, beta in ROWS]


def plan() -> list[Cell]:
    return [cell for loss in (DEFAULT, *LOSSES) for cell in column(loss)]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    parts = []
    for title, metric, published in (
        ("Table 1, MCC", "mcc", TABLE_1),
        ("Table S1, R²", "r2", TABLE_S1),
    ):
        columns = {
            name: (column(loss), metric, [row[place] for row in published])
            for place, (loss, name) in enumerate(LOSSES.items())
        }
        if any(cell.loss == DEFAULT for cell in cells):
            best = [max(row) for row in published]
            columns["Default, not told beta (best loss)"] = column(DEFAULT), metric, best
        parts.append(markdown.beside_the_paper(title, finished, columns))
    return Report("\n".join(parts))
