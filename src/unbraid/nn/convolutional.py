"""The encoders for frames. Each takes (batch, colours, height, width).

Given frames in bfloat16, they convolve in that type; their last layers stay in float32.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn

from unbraid.nn.layers import convolution, dense

_FIRST_MAP = 16  # the side of the fast encoder's first feature map, about
_LOOKS = 2  # keypoints at which the features themselves are read, besides their mean


class KeypointEncoder(nn.Module):
    """A few convolutions, pooled into where each feature is and how much of it there is.

    Where the usual encoder flattens its last map, and must learn every look at every place, this
    one gives each of its keypoints a softmax over places (Levine et al. 2016). So it needs far
    fewer frames. A linear map reads the outputs off; with ``hidden`` units, a network adds to it.
    """

    places: Tensor

    def __init__(
        self,
        frame: Sequence[int],
        n_outputs: int,
        width: int,
        depth: int,
        keypoints: int,
        hidden: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        colours, *extents = frame
        stride = max(1, round(math.sqrt(math.prod(extents)) / _FIRST_MAP))
        strides = [min(stride, extent) for extent in extents]
        kernel = [one + 2 for one in strides]
        self.first = convolution(colours, width // 2, kernel, strides, 1, generator)
        self.second = convolution(width // 2, width, 3, 2, 1, generator)
        self.blocks = nn.ModuleList(
            convolution(width, width, 3, 1, 1, generator) for _ in range(depth)
        )
        self.attention = convolution(width, keypoints, 1, 1, 0, generator, bias=False)
        ticks = [
            _ticks((extent // one + 1) // 2) for extent, one in zip(extents, strides, strict=True)
        ]
        self.register_buffer("places", torch.cartesian_prod(*ticks), persistent=False)
        pooled = 2 * keypoints + (1 + _LOOKS) * width
        self.shortcut = dense(pooled, n_outputs, generator, bias=False)
        self.top: nn.Sequential | None = None
        if hidden:
            self.top = nn.Sequential(
                dense(pooled, hidden, generator),
                nn.ReLU(),
                dense(hidden, hidden, generator),
                nn.ReLU(),
                dense(hidden, n_outputs, generator, bias=False, gain=0),
            )

    def forward(self, frames: Tensor) -> Tensor:
        return self.read(self.pool(frames))

    def pool(self, frames: Tensor) -> Tensor:
        """Each keypoint's row and column, then the features' means and their values at two."""
        with in_the_type_of(frames):
            maps = self.second(self.first(_colours_last(frames)).relu_()).relu_()
            for block in self.blocks:
                maps = maps + block(maps).relu_()
            weights = self.attention(maps).flatten(2).float().softmax(2)
            evenly = torch.full_like(weights[:, :1], 1 / len(self.places))
            looks = torch.cat([evenly, weights[:, :_LOOKS]], dim=1) @ maps.flatten(2).mT
        return torch.cat([(weights @ self.places).flatten(1), looks.flatten(1).float()], dim=1)

    def read(self, pooled: Tensor) -> Tensor:
        return self.shortcut(pooled) + (0 if self.top is None else self.top(pooled))

    def readout_penalty(self, pooled: Tensor) -> Tensor:
        """A penalty that is 0 if each output of the linear map uses only keypoints' rows, only
        their columns, or only appearance features."""
        centred, end = (pooled - pooled.mean(0)).detach(), 2 * self.attention.out_channels
        kinds = slice(0, end, 2), slice(1, end, 2), slice(end, None)
        parts = torch.stack([centred[:, kind] @ self.shortcut.weight[:, kind].T for kind in kinds])
        sizes = (parts.square().mean(1) + 1e-12).sqrt()
        return (sizes.sum(0) / sizes.norm(dim=0) - 1).sum()

    @torch.no_grad()
    def start_unmixed(self) -> None:
        """Make the outputs, in turn, a keypoint's row, a keypoint's column and a feature's mean."""
        weight, end = self.shortcut.weight.zero_(), 2 * self.attention.out_channels
        for at, row in enumerate(weight):
            row[(2 * at, 2 * at + 1, end + at % self.attention.in_channels)[at % 3]] = 1

    @torch.no_grad()
    def follow_with(self, matrix: Tensor) -> None:
        """From now on give ``outputs @ matrix``, which may have another width."""
        for layer in (self.shortcut, *list(self.top or [])[-1:]):
            layer.weight = nn.Parameter(matrix.T @ layer.get_parameter("weight"))

    @torch.no_grad()
    def widen(self, n_outputs: int, generator: torch.Generator) -> None:
        """Start anew with so many outputs."""
        weight = self.shortcut.weight
        self.follow_with(weight.new_zeros(len(weight), n_outputs))
        self.shortcut.weight.copy_(dense(weight.shape[1], n_outputs, generator).weight)


def _ticks(count: int) -> Tensor:
    """Evenly spaced, with about unit variance."""
    return ((torch.arange(count) + 0.5) / count - 0.5) * 12**0.5


def in_the_type_of(frames: Tensor) -> AbstractContextManager[object]:
    if frames.dtype != torch.bfloat16:
        return nullcontext()
    # Within any outer autocast, even one that is off, the cache would keep the first weights.
    return torch.autocast(frames.device.type, torch.bfloat16, cache_enabled=False)


def _colours_last(frames: Tensor) -> Tensor:
    """In memory only. Convolutions on a CPU are much faster so."""
    return frames.contiguous(memory_format=torch.channels_last)


class _Stacked(nn.Module):
    def __init__(self, convolutions: Sequence[nn.Module], top: Sequence[nn.Module]) -> None:
        super().__init__()
        self.convolutions, self.top = nn.Sequential(*convolutions), nn.Sequential(*top)

    def forward(self, frames: Tensor) -> Tensor:
        with in_the_type_of(frames):
            features = self.convolutions(_colours_last(frames))
        return self.top(features.flatten(1).float())


class KittiEncoder(_Stacked):
    """The paper's encoder for KITTI Masks. Its fifth kernel covers the rest: 4 at 64 pixels."""

    WIDTHS, HIDDEN, SMALLEST = (32, 32, 64, 64), 256, 16

    def __init__(self, frame: Sequence[int], n_outputs: int, generator: torch.Generator) -> None:
        colours, *extents = frame
        rest = [extent // self.SMALLEST for extent in extents]
        layers = [
            *(convolution(a, b, 4, 2, 1, generator) for a, b in pairwise((colours, *self.WIDTHS))),
            convolution(self.WIDTHS[-1], self.HIDDEN, rest, 1, 0, generator),
        ]
        rectified = [part for layer in layers for part in (layer, nn.ReLU(inplace=True))]
        super().__init__(rectified, [dense(self.HIDDEN, n_outputs, generator)])


class ResNet18(_Stacked):
    """He et al. 2016, then as in the paper on 3DIdent: 10n units, a leaky ReLU and the output."""

    def __init__(self, frame: Sequence[int], n_outputs: int, generator: torch.Generator) -> None:
        widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
        convolutions = [
            *_normed(frame[0], widths[0], 7, 2, generator),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *(_Block(n_in, n_out, generator) for n_in, n_out in pairwise(widths)),
            nn.AdaptiveAvgPool2d(1),
        ]
        hidden = dense(widths[-1], 10 * n_outputs, generator), nn.LeakyReLU()
        super().__init__(convolutions, [*hidden, dense(10 * n_outputs, n_outputs, generator)])


class _Block(nn.Module):
    """Two convolutions and a way around them. A block that widens also halves the map."""

    def __init__(self, n_in: int, n_out: int, generator: torch.Generator) -> None:
        super().__init__()
        stride = 1 if n_in == n_out else 2
        self.through = nn.Sequential(
            *_normed(n_in, n_out, 3, stride, generator),
            nn.ReLU(inplace=True),
            *_normed(n_out, n_out, 3, 1, generator),
        )
        self.around = nn.Sequential(*(_normed(n_in, n_out, 1, 2, generator) if stride > 1 else ()))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.through(maps) + self.around(maps)).relu_()


def _normed(
    n_in: int, n_out: int, kernel: int, stride: int, generator: torch.Generator
) -> list[nn.Module]:
    layer = convolution(n_in, n_out, kernel, stride, kernel // 2, generator, bias=False)
    return [layer, nn.BatchNorm2d(n_out)]
