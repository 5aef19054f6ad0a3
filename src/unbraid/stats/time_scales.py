"""How long each factor stays like itself."""

import numpy as np

from unbraid.stats.moments import correlations

_ANCHORS, _BLOCKS, _RESAMPLES = 20_000, 20, 200
# A factor that recurs has about the same mean in each of so many stretches of the data. With 16
# time scales in each, the means hold a tenth of its variance; with 4, a third; with 2, half.
_STRETCHES, SELDOM = 8, 0.33
_MOVED = 0.9  # the correlation at which steps are long enough to outweigh a smoothed factor's noise


def drifting_share(values: np.ndarray) -> np.ndarray:
    """Per column, the share of its variance that lies between long stretches of time."""
    parts = np.array_split(values, min(_STRETCHES, len(values)))
    return np.var([part.mean(0) for part in parts], axis=0) / values.var(0).clip(min=1e-24)


def long_steps(factors: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The first lag of 1, 2, 4 and so on over which the factors move noticeably, or the longest
    that half of these rows have room for in their recordings; and before it, the rows that have."""
    room, lag = starts[np.searchsorted(starts, rows, side="right")] - rows, 1
    while (room > 2 * lag).mean() >= 0.5:
        inside = rows[room > lag]
        if correlations(factors[inside], factors[inside + lag]).mean() < _MOVED:
            break
        lag *= 2
    return rows[room > lag], lag


def steps_over(factors: np.ndarray, starts: np.ndarray, rows: np.ndarray, lag: int) -> np.ndarray:
    """From these rows, whose recordings all go on. The lag is halved until a third have room."""
    room = starts[np.searchsorted(starts, rows, side="right")] - rows
    while lag > 1 and (room > lag).mean() < 1 / 3:
        lag //= 2
    return factors[rows[room > lag] + lag] - factors[rows[room > lag]]


class Autocorrelation:
    """Of factors that lie end to end in recordings with these ``starts`` and this end."""

    def __init__(self, factors: np.ndarray, starts: np.ndarray) -> None:
        self.factors = factors
        self.rows = np.arange(0, len(factors), -(-len(factors) // _ANCHORS))
        self.room = starts[np.searchsorted(starts, self.rows, side="right")] - self.rows
        self.values = np.asarray(factors[self.rows], np.float64)
        self.variance = self.values.var(0).clip(min=1e-24)

    def time_scales(self) -> np.ndarray:
        """The rows over which it falls to 1/e; NaN for a factor that outlasts the recordings."""
        return self._time_scales(np.ones((1, _BLOCKS)), self.variance)[0]

    def intervals(self) -> np.ndarray:
        """(2, factors): the middle 95% of the time scales, when blocks of time are resampled."""
        draws = np.random.default_rng(0).multinomial(_BLOCKS, [1 / _BLOCKS] * _BLOCKS, _RESAMPLES)
        everywhere = np.ones(len(self.rows), dtype=bool)
        mean, square = (self._means(v, everywhere, draws) for v in (self.values, self.values**2))
        scales = self._time_scales(draws, (square - mean**2).clip(min=1e-24))
        scales = np.where(np.isnan(scales), np.inf, scales)
        ends = np.quantile(scales, [0.025, 0.975], axis=0, method="nearest")
        return np.where(np.isinf(ends), np.nan, ends)

    def _time_scales(self, draws: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Each line of ``draws`` says how often each block of time counts."""
        scales = np.full((len(draws), len(self.variance)), np.nan)
        lag, before = 0, np.zeros(scales.shape)
        while np.isnan(scales).any():
            later = max(lag + 1, round(1.4 * lag))
            decay = -np.log(self._at(later, draws, variance).clip(min=1e-3))
            if np.isnan(decay).all():
                break
            now = np.isnan(scales) & (decay >= 1)
            scales[now] = lag + (later - lag) * (1 - before[now]) / (decay[now] - before[now])
            lag, before = later, decay
        return scales

    def _at(self, lag: int, draws: np.ndarray, variance: np.ndarray) -> np.ndarray:
        has_room = self.room > lag
        if has_room.mean() < 0.1:
            return np.full((len(draws), len(self.variance)), np.nan)
        steps = self.factors[self.rows[has_room] + lag] - self.values[has_room]
        return 1 - self._means(np.square(steps), has_room, draws) / (2 * variance)

    def _means(self, values: np.ndarray, which: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """``values`` has a line for each anchor in ``which``."""
        blocks = np.flatnonzero(which) * _BLOCKS // len(which)
        sums = np.stack([np.bincount(blocks, column, _BLOCKS) for column in values.T], 1)
        return draws @ sums / (draws @ np.bincount(blocks, minlength=_BLOCKS)).clip(min=1)[:, None]
