"""Tables 2 and S2: one learned constant for the offsets, and section 4.2's drop without it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from unbraid.experiments import markdown
from unbraid.experiments.cells import LOSSES, Cell, Finished, Report
from unbraid.experiments.paper.published import TABLE_2, TABLE_S2
from unbraid.experiments.paper.table1 import column, loss_columns

WITH_A_CONSTANT = ("nce", "scl", "nwj")  # in InfoNCE it cancels


def plan() -> list[Cell]:
    constant = [cell for loss in LOSSES for cell in column(loss, "constant")]
    return constant + [cell for loss in WITH_A_CONSTANT for cell in _fixed_at_zero(loss)]


def _fixed_at_zero(loss: str) -> list[Cell]:
    return [cell for cell in column(loss, "none") if cell.beta == 1]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    parts = [
        markdown.beside_the_paper(
            "Table 2, MCC", finished, loss_columns("constant", "mcc", TABLE_2)
        ),
        markdown.beside_the_paper(
            "Table S2, R²", finished, loss_columns("constant", "r2", TABLE_S2)
        ),
    ]
    return Report("\n".join([*parts, _drop(finished)]))


def _drop(finished: Finished) -> str:
    rows = [[markdown.label(cell.scenario)] for cell in _fixed_at_zero("nce")] + [["**Mean drop**"]]
    for loss in WITH_A_CONSTANT:
        drops = []
        for row, cell in zip(rows, _fixed_at_zero(loss), strict=False):
            row.append(markdown.score(finished, cell, "mcc"))
            fixed = finished.scores(cell, "mcc")
            learned = finished.scores(replace(cell, offsets="constant"), "mcc")
            if fixed and learned:
                drops.append(fmean(learned) - fmean(fixed))
        rows[-1].append(f"**{fmean(drops):.2f}**" if len(drops) == len(rows) - 1 else "incomplete")
    title = "MCC at beta 1 with c fixed at zero (published: a drop of over 20 on average)"
    return markdown.table(title, ["Scenario", *(LOSSES[loss] for loss in WITH_A_CONSTANT)], rows)
