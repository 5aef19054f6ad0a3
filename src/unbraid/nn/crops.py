"""CPC's encoders for images: (batch, colours, side, side) to (batch, rows, columns, width).

Each vector is of one crop alone. A crop is a quarter of the side, and overlaps the next by half.
"""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm

GRID = 7


class CropEncoder(nn.Module):
    """Two convolutions without padding, which together cover just a crop, then residual blocks.

    Neighbouring crops share the first one's work, as it runs over the whole image.
    """

    def __init__(self, colours: int, side: int, stem: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(colours, stem, side // 8, side // 16)
        self.second = nn.Conv2d(stem, width, 3, 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))
            for _ in range(depth)
        )
        self.width = width

    def forward(self, images: Tensor) -> Tensor:
        colours_last = images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        maps = self.second(gelu(self.first(colours_last))).permute(0, 2, 3, 1).contiguous()
        for block in self.blocks:
            maps = maps + block(maps)
        return layer_norm(maps, maps.shape[-1:])


class CropResNet(nn.Module):
    """ResNet-v2 (He et al. 2016) without batch norm, to the mean of its last map."""

    def __init__(self, colours: int, side: int, depths: Sequence[int]) -> None:
        super().__init__()
        self.crop, width = side // 4, 64
        layers: list[nn.Module] = [nn.Conv2d(colours, width, 7, 2, 3), nn.MaxPool2d(3, 2, 1)]
        for stage, depth in enumerate(depths):
            for block in range(depth):
                layers.append(_Bottleneck(width, 256 << stage, 2 if stage and not block else 1))
                width = 256 << stage
        self.layers, self.width = nn.Sequential(*layers), width

    def forward(self, images: Tensor) -> Tensor:
        crops = images.unfold(2, self.crop, self.crop // 2).unfold(3, self.crop, self.crop // 2)
        maps = self.layers(crops.permute(0, 2, 3, 1, 4, 5).flatten(0, 2))
        return maps.relu().mean((2, 3)).view(len(images), GRID, GRID, -1)


class _Bottleneck(nn.Module):
    def __init__(self, n_in: int, n_out: int, stride: int) -> None:
        super().__init__()
        thin = n_out // 4
        self.through = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(n_in, thin, 1),
            nn.ReLU(),
            nn.Conv2d(thin, thin, 3, stride, 1),
            nn.ReLU(),
            nn.Conv2d(thin, n_out, 1),
        )
        self.around = nn.Identity() if n_in == n_out else nn.Conv2d(n_in, n_out, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return self.through(maps) + self.around(maps)
