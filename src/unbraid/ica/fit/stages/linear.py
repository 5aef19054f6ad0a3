"""The linear solutions, which take no training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unbraid.data import Pairs
from unbraid.ica.analysis import _axes
from unbraid.ica.fit.settings import Method
from unbraid.ica.fit.stages.start import set_linear_path, with_new_critic
from unbraid.ica.fit.state import Side, State

# Added to each variance before whitening, as a share of their mean. Weak directions are mostly
# noise or one channel's drift, but can be a contrast that matters. Chosen on the ten recordings.
DAMPING = 0.1
MOST_PAIRS = 20_000


def linear_directions(method: Method, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """As columns, the best first. The halves are principal components, in the features' units."""
    if method == Method.PCA:
        return np.eye(first.shape[1])
    if method == Method.SLOW:
        return _axes.slow_directions(first, second)
    covariance, lagged = _axes.covariances(first, second)
    white = _axes.damped_whitening(covariance, DAMPING)
    return white @ np.linalg.eigh(white.T @ lagged @ white)[1][:, ::-1]


def linear_weights(side: Side, pairs: Pairs, methods: Sequence[Method], count: int) -> list[Tensor]:
    """For each method, the matrix from scaled windows to so many factors."""
    assert side.whitening is not None
    basis, sample = side.whitening.directions, pairs.sample(MOST_PAIRS, np.random.default_rng(0))
    first, second = side.halves(sample, lambda lines: lines @ basis.numpy())
    found = (linear_directions(method, first, second)[:, :count].copy() for method in methods)
    return [basis @ torch.from_numpy(directions).float() for directions in found]


def solve_linear(state: State) -> State:
    """Two modalities take canonical correlation."""
    first, second = state.objective.input_halves()
    if len(state.encoders) == 1:
        units = state.sides[0].steps.whitening.deviations[:, None]
        best = [units * linear_directions(state.method, first * units.T, second * units.T)]
    else:
        best = list(_axes.canonical_directions(first, second))
    for encoder, directions in zip(state.encoders, best, strict=True):
        set_linear_path(encoder, directions)
    state.trainer.total = state.tuning_steps
    return replace(with_new_critic(state, state.settings.n_components), is_linear=True)
