"""The steps that run along a recording: smoothed levels, smoothed counts and band power.

Each takes unbroken rows of shape (rows, channels), and gives a row for each. Output row t draws on
the ``width`` rows from ``t - width // 2`` on, and on no others.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from unbraid._limits import LONGEST_WINDOW
from unbraid.preprocessing.step import Step

CYCLES = 4  # of the lowest band's fastest rhythm, in a width
NARROWEST_POWER = 2 * CYCLES
# Added to a band's power before the logarithm, as a share of its median, for stretches of silence.
POWER_FLOOR = 1e-3


@dataclass(frozen=True)
class Smoothing(Step):
    """A weighted mean over ``width`` rows. Near a recording's end, over the rows that exist."""

    kind = "smoothing"

    width: int

    def __post_init__(self) -> None:
        if not 1 <= self.width <= LONGEST_WINDOW:
            raise ValueError("the width is past the limit")

    @property
    def reach(self) -> int:
        return self.width

    @property
    def per_channel(self) -> int:
        """How many columns each channel becomes. They lie side by side."""
        return 1

    def transform(self, values: np.ndarray) -> np.ndarray:
        return trapezoid_mean(values, self.width)


@dataclass(frozen=True)
class Counts(Smoothing):
    """The square root of the count over a width. With Anscombe's 3/8, Poisson noise then has about
    the same size at every rate."""

    kind = "counts"

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(self.width * trapezoid_mean(values, self.width).clip(min=0) + 3 / 8)


@dataclass(frozen=True)
class Power(Smoothing):
    """Each channel's smoothed level, then the log of its smoothed power in each octave band."""

    kind = "power"

    floor: np.ndarray  # (channels, bands)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.floor.shape[1:] != (n_bands(self.width),):
            raise ValueError("the bands do not fit the width")

    @classmethod
    def fit(cls, samples: list[np.ndarray], width: int) -> Self:
        """From some stretches of the standardised channels."""
        powers = [np.stack(list(band_powers(one, width)), -1)[:: width // 4] for one in samples]
        return cls(width, POWER_FLOOR * np.median(np.concatenate(powers), axis=0) + 1e-12)

    @property
    def per_channel(self) -> int:
        return 1 + n_bands(self.width)

    def transform(self, values: np.ndarray) -> np.ndarray:
        features = np.empty((*values.shape, self.per_channel))
        features[..., 0] = trapezoid_mean(values, self.width)
        for band, power in enumerate(band_powers(values, self.width)):
            features[..., 1 + band] = np.log(power.clip(min=0) + self.floor[:, band])
        return features.reshape(len(values), -1)


def n_bands(width: int) -> int:
    return (width // CYCLES).bit_length() - 1


def band_powers(values: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """From the highest band down, by the stationary wavelet transform: each band is what one more
    filter of (1, 2, 1) / 4, with twice the spacing, takes away."""
    values = np.asarray(values, np.float64)
    for band in range(n_bands(width)):
        gap = 2**band
        padded = np.pad(values, ((gap, gap), (0, 0)), mode="reflect")
        lower = (padded[: -2 * gap] + 2 * values + padded[2 * gap :]) / 4
        # The filters so far reach 2 * gap - 1 rows each way, and the mean has the rest.
        yield trapezoid_mean(np.square(values - lower), width - 2 * (2 * gap - 1))
        values = lower


def trapezoid_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Two running means in turn. The second, a third as long, damps what the first lets by.

    Floats keep their type. Whole numbers are summed exactly, and give float32.
    """
    short = max(1, width // 3)
    sizes, mean_type = (width - short + 1, short), np.dtype(np.float32)

    def with_zeros_around(columns: np.ndarray, dtype: np.dtype) -> np.ndarray:
        padded = np.zeros((len(columns) + width - 1, columns.shape[1]), dtype)
        padded[width // 2 :][: len(columns)] = columns
        return reduce(_running_sums, sizes, padded).astype(mean_type, copy=False)

    if values.dtype.kind == "f":
        sum_type = mean_type = values.dtype
    else:
        most = max(-int(values.min()), int(values.max())) * sizes[0] * sizes[1]
        sum_type = np.min_scalar_type(-most - 1) if most < 2**63 else np.dtype(np.float64)
    weights = with_zeros_around(np.ones((len(values), 1)), np.dtype(np.float64))
    return with_zeros_around(values, sum_type) / weights


def _running_sums(rows: np.ndarray, size: int) -> np.ndarray:
    """Of each ``size`` consecutive rows, put together from sums of 1, 2, 4 and so on.

    Unlike one sum that is carried along, this lets no rounding error outlast its window.
    """
    count, parts, start = len(rows) - size + 1, [], 0
    for bit in range(size.bit_length()):
        span = 2**bit
        if bit:
            rows = rows[: -span // 2] + rows[span // 2 :]
        if size & span:
            parts.append(rows[start : start + count])
            start += span
    return reduce(np.add, parts)
