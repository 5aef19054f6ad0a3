"""CPC's encoder for sound and other signals: (batch, samples, channels) to (batch, frames, width).

Nothing here pads or mixes the items of a batch. So a frame depends on ``reach`` samples alone, and
a signal can be cut anywhere between frames.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, gelu, layer_norm

QUIET = 1e-5  # the least energy of a band, for sound of unit variance


def mel_edges(rate: int, n_bands: int) -> np.ndarray:
    """In cycles a sample. Band k rises from edge k to k + 1, and falls to k + 2."""
    mels = np.linspace(math.log1p(20 / 700), math.log1p(rate / 2 / 700), n_bands + 2)
    return 700 * np.expm1(mels) / rate


class _Bands(nn.Module):
    """The logarithm of the energy in each band, standardised as it was before training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, n_bands: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.n_bands, self.kernel, self.stride = n_bands, kernel, stride
        self.register_buffer("mean", torch.zeros(n_bands))
        self.register_buffer("deviation", torch.ones(n_bands))

    def forward(self, samples: Tensor) -> Tensor:
        energies = self.energies(samples[..., 0].unfold(1, self.kernel, self.stride))
        return ((energies + QUIET).log() - self.mean) / self.deviation

    def energies(self, windows: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def calibrate(self, windows: Tensor) -> None:
        logs = (self.energies(windows) + QUIET).log()
        self.mean.copy_(logs.mean(0))
        self.deviation.copy_(logs.std(0, correction=0).clamp(min=0.5))


class LogMel(_Bands):
    triangles: Tensor

    def __init__(self, rate: int, n_bands: int, kernel: int, stride: int) -> None:
        super().__init__(n_bands, kernel, stride)
        self.size = 2 ** math.ceil(math.log2(kernel))
        edges = torch.as_tensor(mel_edges(rate, n_bands), dtype=torch.float32)
        bins = torch.arange(self.size // 2 + 1)[:, None] / self.size
        rising, falling = ((bins - end) / (edges[1:-1] - end) for end in (edges[:-2], edges[2:]))
        self.register_buffer("triangles", torch.minimum(rising, falling).clamp(min=0) / kernel)

    def energies(self, windows: Tensor) -> Tensor:
        taper = torch.hann_window(self.kernel, periodic=False, device=windows.device)
        spectrum = torch.fft.rfft(windows * taper, self.size)
        return (spectrum.real.square() + spectrum.imag.square()) @ self.triangles


class LearnedBands(_Bands):
    """A strided convolution of the waveform, learned from random filters. Each four give an energy,
    so they can learn to ignore the phase, and the logarithm tames speech's range of loudness."""

    def __init__(self, rate: int, n_bands: int, kernel: int, stride: int) -> None:
        super().__init__(n_bands, kernel, stride)
        self.filters = nn.Linear(kernel, 4 * n_bands, bias=False)

    def energies(self, windows: Tensor) -> Tensor:
        taper = torch.hann_window(self.kernel, periodic=False, device=windows.device)
        filters = self.filters.weight * taper
        # Pre-emphasis, without which the loud low tones leak into every band.
        filters = filters - 0.97 * filters.roll(-1, 1)
        return (windows @ filters.T).square().unflatten(-1, (4, -1)).sum(-2)


FRONT_ENDS = {"log-mel": LogMel, "filters": LearnedBands}


class SignalEncoder(nn.Module):
    """An optional front end, then strided convolutions. Each frame is normalised by itself."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        kernels: Sequence[int],
        strides: Sequence[int],
        front: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.front: _Bands | None = None
        self.hop = self.reach = 1
        if front is not None:
            sizes = {name: size for name, size in front.items() if name != "kind"}
            self.front = FRONT_ENDS[front["kind"]](**sizes)
            channels, self.reach, self.hop = (
                self.front.n_bands,
                self.front.kernel,
                self.front.stride,
            )
        self.layers = nn.ModuleList()
        for width, kernel, stride in zip(widths, kernels, strides, strict=True):
            self.layers.append(nn.Conv1d(channels, width, kernel, stride))
            channels, self.reach, self.hop = (
                width,
                self.reach + (kernel - 1) * self.hop,
                self.hop * stride,
            )
        self.width = channels

    def forward(self, samples: Tensor) -> Tensor:
        maps = samples if self.front is None else self.front(samples)
        for at, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Conv1d)
            maps = gelu(maps) if at else maps
            # As an image of one row, the channels can stay last, which is much faster on a CPU.
            image = maps.contiguous()[:, None].permute(0, 3, 1, 2)
            maps = conv2d(image, layer.weight[:, :, None], layer.bias, (1, *layer.stride))[
                :, :, 0
            ].mT
            maps = layer_norm(maps, maps.shape[-1:]) if at or len(self.layers) == 1 else maps
        return maps
