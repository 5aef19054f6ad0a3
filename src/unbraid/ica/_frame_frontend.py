"""From frames to the encoder's input, a batch at a time: shrink, centre and scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import avg_pool2d

from unbraid._checks import row_chunks
from unbraid._frames import Recording
from unbraid.ica._frontend import MOST_DIRECTIONS, Frontend, Inputs, whitening_projection
from unbraid.sampling import Joined, window_rows
from unbraid.training import sent

FAST_PIXELS = 128**2  # the most that the fast encoder is given
THUMBNAIL_PIXELS = 32**2  # and the linear baseline
_SAMPLE_CELLS, _FEWEST_SAMPLED = 2**24, 256
# Shrunken frames are kept, rather than made again for each batch, if they take at most this share
# of the frames' own bytes, and at most so many.
_KEPT_SHARE, _KEPT_BYTES = 0.25, 2**29


@dataclass(frozen=True)
class FrameFrontend:
    """Takes the mean frame away, and so whatever stands still. All pixels of a colour share one
    scale, or the noise of a still background would become as loud as what moves."""

    frame_shape: tuple[int, ...]  # (colours, height, width), as the frames come
    shrink: int  # so many pixels each way are averaged into one
    mean: np.ndarray  # of each shrunken pixel, in one line
    deviation: np.ndarray  # about that mean, for each colour; 0 for one that is ignored
    window: int
    projection: Tensor | None = None  # for the linear baseline, which takes lines of pixels

    @classmethod
    def standardising(
        cls, recordings: Sequence[Recording], window: int, shrink: int
    ) -> "FrameFrontend":
        """From evenly spaced frames, so that a long film is not read for this alone."""
        data, shape = Joined(recordings), recordings[0].shape[1:]
        count = max(_FEWEST_SAMPLED, _SAMPLE_CELLS // math.prod(shape))
        rows = np.unique(np.linspace(0, len(data) - 1, count).astype(int))

        def shrunken(some: Any) -> np.ndarray:
            return _shrunken(_as_tensor(data.frames(rows[some])).double(), shrink).numpy()

        chunks = list(row_chunks(len(rows), *shape))
        first = shrunken([0])[0]  # moments about it are exactly 0 for a pixel that is constant
        mean = first + sum((shrunken(chunk) - first).sum(0) for chunk in chunks) / len(rows)
        squares = sum(np.square(shrunken(chunk) - mean).mean((2, 3)).sum(0) for chunk in chunks)
        return cls(shape, shrink, mean.ravel(), np.sqrt(squares / len(rows)), window)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """A window's frames are stacked as colours."""
        colours, *sides = self.frame_shape
        return self.window * colours, *(-(-side // self.shrink) for side in sides)

    def standardised(self, data: Joined, rows: np.ndarray, height: int = 0) -> Tensor:
        """The window of each of these rows as a line, then lines of zeros up to ``height``."""
        places = data.window_rows(rows, self.window).ravel()
        lines = torch.zeros(max(height, len(rows)) * self.window, len(self.mean))
        mean = torch.from_numpy(self.mean)
        scales = 1 / np.where(self.deviation > 0, self.deviation, np.inf)
        for chunk in row_chunks(len(places), *self.frame_shape):
            frames = _shrunken(_as_tensor(data.frames(places[chunk])), self.shrink)
            frames.sub_(mean.to(frames.dtype).view(frames.shape[1:]))
            lines[chunk] = frames.mul_(frames.new_tensor(scales)[:, None, None]).flatten(1)
        return lines.view(-1, self.window * len(self.mean))

    def project(self, windows: Tensor) -> Tensor:
        if self.projection is not None:
            return windows @ self.projection
        return windows.view(-1, *self.input_shape)

    def whitening(self, recordings: Sequence[Recording]) -> "FrameFrontend":
        """One that gives the whitened principal components of thumbnails."""
        shrink = shrink_to(self.frame_shape, THUMBNAIL_PIXELS)
        small, data = self.standardising(recordings, self.window, shrink), Joined(recordings)
        stride = 1 + len(data) * self.window * len(small.mean) // _SAMPLE_CELLS
        sample = small.standardised(data, np.arange(0, len(data), stride)).numpy()
        _, singular, right = randomized_svd(sample, MOST_DIRECTIONS, n_iter=2, random_state=0)
        variances = torch.tensor(singular**2 / len(sample)).clamp(min=1e-12)
        projection = whitening_projection(variances, torch.tensor(right.T), len(data))
        return replace(small, projection=projection)

    def inputs(self, recordings: Sequence[Recording], device: torch.device) -> "FrameInputs":
        data, kept = Joined(recordings), None
        own_bytes = math.prod(self.frame_shape) * recordings[0].dtype.itemsize
        if 4 * len(self.mean) <= min(_KEPT_SHARE * own_bytes, _KEPT_BYTES / len(data)):
            kept = replace(self, window=1).standardised(data, np.arange(len(data)))
        return FrameInputs(self, data, kept, device)

    def to_tensors(self) -> dict[str, Tensor]:
        fields = ("frame_shape", "shrink", "mean", "deviation")
        return {name: torch.tensor(getattr(self, name)) for name in fields}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], window: int) -> "FrameFrontend":
        shape, shrink = tuple(tensors["frame_shape"].tolist()), int(tensors["shrink"])
        frontend = cls(shape, shrink, tensors["mean"].numpy(), tensors["deviation"].numpy(), window)
        if min(shrink, *shape) < 1 or math.prod(frontend.input_shape) != window * len(
            frontend.mean
        ):
            raise ValueError("the mean frame does not fit the frames")
        return frontend


@dataclass(frozen=True)
class FrameInputs:
    """The encoder's input for any row of the joined recordings."""

    frontend: FrameFrontend
    data: Joined
    kept: Tensor | None  # a standardised line for each frame
    device: torch.device
    dtype: torch.dtype = torch.float32
    start: int = 0  # the row that the data begins with

    def __call__(self, rows: np.ndarray) -> Tensor:
        if self.kept is None:
            windows = self.frontend.standardised(self.data, rows - self.start)
        else:
            windows = self.kept[window_rows(rows - self.start, self.frontend.window)]
        return self.frontend.project(sent(windows, self.device).to(self.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frontend.input_shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)


AnyFrontend = Frontend | FrameFrontend
AnyInputs = Inputs | FrameInputs


def shrink_to(frame_shape: Sequence[int], most_pixels: int) -> int:
    return math.ceil(math.sqrt(math.prod(frame_shape[1:]) / most_pixels))


def _as_tensor(frames: np.ndarray) -> Tensor:
    """A copy in floats; wide ones stay wide, so that a large offset does not swallow the signal."""
    is_wide = frames.dtype.itemsize > (4 if frames.dtype.kind == "f" else 2)
    return torch.from_numpy(frames.astype(np.float64 if is_wide else np.float32, order="C"))


def _shrunken(frames: Tensor, shrink: int) -> Tensor:
    if shrink == 1:
        return frames
    return avg_pool2d(frames, [min(shrink, side) for side in frames.shape[2:]], ceil_mode=True)
