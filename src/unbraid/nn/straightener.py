"""An invertible network whose Jacobian's determinant is cheap, so that it has a likelihood."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from unbraid.nn.layers import Head, dense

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


class Coupling(nn.Module):
    """Scales and shifts each axis by a function of those before it, as in a masked autoregressive
    flow (Papamakarios et al. 2017). It starts as the identity."""

    sees: Tensor
    moves: Tensor

    def __init__(self, width: int, hidden: int, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.inner = dense(width, hidden, generator)
        self.outer = dense(hidden, 2 * width, generator, bias=False, gain=0)
        # The last axis that each hidden unit sees. One that saw fewer would have little to tell.
        last, axes = (
            (torch.arange(hidden) % max(1, width - 1)).clamp(min=width // 4),
            torch.arange(width),
        )
        self.register_buffer("sees", (last[:, None] >= axes).float(), persistent=False)
        self.register_buffer("moves", (axes[:, None] > last).float().repeat(2, 1), persistent=False)

    def forward(self, inputs: Tensor, n_measured: int = 0) -> tuple[Tensor, Tensor | float]:
        """As `Bends.forward`."""
        hidden = silu(linear(inputs, self.inner.weight * self.sees, self.inner.bias))
        scales, shifts = linear(hidden, self.outer.weight * self.moves).chunk(2, -1)
        scales = scales.tanh()
        return inputs * scales.exp() + shifts, n_measured and scales[
            -n_measured:
        ].sum() / n_measured


class Straightener(nn.Module):
    """Bends, and an affine map that is set in closed form. With ``hidden`` units, a coupling
    follows every two."""

    def __init__(self, width: int, depth: int, hidden: int = 0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Coupling(width, hidden) if hidden and at % 3 == 2 else Bends(width)
            for at in range(depth)
        )
        self.head = Head(width)

    @property
    def has_couplings(self) -> bool:
        return any(isinstance(layer, Coupling) for layer in self.layers)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.bend(inputs)[0])

    def bend(self, inputs: Tensor, n_measured: int = 0) -> tuple[Tensor, Tensor | float]:
        log_volume: Tensor | float = 0.0
        for layer in self.layers:
            inputs, change = layer(inputs, n_measured)
            log_volume = log_volume + change
        return inputs, log_volume
