"""Table 3: KITTI Masks, with the default estimator and the two baselines above the paper's grid."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from unbraid.experiments import markdown
from unbraid.experiments.cells import DEFAULT, Cell, Finished, Report
from unbraid.experiments.frames.frame_cells import (
    CONTR,
    GRID_ROWS,
    KITTI,
    OFFICIAL,
    SLOWVAE,
    FrameCell,
)
from unbraid.experiments.paper.published import TABLE_3, TABLE_3_SLOWVAE

GAPS = (1, 5)
COLUMNS = {
    "Laplace, unbounded": (1, "unbounded"),
    "Laplace, box": (1, "box"),
    "Normal, unbounded": (2, "unbounded"),
    "Normal, box": (2, "box"),
}
_DEFAULT = FrameCell(KITTI, 0, DEFAULT)
RIVALS = {
    "Default estimator": _DEFAULT,
    "The same, on videos left out of training": replace(_DEFAULT, unseen=True),
    "The same, without offsets": replace(_DEFAULT, offsets="none"),
    "InfoNCE without offsets, as published": replace(_DEFAULT, loss=CONTR, beta=1, offsets="none"),
    "SlowVAE": replace(_DEFAULT, loss=SLOWVAE, offsets="none"),
}


def grid_row(gap: int, loss: str, offsets: str) -> list[FrameCell]:
    cell = FrameCell(KITTI, 0, loss, offsets=offsets, gap=gap)
    return [replace(cell, beta=beta, output=output) for beta, output in COLUMNS.values()]


def plan() -> list[Cell]:
    cells: list[Cell] = [replace(cell, gap=gap) for cell in RIVALS.values() for gap in GAPS]
    return cells + [c for gap in GAPS for row in GRID_ROWS.values() for c in grid_row(gap, *row)]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    def spread(cell: Cell) -> str:
        values, text = finished.scores(cell, "mcc"), markdown.score(finished, cell, "mcc", 1)
        return f"{text} ± {stdev(values):.1f}" if len(values) > 1 else text

    def seconds(row: Sequence[Cell]) -> str:
        times = [result["seconds"] for cell in row for result in finished.of(cell)]
        return f"{fmean(times):.0f}" if times else ""

    planned = {(cell.loss, getattr(cell, "unseen", False)) for cell in cells}
    published = {SLOWVAE: TABLE_3_SLOWVAE, CONTR: [TABLE_3[gap][0][0] for gap in GAPS]}
    rivals = []
    for name, cell in RIVALS.items():
        row = [replace(cell, gap=gap) for gap in GAPS]
        theirs = [f" ({score:.1f})" for score in published.get(cell.loss, ())] or [""] * len(GAPS)
        if (cell.loss, cell.unseen) in planned:
            scores = (spread(one) + other for one, other in zip(row, theirs, strict=True))
            rivals.append([name, *scores, seconds(row)])
    grid = [
        [str(gap), name]
        + [
            f"{spread(c)} ({score:.1f})"
            for c, score in zip(grid_row(gap, *row), scores, strict=True)
        ]
        for gap in GAPS
        for (name, row), scores in zip(GRID_ROWS.items(), TABLE_3[gap], strict=True)
    ]
    is_official = cells[0].source.name.startswith(OFFICIAL)
    data = "KITTI Masks" if is_official else "KITTI Masks as rebuilt from MOTS"
    header = ["Method", *(f"Gap {gap}" for gap in GAPS), "Seconds a run"]
    parts = [
        markdown.table(f"{data}, Spearman MCC: ours (published)", header, rivals),
        markdown.table("Table 3: ours (published)", ["Gap", "Loss", *COLUMNS], grid),
    ]
    if not is_official:
        parts.append(
            "The published scores are of the official KITTI Masks, which is related but different "
            "data, so they only show the level.\n"
        )
    return Report("\n".join(parts))
