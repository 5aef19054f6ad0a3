"""A nonlinear regression that needs no training."""

import numpy as np

from unbraid.stats.moments import least_squares

FEATURES_A_COLUMN, MOST_FEATURES, ROWS_A_FEATURE = 60, 400, 10


class Probe:
    """Ridge regression on a constant, the inputs, and ReLUs of random mixes of them.

    The inputs should have about zero mean and unit variance. ``n_independent`` is the effective
    number of rows, if that is less than their count; the fewer there are, the fewer the ReLUs.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        penalty: float = 1e-3,
        n_independent: float = np.inf,
    ) -> None:
        rng, (n_rows, width) = np.random.default_rng(0), inputs.shape
        affordable = min(n_rows, n_independent) // ROWS_A_FEATURE
        count = int(min(FEATURES_A_COLUMN * width, MOST_FEATURES, affordable))
        self._weights = rng.normal(size=(width, count)) / np.sqrt(width)
        self._biases = rng.normal(size=count)
        self._coefficients = least_squares(self._design(inputs), targets, penalty)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._design(inputs) @ self._coefficients

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        bent = (inputs @ self._weights + self._biases).clip(0)
        return np.hstack([np.ones((len(inputs), 1)), inputs, bent])
