"""Known factors for the tests to find again."""

import numpy as np

from unbraid import ContrastiveICA
from unbraid.datasets import Mixing
from unbraid.datasets._walks import random_walk


def planted(n_rows, n_factors, beta=1.0, sigma=0.05, n_channels=None, seed=0):
    rng = np.random.default_rng(seed)
    true = 2 * random_walk(n_rows, n_factors, beta, sigma, rng) - 1
    return true, Mixing(n_factors, n_channels, draws=1000, random_state=rng)(true)


def quick(n_components=2, **options):
    """For tests of behaviour, where the quality of the factors does not matter."""
    return ContrastiveICA(n_components, **{"max_steps": 25, "random_state": 0} | options)


def small(n_channels=4, seed=0):
    return planted(400, n_channels, seed=seed)[1]
