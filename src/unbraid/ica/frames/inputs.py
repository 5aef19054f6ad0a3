"""From frames to the encoder's input, a batch at a time."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unbraid.data.recordings import Recordings, n_rows, window_rows
from unbraid.preprocessing import Preprocessing
from unbraid.training import to_device

FAST_PIXELS = 128**2  # the most that the fast encoder is given
# Shrunken frames are kept, rather than made again for each batch, if they take at most this share
# of the frames' own bytes, and at most so many.
_KEPT_SHARE, _KEPT_BYTES = 0.25, 2**29


@dataclass(frozen=True)
class FrameInputs:
    steps: Preprocessing
    data: Recordings
    kept: Tensor | None  # a scaled line for each frame
    device: torch.device
    dtype: torch.dtype = torch.float32
    start: int = 0  # the row that the data begins with

    @classmethod
    def of(cls, steps: Preprocessing, data: Recordings, device: torch.device) -> Self:
        clip, kept = data.arrays[0], None
        own_bytes = math.prod(clip.frame_shape) * clip.dtype.itemsize
        if 4 * len(steps.scaling.mean) <= min(_KEPT_SHARE * own_bytes, _KEPT_BYTES / n_rows(data)):
            kept = replace(steps, window=1).scaled(data, np.arange(n_rows(data)))
        return cls(steps, data, kept, device)

    def __call__(self, rows: np.ndarray) -> Tensor:
        if self.kept is None:
            windows = self.steps.scaled(self.data, rows - self.start)
        else:
            windows = self.kept[window_rows(rows - self.start, self.steps.window)]
        return self.steps.project(to_device(windows, self.device).to(self.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.steps.input_shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)
