"""From channels to the encoder's input: standardise, take windows, whiten, straighten."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._frames import Recording
from unbraid.nn import Straightener
from unbraid.sampling import Joined, window_rows
from unbraid.training import sent

# Directions with less than this share of the largest variance are rounding error.
RANK_TOLERANCE = 1e-10
# A floor is added to each variance before whitening, so that weak directions, which are often
# sensor noise, stay weak. As a share of the mean variance it is this times directions over rows,
# within FLOOR_RANGE: the less data, the more the network is steered to the strong directions.
FLOOR_FACTOR = 100
FLOOR_RANGE = (0.01, 1.0)
MOST_DIRECTIONS = 256
# A wider window is not worth its whole covariance matrix.
WIDEST_EXACT = 2048
_SAMPLE_CELLS = 2**25
# A value this many times a channel's usual range beyond that range is taken for a glitch.
GLITCH = 10
_ARRAYS = ("mean", "deviation", "limits")


@dataclass(frozen=True)
class Inputs:
    """The encoder's input for any row of the joined recordings."""

    table: Tensor
    window: int  # rows of the table to lay side by side
    start: int = 0  # the row that the table begins with

    def __call__(self, rows: np.ndarray) -> Tensor:
        places = sent(window_rows(rows - self.start, self.window).ravel(), self.device)
        return self.table.index_select(0, places).view(len(rows), -1)

    @property
    def width(self) -> int:
        return self.table.shape[1] * self.window

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.width,)

    @property
    def device(self) -> torch.device:
        return self.table.device


@dataclass(frozen=True)
class Frontend:
    mean: np.ndarray  # float64, so that a large offset does not swallow the signal
    deviation: np.ndarray  # 0 for a channel that was constant, which is then ignored
    limits: np.ndarray  # (2, channels): where each channel is clipped; infinite for most
    window: int
    projection: Tensor | None = None  # (window * channels, directions)
    straightener: Straightener | None = None  # frozen, on the CPU

    @classmethod
    def standardising(cls, recordings: Sequence[Any], window: int) -> "Frontend":
        low = np.min([recording.min(0) for recording in recordings], 0).astype(np.float64)
        high = np.max([recording.max(0) for recording in recordings], 0).astype(np.float64)
        limits = _outlier_limits(recordings, low, high)
        low, high = low.clip(*limits), high.clip(*limits)
        # Moments are taken within [-1, 1], where no square overflows or underflows.
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        sums, squares, count = np.zeros_like(low), np.zeros_like(low), sum(map(len, recordings))
        for recording in recordings:
            for rows in row_chunks(*recording.shape):
                chunk = np.ascontiguousarray(recording[rows], np.float64).clip(*limits)
                chunk = (chunk - middle) / np.where(reach > 0, reach, 1)
                sums += chunk.sum(0)
                squares += np.square(chunk).sum(0)
        variance = (squares / count - (sums / count) ** 2).clip(min=0)
        return cls(middle + reach * (sums / count), reach * np.sqrt(variance), limits, window)

    def whitening(self, recordings: Sequence[Recording], least: int) -> tuple["Frontend", int]:
        """This frontend with a whitening projection, and the rank of the windows.

        The rank is exact up to ``least``, and that many directions are kept if they exist.
        """
        width, most = self.window * len(self.mean), max(MOST_DIRECTIONS, least)
        n_rows = sum(map(len, recordings))
        if width <= WIDEST_EXACT:
            stride = 1 + n_rows * width**2 // 2**36
            products, count = torch.zeros(width, width, dtype=torch.float64), 0
            for windows in self._all_windows(recordings, stride):
                products.addmm_(windows.T.double(), windows.double())
                count += len(windows)
            variances, directions = (part.flip(-1) for part in torch.linalg.eigh(products / count))
        else:
            stride = 1 + n_rows // max(_SAMPLE_CELLS // width, 4 * most)
            sample = torch.cat(list(self._all_windows(recordings, stride))).double().numpy()
            _, singular, right = randomized_svd(sample, most, random_state=0)
            variances, directions = torch.tensor(singular**2 / len(sample)), torch.tensor(right.T)
        rounding = self._rounding(recordings).repeat(self.window) @ directions.square()
        real = torch.nonzero(variances > RANK_TOLERANCE * variances[0] + rounding)[:, 0]
        projection = whitening_projection(
            variances[real[:most]], directions[:, real[:most]], n_rows
        )
        return replace(self, projection=projection), len(real)

    def _rounding(self, recordings: Sequence[Recording]) -> Tensor:
        """A bound on the variance that its float type alone gives each standardised channel."""
        floats = (recording.dtype for recording in recordings if recording.dtype.kind == "f")
        precision = max((float(np.finfo(dtype).eps) for dtype in floats), default=0.0)
        offset = self.mean / np.where(self.deviation > 0, self.deviation, np.inf)
        return torch.tensor(precision**2 * (1 + offset**2))

    def standardised(self, data: Joined, rows: np.ndarray, height: int = 0) -> Tensor:
        """The window of each of these rows as a line, then lines of zeros up to ``height``."""
        centred = data.windows(rows, self.window).clip(*self.limits) - self.mean
        scaled = centred / np.where(self.deviation > 0, self.deviation, np.inf)
        windows = torch.zeros(max(height, len(rows)), scaled[0].size, dtype=torch.float32)
        windows[: len(rows)] = torch.from_numpy(scaled.reshape(len(rows), -1))
        return windows

    def project(self, windows: Tensor) -> Tensor:
        """From standardised windows to the encoder's input."""
        if self.projection is not None:
            windows = windows @ self.projection
        return windows if self.straightener is None else self.straightener(windows)

    def inputs(self, recordings: Sequence[Recording], device: torch.device) -> Inputs:
        """Everything that training will ask for, computed once."""
        if self.projection is None:  # whole windows would hold each row many times over
            source, width, window = replace(self, window=1), len(self.mean), self.window
        else:
            source, width, window = self, self.projection.shape[1], 1
        table, start = torch.empty(sum(map(len, recordings)), width, device=device), 0
        for chunk in source._all_windows(recordings):
            table[start : start + len(chunk)] = chunk
            start += len(chunk)
        return Inputs(table, window)

    def to_tensors(self) -> dict[str, Tensor]:
        tensors = {name: torch.tensor(getattr(self, name)) for name in _ARRAYS}
        if self.projection is not None:
            tensors["projection"] = self.projection
        if self.straightener is not None:
            tensors |= self.straightener.state_dict(prefix="straightener.")
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], window: int) -> "Frontend":
        rest = dict(tensors)
        mean, deviation, limits = (rest.pop(name).numpy() for name in _ARRAYS)
        projection, straightener = rest.pop("projection", None), None
        if rest:
            state = {name.removeprefix("straightener."): tensor for name, tensor in rest.items()}
            depth = sum(name.endswith(".angle") for name in state)
            width = len(state["head.bias"])
            if (depth + 1) * width**2 > sum(tensor.numel() for tensor in state.values()):
                raise ValueError("the straightener lacks weights")
            straightener = Straightener(width, depth, torch.Generator())
            straightener.requires_grad_(False).load_state_dict(state)
        return cls(mean, deviation, limits, window, projection, straightener)

    def _all_windows(self, recordings: Sequence[Recording], stride: int = 1) -> Iterator[Tensor]:
        data = Joined(recordings)
        rows = np.arange(0, len(data), stride)
        for chunk in row_chunks(len(rows), self.window * len(self.mean)):
            yield self.project(self.standardised(data, rows[chunk]))


def whitening_projection(variances: Tensor, directions: Tensor, n_rows: int) -> Tensor:
    floor = float(np.clip(FLOOR_FACTOR * len(variances) / n_rows, *FLOOR_RANGE))
    return (directions / (variances + floor * variances.mean()).sqrt()).float().contiguous()


def _outlier_limits(
    recordings: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """For channels with glitches, the usual range, which leaves out a thousandth at each end.

    A handful of wild values would otherwise own the channel's variance, and then the loss.
    """
    stride = 1 + sum(recording.size for recording in recordings) // _SAMPLE_CELLS
    sample = np.concatenate([recording[::stride] for recording in recordings], dtype=np.float64)
    skipped = min(max(2, len(sample) // 1000), len(sample) // 20)
    places = [skipped, len(sample) - 1 - skipped]
    sample.partition(places, axis=0)
    usual = sample[places]
    with np.errstate(over="ignore"):
        span = usual[1] - usual[0]
        wild = (span > 0) & (np.maximum(usual[0] - low, high - usual[1]) > GLITCH * span)
    return np.where(wild, usual, [[-np.inf], [np.inf]])
