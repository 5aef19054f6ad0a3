"""Tables 1 and S1: the four losses with learned offsets, and beside them the default estimator."""

from collections.abc import Sequence

from unbraid.experiments import markdown
from unbraid.experiments.cells import DEFAULT, LOSSES, Cell, Finished, Report
from unbraid.experiments.paper.published import ROWS, TABLE_1, TABLE_S1

Published = Sequence[Sequence[float]]


def column(loss: str, offsets: str = "learned") -> list[Cell]:
    return [Cell(scenario, beta, loss, offsets=offsets) for scenario, beta in ROWS]


def plan() -> list[Cell]:
    return [cell for loss in (DEFAULT, *LOSSES) for cell in column(loss)]


def loss_columns(offsets: str, metric: str, published: Published) -> markdown.Columns:
    return {
        name: (column(loss, offsets), metric, [row[place] for row in published])
        for place, (loss, name) in enumerate(LOSSES.items())
    }


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    def table(title: str, metric: str, published: Published) -> str:
        columns = loss_columns("learned", metric, published)
        if any(cell.loss == DEFAULT for cell in cells):
            best = [max(row) for row in published]
            columns["Default, not told beta (best loss)"] = column(DEFAULT), metric, best
        return markdown.beside_the_paper(title, finished, columns)

    parts = table("Table 1, MCC", "mcc", TABLE_1), table("Table S1, R²", "r2", TABLE_S1)
    return Report("\n".join(parts))
