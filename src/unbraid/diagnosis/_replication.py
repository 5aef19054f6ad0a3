"""Does a factor come back? The model is fitted again on other stretches of time."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from unbraid._errors import DivergenceError, InputError, UnbraidWarning
from unbraid.data import Pairs, Recordings
from unbraid.data.recordings import cut_at, n_rows, starts, stretches, with_arrays
from unbraid.diagnosis._evidence import Evidence, Measure
from unbraid.ica import ContrastiveICA, fitting
from unbraid.ica.settings import check_settings
from unbraid.ica.solvers.problem import Context
from unbraid.training import Callbacks, choose_device

BLOCKS = 6  # of time, which go to the two refits in turn
# Of the fit's steps, for each refit. On the tuning recordings, half of them foretell no better.
STEP_SHARE = 0.3
FEWEST_STEPS = {"exact": 400, "multiscale": 150, "linear": 1}  # unless the fit itself had fewer
FEWEST_ROWS = 100  # for each refit
SHARED = 0.3  # two factors are mixed in a refit if one of its columns correlates so with both


class Replication(NamedTuple):
    """All are rank correlations, with an entry for each factor. NaN if no refit could be made."""

    alone: Measure  # with the matching column: the mean and range over each two of the three fits
    with_the_model: np.ndarray  # the same, of the model with each refit
    together: np.ndarray  # with the best mix of a refit's columns
    are_mixed: np.ndarray  # for each two factors


def replicate(model: ContrastiveICA, evidence: Evidence) -> Replication:
    """Two refits, each on alternate blocks of time and under a seed of its own, are matched with
    the model and with each other. Of explicit pairs, each gets every other block."""
    ours, count = _standard_ranks(evidence.values), model.n_components_
    try:
        refits = [_standard_ranks(_refitted(model, evidence, half)) for half in (0, 1)]
    except (InputError, DivergenceError):  # half of the data is too little to fit
        unknown = np.full(count, np.nan)
        return Replication(Measure(*[unknown] * 3), unknown, unknown, np.zeros((count,) * 2, bool))
    correlations = [np.abs(ours.T @ theirs) / len(ours) for theirs in refits]
    matches = [linear_sum_assignment(one, maximize=True)[1] for one in correlations]
    first, second = (theirs[:, columns] for theirs, columns in zip(refits, matches, strict=True))
    each = np.abs([(ours * first).mean(0), (ours * second).mean(0), (first * second).mean(0)])
    rebuilt = [theirs @ np.linalg.lstsq(theirs, ours, rcond=None)[0] for theirs in refits]
    return Replication(
        Measure(each.mean(0), each.min(0), each.max(0)),
        each[:2].mean(0),
        np.mean([one.std(0) for one in rebuilt], 0),
        np.any([(one > SHARED) @ (one > SHARED).T for one in correlations], 0),
    )


def _refitted(model: ContrastiveICA, evidence: Evidence, half: int) -> np.ndarray:
    """Its factors, for the rows of ``evidence.values``."""
    fitted, is_ordered = model._model, evidence.pairs.ordered
    sides = [
        _in_time(data, half) if is_ordered else _of_pairs(data, half) for data in evidence.channels
    ]
    if n_rows(sides[0]) < FEWEST_ROWS:
        raise InputError("There are too few rows.")
    params = model.get_params(deep=False) | {"n_components": model.n_components_}
    settings = check_settings(
        params, fitted.period, paired=not is_ordered, frames=bool(model.frame_shape_)
    )
    steps = max(
        round(STEP_SHARE * model.n_steps_), min(model.n_steps_, FEWEST_STEPS[fitted.solver])
    )
    pairs = None if is_ordered else Pairs.given(len(sides[0].arrays[0]))
    context = Context(choose_device(model.device), np.random.default_rng([1, half]), Callbacks())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnbraidWarning)  # the fit has given those about the data
        embedding = fitting.refit(
            replace(settings, max_steps=steps), sides, pairs, fitted, model._solvers, context
        )
    return embedding.factors_at(evidence.channels[0], evidence.spread.first)


def _in_time(data: Recordings, half: int) -> Recordings:
    edges = np.arange(BLOCKS) * n_rows(data) // BLOCKS
    blocks = np.searchsorted(edges, starts(data := cut_at(data, edges))[:-1], side="right")
    return stretches(
        data, [(at, slice(None)) for at in np.flatnonzero(blocks % 2 == half).tolist()]
    )


def _of_pairs(data: Recordings, half: int) -> Recordings:
    count = len(data.arrays[0])
    rows = np.flatnonzero(np.arange(count) * BLOCKS // count % 2 == half)
    return with_arrays(data, (one[rows] for one in data.arrays))


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """By ranks, or a rare state that two fits have put at opposite ends would outweigh all else."""
    ranks = rankdata(values, axis=0)
    return (ranks - ranks.mean(0)) / ranks.std(0).clip(min=1e-12)
