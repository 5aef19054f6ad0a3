"""An invertible network whose Jacobian's determinant is cheap, so that it has a likelihood."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from unbraid.nn.layers import Head

SHARPEST_BEND = 0.95  # the slopes on a bend's two sides are 1 - this and 1 + this
FIRST_LOG_ROUNDING = -2.0


class Bends(nn.Module):
    """A square linear map, then a hyperbola on each axis: two slopes with a rounded corner.

    It starts as the identity.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.whiten = Head(width)
        self.weight = nn.Parameter(torch.eye(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.angle = nn.Parameter(torch.zeros(width))
        self.log_rounding = nn.Parameter(torch.full((width,), FIRST_LOG_ROUNDING))

    def forward(self, inputs: Tensor, n_measured: int = 0) -> tuple[Tensor, Tensor | float]:
        """Also the mean log volume change at the last ``n_measured`` rows, up to a constant."""
        weight = self.weight @ self.whiten.weight
        axes = linear(inputs, weight, self.weight @ self.whiten.bias + self.bias)
        bend = SHARPEST_BEND * (2 * self.angle).tanh()
        size = (axes.square() + self.log_rounding.exp()).sqrt()
        outputs = axes + bend * size
        if not n_measured:
            return outputs, 0.0
        slopes = 1 + bend * axes[-n_measured:] / size[-n_measured:]
        return outputs, slopes.log().sum() / n_measured + self.weight.slogdet().logabsdet


class Straightener(nn.Module):
    """Layers of bends, and an affine map that is set in closed form."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Bends(width) for _ in range(depth))
        self.head = Head(width)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.bend(inputs)[0])

    def bend(self, inputs: Tensor, n_measured: int = 0) -> tuple[Tensor, Tensor | float]:
        log_volume: Tensor | float = 0.0
        for layer in self.layers:
            inputs, change = layer(inputs, n_measured)
            log_volume = log_volume + change
        return inputs, log_volume
