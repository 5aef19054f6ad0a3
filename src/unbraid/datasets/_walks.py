"""Factors that wander through a box."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import gennorm


def random_walk(
    n_rows: int, n_factors: int, beta: ArrayLike, sigma: ArrayLike, rng: np.random.Generator
) -> np.ndarray:
    """Independent walks in [0, 1], reflected at the walls; shape (n_rows, n_factors).

    A step has density proportional to ``exp(-|step / sigma| ** beta)``. Each of beta and sigma is
    one number, or one per factor.
    """
    steps = gennorm.rvs(beta, scale=sigma, size=(n_rows, n_factors), random_state=rng)
    free = rng.uniform(size=n_factors) + steps.cumsum(axis=0)
    return 1 - np.abs(free % 2 - 1)
