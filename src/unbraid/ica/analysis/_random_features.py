"""Ridge regression on random ReLU features: a nonlinear probe that needs no training."""

import numpy as np

FEATURES_A_COLUMN, MOST_FEATURES, ROWS_A_FEATURE = 60, 400, 10


class RandomFeatures:
    """A constant, the inputs themselves, and ReLUs of random mixes of them.

    The inputs should have about zero mean and unit variance. The fewer the rows that a regression
    will be fitted on, the fewer the ReLUs.
    """

    def __init__(self, n_inputs: int, n_rows: float, most: int = MOST_FEATURES) -> None:
        rng = np.random.default_rng(0)
        count = int(min(FEATURES_A_COLUMN * n_inputs, most, n_rows // ROWS_A_FEATURE))
        self.weights = rng.normal(size=(n_inputs, count)) / np.sqrt(n_inputs)
        self.biases = rng.normal(size=count)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        bent = (inputs @ self.weights + self.biases).clip(0)
        return np.hstack([np.ones((len(inputs), 1)), inputs, bent])

    def penalties(self, linear: float, bent: float) -> np.ndarray:
        """For `ridge`: one for the constant and the inputs, and another for the ReLUs."""
        return np.repeat([linear, bent], [1 + len(self.weights), len(self.biases)])


def ridge(design: np.ndarray, targets: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """The coefficients. The penalty is for each row, and can differ from column to column."""
    gram = design.T @ design + penalty * len(design) * np.eye(design.shape[1])
    return np.linalg.solve(gram, design.T @ targets)
