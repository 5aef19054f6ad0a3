"""How each factor moves: the shape of its steps, and whether it recurs or drifts."""

import numpy as np

from unbraid.ica.analysis._axes import log_likelihoods

# A factor that recurs has about the same mean in each of so many stretches of the data. With 16
# time scales in each, the means hold a tenth of its variance; with 4, a third; with 2, half.
STRETCHES, SELDOM, DRIFTING = 8, 0.33, 0.55
_BETAS = np.geomspace(0.25, 8, 31)


def step_betas(steps: np.ndarray) -> np.ndarray:
    """Per column, the likeliest exponent on a fine grid."""
    return _BETAS[log_likelihoods(steps, _BETAS).argmax(0)]


def drifting_share(values: np.ndarray) -> np.ndarray:
    """Per column, the share of its variance that lies between long stretches of time."""
    parts = np.array_split(values, min(STRETCHES, len(values)))
    return np.var([part.mean(0) for part in parts], axis=0) / values.var(0).clip(min=1e-24)
