"""n_components="auto" on noisy rows: count the factors that the channels share.

Nearly every noisy channel has some slow signal of its own, so all that is slow would be far too
much. This is principal-axis factoring of the covariance from one half of a pair to the other.
"""

import numpy as np

from unbraid.data import Pairs
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._novelty import novelty
from unbraid.ica.fit.state import Side

MOST_FACTORS, MOST_DIRECTIONS, MOST_COLUMNS, MOST_PAIRS = 32, 40, 1024, 10_000
HELD_OUT_SHARE = 0.25
FAR_LAGS, FEWEST_FAR = 32, 500  # what lasts so many lags is left out, if so many pairs are that far
# Real recordings have a long tail of weak directions. These are the least shared variance of one,
# as a share of the strongest's; and the least share of it that slower ones must leave. Both were
# chosen on the lifelike worlds and the head-direction cells.
WEAKEST, NEW = 0.1, 0.6


def _shared_directions(side: Side, training: Pairs) -> np.ndarray:
    """The strong ones, slowest first, as columns of weights on the scaled windows."""
    groups = side.steps.column_groups()
    kept = groups % -(-len(groups) // MOST_COLUMNS) == 0
    near = training.sample(MOST_PAIRS, np.random.default_rng(0))
    first, second = side.halves(near, lambda lines: lines[:, kept])
    covariance, lagged = _axes.covariances(first, second)
    # The drifts of different channels correlate by chance, but as much at a long lag as at a short.
    if len((far := training.repeated(near, FAR_LAGS)).first) >= FEWEST_FAR:
        lagged = lagged - _axes.covariances(*side.halves(far, lambda lines: lines[:, kept]))[1]
    # Within the span of the data, so that no direction is that of a constant or repeated channel.
    variances, basis = np.linalg.eigh(covariance)
    basis = basis[:, -max(1, int(np.sum(variances > 1e-9 * variances[-1]))) :]
    shared = basis.T @ _shared_part(covariance, lagged, groups[kept]) @ basis
    variances, directions = np.linalg.eigh(shared)
    count = int(np.clip(np.sum(variances > WEAKEST * variances[-1]), 1, MOST_DIRECTIONS))
    strong = basis @ directions[:, -count:]
    slow = np.zeros((len(groups), count))
    slow[kept, : strong.shape[1]] = strong @ _axes.slow_directions(first @ strong, second @ strong)
    return slow


def count_shared_factors(side: Side, pairs: Pairs) -> int:
    """At least 1. A shared direction counts unless slower ones predict it, linearly or not: tuned
    cells on a ring share many harmonics, but those are all functions of its two factors."""
    training, held_out = pairs.split(HELD_OUT_SHARE)
    if min(len(training), len(held_out)) < 2:
        return 1
    slow, rng = _shared_directions(side, training), np.random.default_rng(0)
    (seen, _), unseen = (
        side.halves(one.sample(MOST_PAIRS, rng), lambda lines: lines @ slow)
        for one in (training, held_out)
    )
    found = novelty(seen, unseen, None, NEW, side.steps.independent(len(held_out)))
    return int(np.clip((found.alive & (found.share > NEW)).sum(), 1, MOST_FACTORS))


def _shared_part(covariance: np.ndarray, lagged: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A channel's lagged covariance with itself is replaced by that with its prediction from all
    other channels, which does not hold its own slow noise."""
    white = _axes.damped_whitening(covariance, 1e-3)
    precision = white @ white.T
    weighted, shared = precision @ lagged, lagged.copy()
    for group in np.unique(groups):
        own = np.ix_(groups == group, groups == group)
        private = np.linalg.solve(precision[own], weighted[own])
        shared[own] -= (private + private.T) / 2
    return shared
