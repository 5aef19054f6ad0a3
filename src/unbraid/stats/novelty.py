"""Which axes of an embedding are factors in their own right.

An axis that is slow may still be no factor: the square of a factor is slow too, and so is the
product of two. So each is compared with what the axes before it can predict.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from unbraid.stats.moments import Halves
from unbraid.stats.probes import ROWS_A_FEATURE, Probe

# The halves of a pair depend on each other if their ranks correlate by more than this, and by so
# many standard errors:
FAINTEST, STANDARD_ERRORS = 0.1, 4.0
NEW = 0.5  # the least share of a column's slow variance that the earlier columns must leave
FITTED_ROWS = 8000
FEW_DIMENSIONS, NEIGHBOURS = 6, 10
_RIDGE = 1e-4


class Novelty(NamedTuple):
    alive: np.ndarray  # whether the column's halves depend on each other
    share: np.ndarray  # of its slow variance that the earlier factors do not predict

    @property
    def is_factor(self) -> np.ndarray:
        return self.alive & (self.share > NEW)


def is_alive(first: np.ndarray, second: np.ndarray, n_independent: float = math.inf) -> np.ndarray:
    """For each axis, whether the halves of a pair depend on each other. ``n_independent`` is the
    effective number of pairs, if that is less than their count."""
    ranks = [rankdata(half, axis=0) - (len(half) + 1) / 2 for half in (first, second)]
    sizes = np.sqrt(np.square(ranks[0]).sum(0) * np.square(ranks[1]).sum(0))
    correlations = (ranks[0] * ranks[1]).sum(0) / sizes.clip(min=1e-12)
    chance = STANDARD_ERRORS / np.sqrt(len(first))
    return correlations > max(chance, np.tanh(STANDARD_ERRORS / np.sqrt(n_independent)), FAINTEST)


def novelty(
    seen: np.ndarray,
    held_out: Halves,
    n_predictors: int | None = None,
    new: float = NEW,
    n_independent: float = math.inf,
) -> Novelty:
    """Predictions are fitted on ``seen``, from those of the first ``n_predictors`` columns that
    are alive and have a share above ``new``."""
    seen, pairs = _standardised(seen, held_out)
    alive, share = is_alive(*held_out, n_independent), np.ones(seen.shape[1])
    slow = left = _slow_variance(pairs).clip(min=1e-12)
    known: list[int] = []
    for column in range(len(share)):
        share[column] = left[column] / slow[column]
        predicts = column < min(len(share) - 1, n_predictors or len(share))
        if predicts and alive[column] and share[column] > new:
            known.append(column)
            left = _slow_variance(_unpredicted(seen, pairs, known))
    return Novelty(alive, share.clip(0, 1))


def _standardised(seen: np.ndarray, held_out: Halves) -> tuple[np.ndarray, np.ndarray]:
    seen = seen[:: -(-len(seen) // FITTED_ROWS)]
    mean, deviation = seen.mean(0), seen.std(0).clip(min=1e-12)
    return (seen - mean) / deviation, (np.stack(held_out) - mean) / deviation


def _slow_variance(pairs: np.ndarray) -> np.ndarray:
    first, second = pairs - pairs.mean(1, keepdims=True)
    return (first * second).mean(0)


def _unpredicted(seen: np.ndarray, pairs: np.ndarray, known: list[int]) -> np.ndarray:
    """What the ``known`` columns leave of each: by a `Probe`, and
    in few dimensions, where finer detail can be learned, by the nearest neighbours' errors too."""
    probe = Probe(seen[:, known], seen, _RIDGE)
    left = pairs - np.stack([probe(half[:, known]) for half in pairs])
    if len(known) <= FEW_DIMENSIONS and len(seen) >= ROWS_A_FEATURE * NEIGHBOURS:
        nearest = KDTree(seen[:, known]).query(pairs[..., known], NEIGHBOURS)[1]
        finer = left - (seen - probe(seen[:, known]))[nearest].mean(2)
        left = np.where(_slow_variance(finer) < _slow_variance(left), finer, left)
    return left
