"""How each factor moves: its time scale, and the shape of its steps."""

import numpy as np

from unbraid.ica._axes import log_likelihoods

_ANCHORS = 20_000
_BETAS = np.geomspace(0.25, 8, 31)


class Autocorrelation:
    """Of factors that lie end to end in recordings with these ``starts`` and this end."""

    def __init__(self, factors: np.ndarray, starts: np.ndarray) -> None:
        self.factors = factors
        self.rows = np.arange(0, len(factors), -(-len(factors) // _ANCHORS))
        self.room = starts[np.searchsorted(starts, self.rows, side="right")] - self.rows
        self.variance = factors[self.rows].var(0, dtype=np.float64).clip(min=1e-24)

    def at(self, lag: int) -> np.ndarray:
        """NaN if hardly any recording is that long."""
        rows = self.rows[self.room > lag]
        if len(rows) < len(self.rows) / 10:
            return np.full(len(self.variance), np.nan)
        steps = self.factors[rows + lag].astype(np.float64) - self.factors[rows]
        return 1 - np.square(steps).mean(0) / (2 * self.variance)

    def time_scales(self) -> np.ndarray:
        """The rows over which it falls to 1/e; NaN for a factor that outlasts the recordings."""
        scales = np.full(len(self.variance), np.nan)
        lag, before = 0, np.zeros(len(scales))
        while np.isnan(scales).any():
            later = max(lag + 1, round(1.4 * lag))
            decay = -np.log(self.at(later).clip(min=1e-3))
            if np.isnan(decay).all():
                break
            now = np.isnan(scales) & (decay >= 1)
            scales[now] = lag + (later - lag) * (1 - before[now]) / (decay[now] - before[now])
            lag, before = later, decay
        return scales


def step_betas(steps: np.ndarray) -> np.ndarray:
    """Per column, the likeliest exponent on a fine grid."""
    return _BETAS[log_likelihoods(steps, _BETAS).argmax(0)]
