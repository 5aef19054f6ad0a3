"""Clipping glitches, and giving each channel zero mean and unit variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid.data.recordings import Recordings, row_weights, starts, windows
from unbraid.preprocessing.step import Step

# A value this many times a channel's usual range beyond that range is taken for a glitch.
GLITCH = 10
SAMPLE_CELLS = 2**25


@dataclass(frozen=True)
class Scaling(Step):
    kind = "scaling"

    mean: np.ndarray  # float64, so that a large offset does not swallow the signal
    deviation: np.ndarray  # 0 for a channel that was constant, which is then ignored
    limits: np.ndarray  # (2, channels): where each channel is clipped; infinite for most

    @classmethod
    def fit(cls, data: Recordings) -> Self:
        low = np.min([recording.min(0) for recording in data.arrays], 0).astype(np.float64)
        high = np.max([recording.max(0) for recording in data.arrays], 0).astype(np.float64)
        limits = _outlier_limits(data.arrays, low, high)
        low, high = low.clip(*limits), high.clip(*limits)
        # Moments are taken within [-1, 1], where no square overflows or underflows.
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        moments, weights = StandardScaler(), row_weights(data)
        weights = weights if weights is not None and weights.any() else None
        for start, recording in zip(starts(data), data.arrays, strict=False):
            for rows in row_chunks(*recording.shape):
                chunk = np.ascontiguousarray(recording[rows], np.float64).clip(*limits)
                chunk = (chunk - middle) / np.where(reach > 0, reach, 1)
                own = None if weights is None else weights[start:][rows]
                if own is None or own.any():
                    moments.partial_fit(chunk, sample_weight=own)
        return cls(middle + reach * moments.mean_, reach * np.sqrt(moments.var_.clip(0)), limits)

    def at_least(self, deviation: float) -> Self:
        """One that divides by no less than this, so that near-silent channels stay small."""
        varies = self.deviation > 0
        return replace(self, deviation=varies * self.deviation.clip(min=deviation))

    def of_channels(self, kept: np.ndarray) -> Self:
        return type(self)(self.mean[kept], self.deviation[kept], self.limits[:, kept])

    def only_clipping(self) -> Self:
        """One that leaves the channels in their own units."""
        return replace(self, mean=0 * self.mean, deviation=1.0 * (self.deviation > 0))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """In float64, unless the values are whole numbers that it leaves as they are."""
        varies = self.deviation > 0
        if np.isfinite(self.limits).any():
            values = values.clip(*self.limits)
        if values.dtype.kind in "iub" and not self.mean.any() and (self.deviation == varies).all():
            return values * varies
        return (values - self.mean) / np.where(varies, self.deviation, np.inf)

    def scaled_windows(self, data: Recordings, rows: np.ndarray, window: int, out: Tensor) -> None:
        """Write the window of each of these rows, as a line, into the first lines of ``out``."""
        if single := self._in_float32:
            lines = out[: len(rows)].numpy().reshape(len(rows), window, -1)
            with np.errstate(over="ignore", invalid="ignore"):  # reported with the factors
                windows(data, rows, window, out=lines)
                if np.isfinite(self.limits).any():
                    lines.clip(*single.limits, out=lines)
                lines -= single.mean
                lines /= single.deviation
            return
        scaled = self.transform(windows(data, rows, window))
        out[: len(rows)] = torch.from_numpy(scaled.reshape(len(rows), -1))

    @cached_property
    def _in_float32(self) -> "Scaling | None":
        """Several times as quick. None if an offset or an extreme scale would lose digits."""
        varies, sizes = self.deviation > 0, self.deviation[self.deviation > 0]
        if (np.abs(self.mean[varies]) > 16 * sizes).any() or (np.abs(np.log10(sizes)) > 20).any():
            return None
        parts = self.mean * varies, np.where(varies, self.deviation, np.inf), self.limits
        return Scaling(*(part.astype(np.float32) for part in parts))


def _outlier_limits(
    recordings: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """For channels with glitches, the usual range, which leaves out a thousandth at each end.

    A handful of wild values would otherwise own the channel's variance, and then the loss.
    """
    stride = 1 + sum(recording.size for recording in recordings) // SAMPLE_CELLS
    samples = [recording[::stride] for recording in recordings]
    count, usual = sum(map(len, samples)), np.empty((2, len(low)))
    skipped = min(max(2, count // 1000), count // 20)
    for some in row_chunks(len(low), count):  # sorting along a line is far quicker than down
        columns = np.concatenate([sample[:, some] for sample in samples])
        lines = np.array(columns.T, np.result_type(columns, np.float32), order="C")
        lines.sort()
        usual[:, some] = lines[:, [skipped, -1 - skipped]].T
    with np.errstate(over="ignore"):
        span = usual[1] - usual[0]
        wild = (span > 0) & (np.maximum(usual[0] - low, high - usual[1]) > GLITCH * span)
    return np.where(wild, usual, [[-np.inf], [np.inf]])
