"""A fitted model as a torch module, from raw channels to factors.

The steps are written again here in differentiable operations. None of them branches on the number
of rows, so that one trace serves any number.
"""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from unbraid.ica._model import FactorModel
from unbraid.ica.uses._single_rows import SingleRows
from unbraid.preprocessing import Counts, FrameScaling, Power, Scaling, Smoothing, Whitening
from unbraid.preprocessing.filters import n_bands
from unbraid.training import default_torch_state


class Factors(nn.Module):
    """From one recording of shape (rows, channels), or from frames, to (rows, factors)."""

    def __init__(self, model: FactorModel, single_rows: SingleRows | None) -> None:
        super().__init__()
        self.in_order, self.alone = nn.Sequential(*_layers(model)), None
        self.fewest_rows = max(2.0, model.steps[0].smoothing / 2)  # that `transform` smooths
        if single_rows is not None:
            assert isinstance(single_rows.steps.scaling, Scaling)
            layers = _Scaling(single_rows.steps.scaling), _Windows(1, (single_rows.steps.width,))
            self.alone = nn.Sequential(*layers, deepcopy(single_rows.regression.network))

    def forward(self, rows: Tensor) -> Tensor:
        rows = torch.atleast_2d(rows) * 1.0  # whole numbers become floats
        factors = self.in_order(rows)
        if self.alone is not None:
            is_short = _positions(rows)[-1] + 1 < self.fewest_rows
            factors = torch.where(is_short, self.alone(rows), factors)
        return factors.type_as(rows)


@default_torch_state()
def as_module(model: FactorModel, single_rows: SingleRows | None) -> nn.Module:
    return Factors(model, single_rows).eval().requires_grad_(False)


def _layers(model: FactorModel) -> Iterator[nn.Module]:
    steps = model.steps[0]
    for step in (*steps.filters, steps.scaling):
        if isinstance(step, FrameScaling):
            yield _FrameScaling(step)
        else:
            yield _Scaling(step) if isinstance(step, Scaling) else _Filter(step)
    yield _Windows(steps.window, (steps.width,) if steps.maps else steps.input_shape)
    for one in steps.maps:
        yield (
            _affine(one.projection.numpy()) if isinstance(one, Whitening) else deepcopy(one.network)
        )
    yield deepcopy(model.critic.encoders[0])
    yield deepcopy(model.critic.head(0))
    yield _affine(model.readout, -model.centre @ model.readout)


def _affine(matrix: np.ndarray, offset: np.ndarray | None = None) -> nn.Linear:
    layer = nn.Linear(len(matrix), matrix.shape[1], bias=offset is not None, device="meta")
    layer.weight = nn.Parameter(torch.tensor(matrix.T.copy()).float())
    if offset is not None:
        layer.bias = nn.Parameter(torch.tensor(offset).float())
    return layer


def _positions(rows: Tensor) -> Tensor:
    """0, 1, 2 and so on. A trace would keep the length that `arange` was given."""
    return torch.ones_like(rows.flatten(1)[:, 0], dtype=torch.long).cumsum(0) - 1


class _Scaling(nn.Module):
    """In float64, so that a large offset does not swallow the signal."""

    def __init__(self, step: Scaling) -> None:
        super().__init__()
        scale = 1 / np.where(step.deviation > 0, step.deviation, np.inf)
        self.low, self.high, self.mean, self.scale = (
            nn.Buffer(torch.tensor(one)) for one in (*step.limits, step.mean, scale)
        )

    def forward(self, rows: Tensor) -> Tensor:
        return (rows.type_as(self.mean).clamp(self.low, self.high) - self.mean) * self.scale


class _FrameScaling(nn.Module):
    def __init__(self, step: FrameScaling) -> None:
        super().__init__()
        self.frame_shape = tuple(step.frame_shape)
        self.block = [min(step.shrink, side) for side in step.frame_shape[1:]]
        scale = 1 / np.where(step.deviation > 0, step.deviation, np.inf)
        self.mean = nn.Buffer(torch.tensor(step.mean).view(step.shape))
        self.scale = nn.Buffer(torch.tensor(scale)[:, None, None])

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.type_as(self.mean).reshape(-1, *self.frame_shape)
        return ((avg_pool2d(frames, self.block, ceil_mode=True) - self.mean) * self.scale).flatten(
            1
        )


class _Filter(nn.Module):
    """The three of `preprocessing.filters`."""

    def __init__(self, step: Smoothing) -> None:
        super().__init__()
        self.width, self.is_counts = step.width, isinstance(step, Counts)
        self.floor = nn.Buffer(torch.tensor(step.floor)) if isinstance(step, Power) else None

    def forward(self, rows: Tensor) -> Tensor:
        level = _trapezoid_mean(rows, self.width)
        if self.floor is None:
            return (self.width * level.clamp(min=0) + 3 / 8).sqrt() if self.is_counts else level
        features = [level]
        for band in range(n_bands(self.width)):
            gap = 2**band
            lower = (_reflected(rows, -gap) + 2 * rows + _reflected(rows, gap)) / 4
            power = _trapezoid_mean((rows - lower).square(), self.width - 2 * (2 * gap - 1))
            features.append((power.clamp(min=0) + self.floor[:, band]).log())
            rows = lower
        return torch.stack(features, 2).flatten(1)


def _trapezoid_mean(rows: Tensor, width: int) -> Tensor:
    """By running sums. A convolution would hold each row ``width`` times over."""
    short = max(1, width // 3)
    sums = torch.cat([torch.ones_like(rows[:, :1]), rows], 1)
    sums = pad(sums, (0, 0, width // 2, (width - 1) // 2))
    for size in (width - short + 1, short):
        totals = pad(sums.cumsum(0), (0, 0, 1, 0))
        sums = totals[size:] - totals[:-size]
    return sums[:, 1:] / sums[:, :1]


def _reflected(rows: Tensor, shift: int) -> Tensor:
    """The row so many later, where the recording is mirrored at its ends."""
    places = _positions(rows)
    last = places[-1]
    return rows[last - ((places + shift).remainder((2 * last).clamp(min=1)) - last).abs()]


class _Windows(nn.Module):
    """Each row with those around it, in the networks' type and in the shape that they take."""

    def __init__(self, window: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.window = tuple(shape), window
        self.shifts = nn.Buffer(torch.arange(window) - window // 2)
        self.one = nn.Buffer(torch.ones(()))  # follows `double` and `float` as the weights do

    def forward(self, rows: Tensor) -> Tensor:
        if self.window > 1:
            places = _positions(rows)
            rows = rows[(places[:, None] + self.shifts).clamp(min=0).minimum(places[-1])]
        return rows.type_as(self.one).reshape(-1, *self.shape)
