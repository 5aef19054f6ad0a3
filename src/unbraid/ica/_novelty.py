"""Which columns of an embedding are factors in their own right.

A column that is slow may still be no factor: the square of a factor is slow too, and so is the
product of two. So each column is set against what the ones before it can predict.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from unbraid.ica._axes import Halves

# The halves of a pair depend on each other if their ranks correlate by more than this, and by so
# many standard errors:
FAINTEST, STANDARD_ERRORS = 0.1, 4.0
NEW = 0.5  # the least share of a column's slow variance that the earlier columns must leave
FITTED_ROWS = 8000
FEATURES_A_COLUMN, MOST_FEATURES, ROWS_A_FEATURE = 60, 400, 10
_RIDGE = 1e-4


class Novelty(NamedTuple):
    alive: np.ndarray  # whether the column's halves depend on each other
    share: np.ndarray  # of its slow variance that the earlier factors do not predict

    @property
    def is_factor(self) -> np.ndarray:
        return self.alive & (self.share > NEW)


def is_alive(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    ranks = [rankdata(half, axis=0) - (len(half) + 1) / 2 for half in (first, second)]
    sizes = np.sqrt(np.square(ranks[0]).sum(0) * np.square(ranks[1]).sum(0))
    correlations = (ranks[0] * ranks[1]).sum(0) / sizes.clip(min=1e-12)
    return correlations > np.clip(STANDARD_ERRORS / np.sqrt(len(first)), FAINTEST, 0.9)


def novelty(seen: np.ndarray, held_out: Halves, n_predictors: int | None = None) -> Novelty:
    """Predictions, from up to the first ``n_predictors`` columns, are fitted on ``seen``."""
    seen = seen[:: -(-len(seen) // FITTED_ROWS)]
    mean, deviation = seen.mean(0), seen.std(0).clip(min=1e-12)
    seen, pairs = (seen - mean) / deviation, (np.stack(held_out) - mean) / deviation
    alive, share = is_alive(*held_out), np.ones(seen.shape[1])
    slow = left = _slow_variance(pairs).clip(min=1e-12)
    known: list[int] = []
    for column in range(len(share)):
        share[column] = left[column] / slow[column]
        predicts = column < min(len(share) - 1, n_predictors or len(share))
        if predicts and alive[column] and share[column] > NEW:
            known.append(column)
            left = _slow_variance(pairs - _predicted(seen, pairs, known))
    return Novelty(alive, share.clip(0, 1))


def _slow_variance(pairs: np.ndarray) -> np.ndarray:
    first, second = pairs - pairs.mean(1, keepdims=True)
    return (first * second).mean(0)


def _predicted(seen: np.ndarray, pairs: np.ndarray, known: list[int]) -> np.ndarray:
    """Every column from the ``known`` ones, by ridge regression on random ReLU features."""
    rng = np.random.default_rng(0)
    count = min(FEATURES_A_COLUMN * len(known), MOST_FEATURES, len(seen) // ROWS_A_FEATURE)
    weights = rng.normal(size=(len(known), count)) / np.sqrt(len(known))
    biases = rng.normal(size=count)

    def features(points: np.ndarray) -> np.ndarray:
        inputs = points[:, known]
        return np.hstack([np.ones((len(inputs), 1)), inputs, (inputs @ weights + biases).clip(0)])

    design = features(seen)
    gram = design.T @ design + _RIDGE * len(seen) * np.eye(design.shape[1])
    coefficients = np.linalg.solve(gram, design.T @ seen)
    return np.stack([features(half) @ coefficients for half in pairs])
