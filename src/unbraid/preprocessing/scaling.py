"""Clipping glitches, and giving each channel zero mean and unit variance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid.data.recordings import Recordings, n_rows, row_weights, windows
from unbraid.preprocessing.glitches import usual_limits
from unbraid.preprocessing.step import Step

SAMPLE_CELLS = 2**25
_MOMENT_CELLS = 2**23  # of more, the moments are those of every so manyth row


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
        limits = usual_limits(data, low, high)
        low, high = low.clip(*limits), high.clip(*limits)
        # Moments are taken within [-1, 1], where no square overflows or underflows.
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        stride = 1 + n_rows(data) * len(low) // _MOMENT_CELLS
        rows, weights = np.arange(0, n_rows(data), stride), row_weights(data)
        shares = (
            weights[rows] if weights is not None and weights[rows].any() else np.ones(len(rows))
        )
        shares, sums = shares / shares.sum(), np.zeros((2, len(low)))
        for chunk in row_chunks(len(rows), len(low)):
            values = windows(data, rows[chunk], 1)[:, 0].clip(*limits)
            values = (values - middle) / np.where(reach > 0, reach, 1)
            sums += shares[chunk] @ values, shares[chunk] @ np.square(values)
        deviation = np.sqrt((sums[1] - sums[0] ** 2).clip(min=0))
        return cls(middle + reach * sums[0], reach * deviation * (deviation > 1e-7), limits)

    def at_least(self, deviation: float) -> Self:
        """One that divides by no less than this, so that near-silent channels stay small."""
        varies = self.deviation > 0
        return replace(self, deviation=varies * self.deviation.clip(min=deviation))

    def of_channels(self, kept: slice) -> Self:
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

    def transform_into(self, out: np.ndarray, values: np.ndarray) -> None:
        """`transform`, into a float32 array."""
        with np.errstate(over="ignore", invalid="ignore"):  # reported with the factors
            if (single := self._in_float32) is None:
                out[:] = self.transform(values)
                return
            out[:] = values
            if np.isfinite(self.limits).any():
                out.clip(*single.limits, out=out)
            out -= single.mean
            out /= single.deviation

    def scaled_windows(self, data: Recordings, rows: np.ndarray, window: int, out: Tensor) -> None:
        """Write the window of each of these rows, as a line, into the first lines of ``out``."""
        lines = out[: len(rows)].numpy().reshape(len(rows), window, len(self.mean))
        with np.errstate(over="ignore"):
            values = windows(data, rows, window, out=lines if self._in_float32 else None)
        self.transform_into(lines, values)

    @cached_property
    def _in_float32(self) -> "Scaling | None":
        """Several times as quick. None if an offset or an extreme scale would lose digits."""
        varies, sizes = self.deviation > 0, self.deviation[self.deviation > 0]
        if (np.abs(self.mean[varies]) > 16 * sizes).any() or (np.abs(np.log10(sizes)) > 20).any():
            return None
        parts = self.mean * varies, np.where(varies, self.deviation, np.inf), self.limits
        return Scaling(*(part.astype(np.float32) for part in parts))
