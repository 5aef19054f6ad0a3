"""Figures 2 and S1: the learned offsets of two factors, beside Eqs. 7 and 8."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from unbraid.datasets import scenario
from unbraid.experiments import markdown
from unbraid.experiments.cells import LOSSES, Cell, Finished, Report
from unbraid.experiments.offsets import ClosedForms, grid
from unbraid.experiments.running import MAP_SIZE
from unbraid.report.figures import png

OFFSETS = {"alpha": "alpha (Eq. 8)", "alpha_tilde": "alpha-tilde (Eq. 7)"}


def plan(scenarios: Sequence[str] = ("simple-box",)) -> list[Cell]:
    return [Cell(s, 1, loss, n_factors=2, maps_offsets=True) for s in scenarios for loss in LOSSES]


def plan_s1() -> list[Cell]:
    return plan(("complex-box", "hollow-ball", "cube-grid"))


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    settings = plan(list(dict.fromkeys(cell.scenario for cell in cells)))[:: len(LOSSES)]
    lines = [(cell, offset) for cell in settings for offset in OFFSETS]
    rows = [
        [markdown.label(cell.scenario), OFFSETS[offset]]
        + [
            "cancels"
            if (loss, offset) == ("infonce", "alpha")
            else markdown.score(finished, replace(cell, loss=loss), f"{offset}_correlation", 3)
            for loss in LOSSES
        ]
        for cell, offset in lines
    ]
    title = "Correlation of each learned offset with its closed form (published: δ-SCL fails)"
    text = markdown.table(title, ["Scenario", "Offset", *LOSSES.values()], rows)
    return Report(text, png(_draw(lines, finished)))


def _draw(lines: Sequence[tuple[Cell, str]], finished: Finished) -> Figure:
    figure = Figure(figsize=(11, 0.4 + 2 * len(lines)), layout="constrained")
    panels = figure.subplots(len(lines), len(LOSSES) + 1)
    for ax, title in zip(panels[0], [*LOSSES.values(), "Closed form"], strict=True):
        ax.set_title(title)
    for axes, (cell, offset) in zip(panels, lines, strict=True):
        points = grid(cell, MAP_SIZE).reshape(-1, 2)
        inside = scenario(cell.scenario, 2).space.contains(points)
        exact = getattr(ClosedForms(cell), offset)(points)
        runs = [finished.of(replace(cell, loss=loss)) for loss in LOSSES]
        maps = [seeds[0].get(f"{offset}_map") if seeds else None for seeds in runs]
        # Only the sum of the two offsets has a level of its own, so each is shown about its mean.
        low, high = np.quantile(exact[inside] - exact[inside].mean(), [0.005, 1])
        for ax, values in zip(axes, [*maps, exact], strict=True):
            ax.set(xticks=[], yticks=[], aspect=1, frame_on=False)
            if values is not None:
                shown = np.ma.array(values, mask=~inside).reshape(MAP_SIZE, MAP_SIZE).T
                image = ax.imshow(shown - shown.mean(), origin="lower", vmin=low, vmax=high)
        figure.colorbar(image, ax=axes[-1])
        axes[0].set_ylabel(f"{markdown.label(cell.scenario)}\n{OFFSETS[offset]}")
    return figure
