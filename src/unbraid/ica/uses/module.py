"""A fitted model as a torch module, from raw channels to factors.

Nothing in it branches on the number of rows, so that one trace serves any number. Within it, rows
lie along the first axis, and the recordings of a batch along the second.
"""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from unbraid._errors import InputError
from unbraid.ica.embedding import Embedding, MultiscaleEmbedding
from unbraid.preprocessing import Counts, FrameScaling, Power, Scaling, Smoothing, Whitening
from unbraid.preprocessing.baselines import Baselines, moved
from unbraid.preprocessing.filters import n_bands
from unbraid.training import default_torch_state

FLAT_BATCH = (
    "This model takes each row's factors from its neighbours in time too, so it needs whole "
    "recordings of shape (batch, rows, channels), and no flat batch of rows. Give x[None] for one "
    "recording. For single rows, as in a simulation, fit with smoothing=1 and no window."
)


class Factors(nn.Module):
    """From (rows, channels) or frames to (rows, factors); with memory, from a batch of those."""

    def __init__(self, embedding: Embedding, baselines: Baselines | None, causal: bool) -> None:
        super().__init__()
        self.has_memory = embedding.reach > 1 or baselines is not None
        first = embedding.steps[0].channels
        self.fewest_axes = 4 if isinstance(first, FrameScaling) else 3  # of a batch of recordings
        self.encoder = encoder_of(embedding)
        if isinstance(embedding, MultiscaleEmbedding):
            self.inputs = nn.Sequential(_Scaling(embedding.channels), _Views(embedding, causal))
        else:
            self.inputs = nn.Sequential(*_steps(embedding, causal))
        if baselines:
            self.inputs.insert(0, _Baselines(baselines, causal))

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows * 1.0  # whole numbers become floats
        if not self.has_memory:
            return self._of_recordings(torch.atleast_2d(rows)[:, None])[:, 0]
        if rows.ndim < self.fewest_axes:
            raise InputError(FLAT_BATCH)
        return self._of_recordings(rows.transpose(0, 1)).transpose(0, 1)

    def _of_recordings(self, rows: Tensor) -> Tensor:
        views = self.inputs(rows)  # (views, rows, batch, ...)
        factors = self.encoder(views.flatten(0, 2)).view(*views.shape[:3], -1)
        return factors.mean(0).type_as(rows)


@default_torch_state()
def as_module(embedding: Embedding, baselines: Baselines | None, causal: bool) -> Factors:
    return Factors(embedding, baselines, causal).eval().requires_grad_(False)


def _steps(embedding: Embedding, causal: bool) -> Iterator[nn.Module]:
    steps = embedding.steps[0]
    for step in (*steps.filters, steps.scaling):
        if isinstance(step, FrameScaling):
            yield _FrameScaling(step)
        else:
            yield _Scaling(step) if isinstance(step, Scaling) else _Filter(step)
    yield _Windows(steps.window, (steps.width,) if steps.maps else steps.input_shape, causal)


def encoder_of(embedding: Embedding) -> nn.Sequential:
    """A copy of all that leads from the scaled windows or views to the factors."""
    return nn.Sequential(*_encoder(embedding))


def _encoder(embedding: Embedding) -> Iterator[nn.Module]:
    for one in embedding.steps[0].maps:
        yield (
            _affine(one.projection.numpy()) if isinstance(one, Whitening) else deepcopy(one.network)
        )
    yield deepcopy(embedding.critic.encoders[0])
    yield deepcopy(embedding.critic.head(0))
    yield _affine(embedding.readout, -embedding.centre @ embedding.readout)


def _affine(matrix: np.ndarray, offset: np.ndarray | None = None) -> nn.Linear:
    layer = nn.Linear(len(matrix), matrix.shape[1], bias=offset is not None, device="meta")
    layer.weight = nn.Parameter(torch.tensor(matrix.T.copy()).float())
    if offset is not None:
        layer.bias = nn.Parameter(torch.tensor(offset).float())
    return layer


def _positions(rows: Tensor) -> Tensor:
    """0, 1, 2 and so on. A trace would keep the length that `arange` was given."""
    return torch.ones_like(rows.flatten(1)[:, 0], dtype=torch.long).cumsum(0) - 1


class _Baselines(nn.Module):
    """As `preprocessing.baselines` has them, in float64."""

    def __init__(self, step: Baselines, causal: bool) -> None:
        super().__init__()
        self.causal, self.is_counts = causal, step.is_counts
        self.mean, self.glitch = (nn.Buffer(torch.tensor(x)) for x in (step.mean, step.glitch))

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.type_as(self.mean)
        counts = ((rows - torch.cat([rows[:1], rows])[:-1]).abs() <= self.glitch).type_as(rows)
        sums = (x.cumsum(0) if self.causal else x.sum(0) for x in (rows * counts, counts))
        return moved(rows, next(sums), next(sums), self.mean, self.is_counts)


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
        small = frames.type_as(self.mean).reshape(-1, *self.frame_shape)
        small = (avg_pool2d(small, self.block, ceil_mode=True) - self.mean) * self.scale
        return small.view(*frames.shape[:2], -1)


class _Views(nn.Module):
    """The past of each row and, unless it is causal, its future; in the networks' type."""

    def __init__(self, embedding: MultiscaleEmbedding, causal: bool) -> None:
        super().__init__()
        self.multiscale, self.n_views = embedding.multiscale, 1 if causal else 2
        self.one = nn.Buffer(torch.ones(()))  # follows `double` and `float` as the weights do

    def forward(self, rows: Tensor) -> Tensor:
        ends = 0, 0, 0, 0, self.multiscale.margin, self.multiscale.margin
        rows = rows.type_as(self.one)
        views = self.multiscale.views(pad(rows, ends), pad(torch.ones_like(rows[..., :1]), ends))
        return torch.stack([torch.cat(blocks, -1) for blocks in views[: self.n_views]])


class _Filter(nn.Module):
    """The three of `preprocessing.filters`, which feed the encoder in models of format 2."""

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
        return torch.stack(features, -1).flatten(-2)


def _trapezoid_mean(rows: Tensor, width: int) -> Tensor:
    """By running sums. A convolution would hold each row ``width`` times over."""
    short = max(1, width // 3)
    sums = torch.cat([torch.ones_like(rows[..., :1]), rows], -1)
    sums = pad(sums, (0, 0, 0, 0, width // 2, (width - 1) // 2))
    for size in (width - short + 1, short):
        totals = pad(sums.cumsum(0), (0, 0, 0, 0, 1, 0))
        sums = totals[size:] - totals[:-size]
    return sums[..., 1:] / sums[..., :1]


def _reflected(rows: Tensor, shift: int) -> Tensor:
    """The row so many later, where the recording is mirrored at its ends."""
    places = _positions(rows)
    last = places[-1]
    return rows[last - ((places + shift).remainder((2 * last).clamp(min=1)) - last).abs()]


class _Windows(nn.Module):
    """Each row with those around or before it, in the networks' type and the shape they take."""

    def __init__(self, window: int, shape: tuple[int, ...], causal: bool) -> None:
        super().__init__()
        self.shape, self.window = tuple(shape), window
        self.shifts = nn.Buffer(torch.arange(window) - (window - 1 if causal else window // 2))
        self.one = nn.Buffer(torch.ones(()))  # follows `double` and `float` as the weights do

    def forward(self, rows: Tensor) -> Tensor:
        if self.window > 1:
            places = _positions(rows)
            around = (places[:, None] + self.shifts).clamp(min=0).minimum(places[-1])
            rows = rows[around].transpose(1, 2)
        return rows.type_as(self.one).reshape(1, *rows.shape[:2], *self.shape)
