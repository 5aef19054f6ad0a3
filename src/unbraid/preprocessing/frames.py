"""Scaling frames: shrink them, take the mean frame away, and scale each colour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.functional import avg_pool2d

from unbraid._checks import row_chunks
from unbraid.data.recordings import Recordings, frames, n_rows, rows_of_windows
from unbraid.preprocessing.step import Step

SAMPLE_CELLS, _FEWEST_SAMPLED = 2**24, 256


@dataclass(frozen=True)
class FrameScaling(Step):
    """Takes the mean frame away, and so whatever stands still. All pixels of a colour share one
    scale, or the noise of a still background would become as loud as what moves."""

    kind = "frame_scaling"

    frame_shape: tuple[int, ...]  # (colours, height, width), as the frames come
    shrink: int  # so many pixels each way are averaged into one
    mean: np.ndarray  # of each shrunken pixel, in one line
    deviation: np.ndarray  # about that mean, for each colour; 0 for one that is ignored

    def __post_init__(self) -> None:
        if min(self.shrink, *self.frame_shape) < 1 or math.prod(self.shape) != len(self.mean):
            raise ValueError("the mean frame does not fit the frames")

    @classmethod
    def fit(cls, data: Recordings, shrink: int) -> Self:
        """From evenly spaced frames, so that a long film is not read for this alone."""
        shape = data.arrays[0].shape[1:]
        count = max(_FEWEST_SAMPLED, SAMPLE_CELLS // math.prod(shape))
        rows = np.unique(np.linspace(0, n_rows(data) - 1, count).astype(int))

        def shrunken(some: Any) -> np.ndarray:
            return _shrunken(_as_tensor(frames(data, rows[some])).double(), shrink).numpy()

        first = shrunken([0]).ravel()  # moments about it are exactly 0 for a pixel that is constant
        moments = StandardScaler()
        for chunk in row_chunks(len(rows), *shape):
            moments.partial_fit(shrunken(chunk).reshape(-1, len(first)) - first)
        deviation = np.sqrt(moments.var_.reshape(shape[0], -1).mean(1))
        return cls(shape, shrink, first + moments.mean_, deviation)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a shrunken frame."""
        colours, *extents = self.frame_shape
        return colours, *(-(-extent // self.shrink) for extent in extents)

    def transform(self, values: np.ndarray) -> Tensor:
        small = _shrunken(_as_tensor(values), self.shrink)
        small.sub_(torch.from_numpy(self.mean).to(small.dtype).view(small.shape[1:]))
        scales = 1 / np.where(self.deviation > 0, self.deviation, np.inf)
        return small.mul_(small.new_tensor(scales)[:, None, None])

    def scaled_windows(self, data: Recordings, rows: np.ndarray, window: int, out: Tensor) -> None:
        """Write the window of each of these rows, as a line, into the first lines of ``out``."""
        places, lines = rows_of_windows(data, rows, window).ravel(), out.view(-1, len(self.mean))
        for chunk in row_chunks(len(places), *self.frame_shape):
            lines[chunk] = self.transform(frames(data, places[chunk])).flatten(1)


def shrink_to(frame_shape: Sequence[int], most_pixels: int) -> int:
    return math.ceil(math.sqrt(math.prod(frame_shape[1:]) / most_pixels))


def _as_tensor(values: np.ndarray) -> Tensor:
    """A copy in floats; wide ones stay wide, so that a large offset does not swallow the signal."""
    is_wide = values.dtype.itemsize > (4 if values.dtype.kind == "f" else 2)
    return torch.from_numpy(values.astype(np.float64 if is_wide else np.float32, order="C"))


def _shrunken(values: Tensor, shrink: int) -> Tensor:
    if shrink == 1:
        return values
    return avg_pool2d(values, [min(shrink, extent) for extent in values.shape[2:]], ceil_mode=True)
