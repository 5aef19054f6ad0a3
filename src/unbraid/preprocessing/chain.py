"""The steps of one model, in the order in which the data passes them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._limits import check_window
from unbraid.data.recordings import (
    Recordings,
    n_rows,
    row_weights,
    spread_rows,
    unchecked,
    with_weights,
)
from unbraid.preprocessing import frames
from unbraid.preprocessing.filtered import Filtered, whole
from unbraid.preprocessing.filters import Counts, Power, Smoothing
from unbraid.preprocessing.frames import FrameScaling
from unbraid.preprocessing.scaling import Scaling
from unbraid.preprocessing.step import Step
from unbraid.preprocessing.whitening import MOST_DIRECTIONS, Straightening, Whitening
from unbraid.stats.moments import leading_axes

THUMBNAIL_PIXELS = 32**2  # the most that a linear model of frames is given
# The sum of the trapezoid's squared autocorrelations, over its width (Bartlett's formula).
_CORRELATED_SHARE = 0.55
_FEWEST_THINNED = 2**23  # cells that thinning leaves
_KINDS: dict[str, type[Step]] = {
    step.kind: step
    for step in (Scaling, FrameScaling, Smoothing, Counts, Power, Whitening, Straightening)
}


@dataclass(frozen=True)
class Preprocessing:
    """channels -> ``filters`` -> features -> ``scaling`` -> windows -> ``maps`` -> encoder

    Without filters, the features are the channels themselves. Only `features` takes channels; the
    other methods take what it returns.
    """

    scaling: Scaling | FrameScaling
    window: int = 1
    filters: tuple[Scaling | Smoothing, ...] = ()
    maps: tuple[Whitening | Straightening, ...] = ()

    @property
    def channels(self) -> Scaling | FrameScaling:
        """The step that takes the raw channels, and clips their glitches."""
        first = (*self.filters, self.scaling)[0]
        assert isinstance(first, Scaling | FrameScaling)
        return first

    @property
    def smoothing(self) -> int:
        """The rows that a row of features draws on."""
        return 1 + sum(step.reach - 1 for step in self.filters)

    @property
    def reach(self) -> int:
        """The rows that an input of the encoder draws on."""
        return self.smoothing + self.window - 1

    @property
    def per_channel(self) -> int:
        """The features of each channel. They lie side by side."""
        return getattr(self.filters[-1], "per_channel", 1) if self.filters else 1

    @property
    def width(self) -> int:
        """The values in a window."""
        return self.window * len(self.scaling.mean)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one input of the encoder. A window's frames are stacked as colours."""
        if self.maps:
            return self.whitening.projection.shape[1:]
        if isinstance(self.scaling, FrameScaling):
            colours, *sides = self.scaling.shape
            return self.window * colours, *sides
        return (self.width,)

    @property
    def whitening(self) -> Whitening:
        assert isinstance(self.maps[0], Whitening)
        return self.maps[0]

    @property
    def kind(self) -> str:
        """Of the features."""
        last = self.filters[-1] if self.filters else None
        return last.kind if isinstance(last, Counts | Power) else "levels"

    def independent(self, n_pairs: int) -> float:
        """How many independent pairs so many neighbouring ones are worth, as they share rows."""
        return n_pairs / (_CORRELATED_SHARE * self.reach) if self.reach > 1 else math.inf

    def features(self, data: Recordings, lazily: bool = False) -> Recordings:
        return filtered(data, self.filters, lazily)

    def scaled(self, features: Recordings, rows: np.ndarray, height: int = 0) -> Tensor:
        """The window of each of these rows as a line, then lines of zeros up to ``height``."""
        lines = torch.zeros(max(height, len(rows)), self.width, dtype=torch.float32)
        self.scaling.scaled_windows(features, rows, self.window, lines)
        return lines

    def project(self, windows: Tensor) -> Tensor:
        """From scaled windows to the encoder's input."""
        for step in self.maps:
            windows = step.transform(windows)
        return windows.view(-1, *self.input_shape)

    def inputs(self, features: Recordings, rows: np.ndarray) -> Iterator[Tensor]:
        """The encoder's input for these rows, in chunks."""
        for chunk in row_chunks(len(rows), self.width):
            yield self.project(self.scaled(features, rows[chunk]))

    def whitened(self, features: Recordings, least: int = 1) -> tuple[Self, int]:
        """These steps with a whitening as their only map, and the rank of the windows.

        The rank is exact up to ``least``. Frames are first shrunk to thumbnails.
        """
        plain, count = replace(self, maps=()), n_rows(features)
        if isinstance(self.scaling, FrameScaling):
            return plain._whitened_thumbnails(features)
        floats = (array.dtype for array in features.arrays if array.dtype.kind == "f")
        precision = max((float(np.finfo(dtype).eps) for dtype in floats), default=0.0)
        mean, deviation = self.scaling.mean, self.scaling.deviation
        offset = mean / np.where(deviation > 0, deviation, np.inf)
        rounding = torch.tensor(precision**2 * (1 + offset**2)).repeat(self.window)
        least_stride = thinning(self.smoothing, count * self.width)
        step, rank = Whitening.fit(
            lambda stride: plain.inputs(features, spread_rows(features, max(stride, least_stride))),
            count,
            rounding,
            least,
        )
        return replace(self, maps=(step,)), rank

    def _whitened_thumbnails(self, data: Recordings) -> tuple[Self, int]:
        shrink = frames.shrink_to(data.arrays[0].shape[1:], THUMBNAIL_PIXELS)
        small, count = replace(self, scaling=FrameScaling.fit(data, shrink)), n_rows(data)
        stride = 1 + count * small.width // frames.SAMPLE_CELLS
        sample = small.scaled(data, np.arange(0, count, stride)).numpy()
        variances, directions = leading_axes(sample, MOST_DIRECTIONS)
        step = Whitening.of(variances.clip(min=1e-12), directions, count)
        return replace(small, maps=(step,)), int((variances > 1e-12).sum())

    def to_saved(self, prefix: str) -> tuple[list[str], dict[str, Tensor]]:
        """The kind of each step, and the state of step k under ``{prefix}{k}.``."""
        steps = *self.filters, self.scaling, *self.maps
        tensors = {
            f"{prefix}{at}.{name}": tensor
            for at, step in enumerate(steps)
            for name, tensor in step.state().items()
        }
        return [step.kind for step in steps], tensors

    @classmethod
    def from_saved(
        cls, kinds: list[str], tensors: dict[str, Tensor], prefix: str, window: int
    ) -> Self:
        """Takes its own tensors out of ``tensors``."""
        steps = [
            _KINDS[kind].from_state(take_out(tensors, f"{prefix}{at}."))
            for at, kind in enumerate(kinds)
        ]
        maps = tuple(step for step in steps if isinstance(step, Whitening | Straightening))
        *filters, scaling = steps[: len(steps) - len(maps)]
        runs_along = tuple(step for step in filters if isinstance(step, Scaling | Smoothing))
        if len(runs_along) < len(filters) or not isinstance(scaling, Scaling | FrameScaling):
            raise ValueError("the steps are in no possible order")
        check_window(window, len(scaling.deviation))
        return cls(scaling, window, runs_along, maps)


def filtered(
    data: Recordings, filters: tuple[Scaling | Smoothing, ...], lazily: bool = False
) -> Recordings:
    """Each recording by itself, so that no filter reaches from one into the next."""
    if not filters or not data.arrays:
        return data
    width = data.arrays[0].shape[1] * getattr(filters[-1], "per_channel", 1)
    views = [Filtered(array, filters, width) for array in data.arrays]
    features = unchecked(views if lazily else whole(views), period=data.period)
    return with_weights(features, row_weights(data))


def thinning(smoothing: int, n_cells: int) -> int:
    """Every so manyth row of large, smoothed features tells their moments as well as all do."""
    return max(1, min(smoothing // 2, n_cells // _FEWEST_THINNED))


def take_out(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Remove those whose names begin so, and return them under the rest of their names."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}
