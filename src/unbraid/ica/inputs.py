"""The encoder's input for any row, as training asks for it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._kernels import side_by_side
from unbraid.data.recordings import Recordings, n_rows, window_rows
from unbraid.ica.frames.inputs import FrameInputs
from unbraid.preprocessing import FrameScaling, Preprocessing
from unbraid.training import to_device


@dataclass(frozen=True)
class TableInputs:
    stored: Tensor
    window: int  # rows of the table to lay side by side
    start: int = 0  # the row that the table begins with

    def __call__(self, rows: np.ndarray) -> Tensor:
        places = to_device(window_rows(rows - self.start, self.window).ravel(), self.device)
        return self.stored.index_select(0, places).view(len(rows), -1).float()

    @property
    def width(self) -> int:
        return self.stored.shape[1] * self.window

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.width,)

    @property
    def device(self) -> torch.device:
        return self.stored.device


Inputs = TableInputs | FrameInputs


def inputs_of(steps: Preprocessing, features: Recordings, device: torch.device) -> Inputs:
    """For a table, everything that training will ask for is computed once."""
    if isinstance(steps.scaling, FrameScaling) and not steps.maps:
        return FrameInputs.of(steps, features, device)
    # Without a whitening, whole windows would hold each row many times over.
    source, window = (steps, 1) if steps.maps else (replace(steps, window=1), steps.window)
    shape = n_rows(features), *source.input_shape
    stored = torch.empty(shape, device=device)

    def fill(rows: slice) -> None:
        stored[rows] = source.project(source.scaled(features, np.arange(rows.start, rows.stop)))

    side_by_side([partial(fill, rows) for rows in row_chunks(len(stored), source.width)])
    return TableInputs(stored, window)
