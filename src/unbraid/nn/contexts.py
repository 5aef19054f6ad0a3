"""CPC's causal context models. Each takes encodings and a state, and gives contexts and a state."""

from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, pad


class Recurrent(nn.Module):
    """A GRU over (batch, frames, width)."""

    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.gru, self.width = nn.GRU(n_inputs, width, batch_first=True), width

    def forward(self, z: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.gru(z, state)


class MaskedRows(nn.Module):
    """PixelCNN's vertical stack over (batch, rows, columns, width): no place sees a row below it.

    Each block is a 3 x 3 convolution whose last row is masked, and so not stored.
    """

    def __init__(self, n_inputs: int, width: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_inputs, width)
        self.down = nn.ModuleList(nn.Linear(width, hidden) for _ in range(depth))
        self.masked = nn.ModuleList(
            nn.Conv2d(hidden, hidden, (2, 3), padding=(0, 1)) for _ in range(depth)
        )
        self.up = nn.ModuleList(nn.Linear(hidden, width) for _ in range(depth))
        self.width = width

    def forward(self, z: Tensor, state: None = None) -> tuple[Tensor, None]:
        maps = self.first(z)
        for down, masked, up in zip(self.down, self.masked, self.up, strict=True):
            thin = pad(gelu(down(layer_norm(maps, maps.shape[-1:]))), (0, 0, 0, 0, 1, 0))
            maps = maps + up(gelu(masked(thin.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)))
        return layer_norm(maps, maps.shape[-1:]).relu(), None
