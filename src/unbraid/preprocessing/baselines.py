"""center="recording": moving each recording to the baseline that all had in training."""

from dataclasses import dataclass

import numpy as np

from unbraid._checks import row_chunks
from unbraid.preprocessing.delays import Array
from unbraid.preprocessing.step import Step

PRIOR_COUNT = 10  # added to a unit's spikes, so that a few of them are not amplified


@dataclass(frozen=True)
class Baselines(Step):
    """Levels are shifted to the common mean. Counts are multiplied instead, so that a bin without
    spikes is 0 in every recording."""

    mean: np.ndarray  # of each channel, over all recordings
    glitch: np.ndarray  # a reading that is further than this from the one before does not count
    is_counts: int

    def whole(self, recording: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each channel, the sum of the readings that count, and their number."""
        running = RunningBaseline(self)
        for rows in row_chunks(*recording.shape):
            running.sums(recording[rows])
        return running.total, running.count

    def restore(self, values: np.ndarray, recording: np.ndarray) -> None:
        """Move these values, in place, back to the baseline that the recording had."""
        sums = self.whole(recording)
        shift, one = (moved(x + 0 * self.mean, *sums, self.mean, self.is_counts) for x in (0, 1))
        values -= shift
        values /= one if self.is_counts else 1


class RunningBaseline:
    """The baseline of one recording, from its rows so far."""

    def __init__(self, baselines: Baselines) -> None:
        self._glitch, self._last = baselines.glitch, np.full((1, len(baselines.mean)), np.nan)
        self.total, self.count = np.zeros((2, len(baselines.mean)))

    def sums(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Baselines.whole`, up to each of the next rows."""
        with_last = np.concatenate([self._last, rows])
        counts = ~np.isnan(rows) & ~(np.abs(np.diff(with_last, axis=0)) > self._glitch)
        totals = self.total + np.where(counts, with_last[1:], 0).cumsum(0)
        numbers = self.count + counts.cumsum(0)
        self._last, self.total, self.count = with_last[-1:], totals[-1], numbers[-1]
        return totals, numbers


def moved(rows: Array, total: Array, count: Array, mean: Array, is_counts: int) -> Array:
    """From the baseline that ``total`` and ``count`` give, to ``mean``."""
    if is_counts:
        return rows * ((count * mean + PRIOR_COUNT) / (total.clip(min=0) + PRIOR_COUNT))
    return rows + (count * mean - total) / count.clip(min=1)
