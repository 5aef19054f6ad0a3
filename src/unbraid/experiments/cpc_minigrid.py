"""A2C on a MiniGrid task, with and without CPC as an auxiliary loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from unbraid._errors import InputError
from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Finished, Report, Result
from unbraid.experiments.cpc_probes import CpcCell
from unbraid.plots._style import GREY, INK, plain

TASK = "MiniGrid-Empty-Random-6x6-v0"
STEPS, POINTS = 40_000, 20  # of the environment; and of a curve
VARIANTS = {"a2c": ("A2C", GREY), "a2c+cpc": ("A2C with CPC", INK)}


@dataclass(frozen=True)
class AgentCell(CpcCell):
    """Its run trains an agent, and probes nothing."""

    @property
    def usual_seeds(self) -> int:
        return 3


def plan() -> list[Cell]:
    return [AgentCell("minigrid", 0, "infonce", variant=variant) for variant in VARIANTS]


def run(cell: AgentCell) -> Result:
    try:
        from unbraid.experiments.grid_agent import episodes
    except ImportError as error:
        raise InputError(
            f"cpc-minigrid needs extras ({error}): pip install 'unbraid[rl]'"
        ) from None
    steps = cell.steps or STEPS
    preset = "paper" if cell.recipe == "paper" else "auto"
    ends, returns = episodes(TASK, cell.variant != "a2c", preset, steps, cell.seed)
    bins = np.minimum(np.array(ends, int) * POINTS // steps, POINTS - 1)
    means = np.bincount(bins, returns, POINTS) / np.bincount(bins, minlength=POINTS).clip(min=1)
    return {"curve": means.round(3).tolist(), "steps": steps}


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    figure, rows, file = Figure((6, 3.2), dpi=110, layout="constrained"), [], BytesIO()
    ax = plain(figure.subplots())
    for cell, (name, colour) in zip(plan(), VARIANTS.values(), strict=True):
        if not (runs := finished.of(cell)):
            rows.append([name, markdown.MISSING, ""])
            continue
        curves = np.array([result["curve"] for result in runs])
        steps = (np.arange(POINTS) + 0.5) * runs[0]["steps"] / POINTS
        ax.plot(steps, curves.T, color=colour, linewidth=0.7, alpha=0.5)
        ax.plot(steps, curves.mean(0), color=colour, linewidth=2.2, label=name)
        ax.legend(frameon=False)
        parts = curves.mean(1), curves[:, -POINTS // 10 :].mean(1)
        rows.append([name, *(", ".join(f"{value:.2f}" for value in part) for part in parts)])
    ax.set(xlabel="environment steps", ylabel="mean return of an episode", ylim=(0, 1))
    figure.savefig(file, format="png", metadata={"Software": None})
    header = ["Agent", "Over the whole run", "In its last tenth"]
    return Report(
        markdown.table(f"{TASK}: mean return, for each seed", header, rows), file.getvalue()
    )
