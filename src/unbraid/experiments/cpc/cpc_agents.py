"""A2C on tasks that take memory, with and without CPC as an auxiliary loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import t as student

from unbraid._errors import InputError
from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Finished, Report, Result
from unbraid.experiments.cpc.cpc_probes import CpcCell
from unbraid.plots._style import GREY, INK, plain

# Each one's title, and its steps of the environment.
TASKS = {"corridor": ("The corridor", 2_000_000), "minigrid": ("MiniGrid-MemoryS7-v0", 150_000)}
POINTS = 20  # of a curve
VARIANTS = {"a2c": ("A2C", GREY), "a2c+cpc": ("A2C with CPC", INK)}


@dataclass(frozen=True)
class AgentCell(CpcCell):
    """Its run trains an agent, and probes nothing."""

    @property
    def usual_seeds(self) -> int:
        return 5


def plan(task: str) -> list[Cell]:
    return [AgentCell(task, 0, "infonce", variant=variant) for variant in VARIANTS]


def run(cell: AgentCell) -> Result:
    try:
        from unbraid.experiments.cpc.agents import episodes
    except ImportError as error:
        raise InputError(
            f"This experiment needs extras ({error}): pip install 'unbraid[rl]'"
        ) from None
    steps = cell.steps or TASKS[cell.scenario][1]
    preset = "paper" if cell.recipe == "paper" else "auto"
    ends, returns = episodes(cell.scenario, cell.variant != "a2c", preset, steps, cell.seed)
    bins = np.minimum(np.array(ends, int) * POINTS // steps, POINTS - 1)
    means = np.bincount(bins, returns, POINTS) / np.bincount(bins, minlength=POINTS).clip(min=1)
    return {"curve": means.round(3).tolist(), "steps": steps}


def report(task: str, cells: Sequence[Cell], finished: Finished) -> Report:
    figure, rows, file = Figure((6, 3.2), dpi=110, layout="constrained"), [], BytesIO()
    ax = plain(figure.subplots())
    for cell, (name, colour) in zip(plan(task), VARIANTS.values(), strict=True):
        if not (runs := finished.of(cell)):
            rows.append([name, markdown.MISSING, ""])
            continue
        curves = np.array([result["curve"] for result in runs])
        steps = (np.arange(POINTS) + 0.5) * runs[0]["steps"] / POINTS
        mean, reach = _with_interval(curves)
        ax.fill_between(steps, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0)
        ax.plot(steps, mean, color=colour, linewidth=2.2, label=name)
        ax.legend(frameon=False, loc="upper left")
        parts = curves.mean(1), curves[:, -POINTS // 10 :].mean(1)
        rows.append([name, *("{:.2f} ± {:.2f}".format(*_with_interval(part)) for part in parts)])
    ax.set(xlabel="environment steps", ylabel="mean return of an episode", ylim=(0, 1))
    figure.savefig(file, format="png", metadata={"Software": None})
    header = ["Agent", "Over the whole run", "In its last tenth"]
    title = f"{TASKS[task][0]}: mean return, with its 95% interval over the seeds"
    return Report(markdown.table(title, header, rows), file.getvalue())


def _with_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis, and half the width of Student's interval; NaN for one seed."""
    count = len(values)
    error = values.std(0) / max(1, count - 1) ** 0.5
    return values.mean(0), student.ppf(0.975, count - 1) * error
