"""Table 4: 3DIdent, or its stand-in. The distance is the squared one, whatever the pairs' noise."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Finished, Report
from unbraid.experiments.frames.frame_cells import GRID_ROWS, IDENT, OFFICIAL, FrameCell
from unbraid.experiments.paper.published import TABLE_4

OUTPUTS = ("unbounded", "box")
COLUMNS = [(metric, output) for metric in ("r2", "mcc") for output in OUTPUTS]
# The fast recipe turns the axes by ICA, which hides what a box does for the loss.
ALONE = "δ-InfoNCE alone"


def cell_of(noise: str, name: str, output: str) -> FrameCell:
    loss, offsets = GRID_ROWS.get(name, ("infonce", "learned"))
    cell = FrameCell(IDENT, 2, loss, offsets=offsets, output=output, noise=noise)
    return replace(cell, recipe="alone", batch_size=128) if name == ALONE else cell


def plan() -> list[Cell]:
    return [cell_of(*place) for place in product(TABLE_4, [*GRID_ROWS, ALONE], OUTPUTS)]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    """The stand-in's scores never stand beside the published ones."""
    is_official = cells[0].source.name.startswith(OFFICIAL)
    rows = []
    for noise, table in TABLE_4.items():
        for name, published in zip([*GRID_ROWS, ALONE], [*table, [None] * 4], strict=True):
            if not any(finished.of(cell_of(noise, name, output)) for output in OUTPUTS):
                continue
            rows.append([noise.capitalize(), name])
            for (metric, output), theirs in zip(COLUMNS, published, strict=True):
                ours = markdown.score(finished, cell_of(noise, name, output), metric)
                rows[-1].append(f"{ours} ({theirs:.2f})" if is_official and theirs else ours)
    header = ["Pairs", "Loss", *(f"{markdown.METRICS[m]}, {output}" for m, output in COLUMNS)]
    title = "Table 4, 3DIdent: ours (published)"
    if not is_official:
        title = "Table 4's grid on a rendered stand-in. These are not scores on 3DIdent"
    return Report(markdown.table(title, header, rows))
