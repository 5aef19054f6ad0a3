"""The steps from scaled windows to the encoder's input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unbraid.nn import Straightener
from unbraid.preprocessing.scaling import SAMPLE_CELLS
from unbraid.preprocessing.step import Step
from unbraid.stats.moments import leading_axes, principal_axes, whitened_axes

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


@dataclass(frozen=True)
class Whitening(Step):
    """The principal components, strongest first, each with a variance of nearly 1."""

    kind = "whitening"

    projection: Tensor  # (window * channels, directions)

    @classmethod
    def fit(
        cls,
        every: Callable[[int], Iterator[Tensor]],
        n_rows: int,
        rounding: Tensor,
        least: int,
    ) -> tuple[Self, int]:
        """Also the rank, which is exact up to ``least``. At least so many directions stay.

        ``every(k)`` gives every k-th scaled window, in chunks. ``rounding`` bounds the variance
        that its float type alone gives each of their columns.
        """
        width, most = len(rounding), max(MOST_DIRECTIONS, least)
        if width <= WIDEST_EXACT:
            products, count = torch.zeros(width, width, dtype=torch.float64), 0
            # Where only the strongest directions stay, float32 is exact enough for a chunk's sums.
            dtype = torch.float32 if width > 2 * most else torch.float64
            for windows in every(1 + n_rows * width**2 // 2**36):
                lines = windows.to(dtype).numpy()
                products += torch.from_numpy(lines.T @ lines)  # NumPy computes only one triangle
                count += len(windows)
            rounding = rounding + width * torch.finfo(dtype).eps * (dtype == torch.float32)
            axes = principal_axes((products / count).numpy())
        else:
            stride = 1 + n_rows // max(SAMPLE_CELLS // width, 4 * most)
            axes = leading_axes(torch.cat(list(every(stride))).double().numpy(), most)
        variances, directions = axes
        noise = RANK_TOLERANCE * variances[0] + rounding.numpy() @ directions**2
        real = np.flatnonzero(variances > noise)
        return cls.of(variances[real[:most]], directions[:, real[:most]], n_rows), len(real)

    @classmethod
    def of(cls, variances: np.ndarray, directions: np.ndarray, n_rows: int) -> Self:
        floor = float(np.clip(FLOOR_FACTOR * len(variances) / n_rows, *FLOOR_RANGE))
        return cls(torch.tensor(whitened_axes(variances, directions, floor)).float().contiguous())

    @property
    def directions(self) -> Tensor:
        """The principal axes, as columns of unit length."""
        return self.projection / self.projection.norm(dim=0)

    @property
    def deviations(self) -> np.ndarray:
        """What each principal component has been divided by."""
        return 1 / self.projection.norm(dim=0).double().numpy()

    def transform(self, windows: Tensor) -> Tensor:
        return windows @ self.projection


@dataclass(frozen=True)
class Straightening(Step):
    """An invertible network that a stage of the fit has trained. It is frozen, and on the CPU."""

    kind = "straightening"

    network: Straightener

    def transform(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def state(self, prefix: str = "") -> dict[str, Tensor]:
        return self.network.state_dict(prefix=prefix)

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        n_bends, width = sum(name.endswith(".angle") for name in state), len(state["head.bias"])
        hidden = len(state.get("layers.2.inner.bias", ()))
        n_couplings = n_bends // 2 if hidden else 0
        needed = ((n_bends + 1) * width + n_couplings * hidden) * width
        if needed > sum(tensor.numel() for tensor in state.values()):
            raise ValueError("the straightener lacks weights")
        network = Straightener(width, n_bends + n_couplings, hidden)
        network.requires_grad_(False).load_state_dict(state)
        return cls(network)
