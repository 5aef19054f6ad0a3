"""One cell: draw its data, train, and score on fresh samples."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from unbraid._errors import DivergenceError
from unbraid._version import __version__
from unbraid.datasets import Mixing, Process, scenario
from unbraid.experiments import settling
from unbraid.experiments.cells import Cell, Result
from unbraid.experiments.cpc import cpc_agents, cpc_probes
from unbraid.experiments.frames.frame_cells import FrameCell
from unbraid.experiments.frames.frame_running import run_on_frames
from unbraid.experiments.offsets import ClosedForms, grid
from unbraid.experiments.recipes import Trained, train
from unbraid.experiments.setups import CURVE_POINTS
from unbraid.metrics import mcc, r2

SCORED_SAMPLES = 10_000
MAP_SIZE = 40


def run_cell(cell: Cell) -> Result:
    start = time.perf_counter()
    try:
        runners: dict[type, Callable[[Any], Result]] = {
            Cell: _run_on_planted,
            FrameCell: run_on_frames,
            cpc_probes.CpcCell: cpc_probes.run,
            cpc_agents.AgentCell: cpc_agents.run,
        }
        result = runners[type(cell)](cell)
    except DivergenceError as error:
        result = {"diverged": str(error).partition(".")[0]}
    return result | {
        "seconds": round(time.perf_counter() - start, 1),
        "threads": torch.get_num_threads(),
        "peak_mb": _peak_megabytes(),
        "version": __version__,
    }


def _run_on_planted(cell: Cell) -> Result:
    # Separate streams, so that cells with one seed share their mixing and their scored samples.
    mixing_rng, training_rng, scoring_rng = np.random.default_rng(cell.seed).spawn(3)
    process = scenario(cell.scenario, cell.n_factors, beta=cell.beta, sigma=cell.sigma)
    mixing = Mixing(cell.n_factors, random_state=mixing_rng)
    trained = train(cell, process, mixing, training_rng)
    if cell.maps_offsets and cell.recipe != "paper":
        trained = settling.settled(cell, trained, process, mixing, training_rng)
    return _score(cell, trained, process, mixing, scoring_rng)


def _score(
    cell: Cell, trained: Trained, process: Process, mixing: Mixing, rng: np.random.Generator
) -> Result:
    s, s_tilde = process.pairs(SCORED_SAMPLES, rng)
    factors = trained.factors(mixing(s))
    if not np.isfinite(factors).all():
        raise DivergenceError("Training diverged in its last step.")
    result: Result = {
        "mcc": round(100 * mcc(s, factors), 3),
        "r2": round(100 * r2(s, factors), 3),
        "steps": trained.steps,
    }
    if trained.curve:
        result["curve"] = list(trained.curve)[-CURVE_POINTS:]
    if cell.maps_offsets:
        exact, pixels = ClosedForms(cell), grid(cell, MAP_SIZE).reshape(-1, 2)
        for name, points in (("alpha", s), ("alpha_tilde", s_tilde)):
            if (network := getattr(trained.criterion, name)) is not None:
                learned, shown = (
                    network(trained.embed(mixing(where))).detach().double().numpy()
                    for where in (points, pixels)
                )
                varies = np.ptp(learned) > 0
                correlation = (
                    np.corrcoef(learned, getattr(exact, name)(points))[0, 1] if varies else 0
                )
                result[f"{name}_correlation"] = round(float(correlation), 4)
                result[f"{name}_map"] = (shown - learned.mean()).round(2).tolist()
    return result


def _peak_megabytes() -> int | None:
    """Of the whole process, which may have run other cells before."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
