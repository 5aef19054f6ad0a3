"""Training on images as published: one loss, the paper's encoder, Adam, and the last state."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid._frames import Frames
from unbraid.experiments.frames.frame_cells import CONTR, KITTI, SLOWVAE, FrameCell
from unbraid.experiments.frames.slowvae import SlowVAE
from unbraid.experiments.recipes import run_to_the_end
from unbraid.experiments.setups import PAPER_LEARNING_RATE, paper_optimiser
from unbraid.losses import DeltaLoss
from unbraid.nn import KittiEncoder, ResNet18
from unbraid.training import (
    Adam,
    Optimiser,
    Stage,
    choose_device,
    default_torch_state,
    quickest_type,
)

KITTI_STEPS, KITTI_PAIRS = 300_000, 32
IDENT_STEPS, IDENT_PAIRS = 100_000, 512
# Beside the fast recipe, a baseline gets steps for about the default estimator's time, and the
# best of the rates that were tried for so few steps.
BRIEF = {SLOWVAE: (700, 1e-3), CONTR: (1200, 3e-4)}
_MOMENTS_FROM = 1000  # images

# From a number of pairs to their rows: the first halves, then the second ones.
Draw = Callable[[int], np.ndarray]


class LearnedBox(nn.Module):
    """Section 4.4: a sigmoid times a learned side b."""

    def __init__(self) -> None:
        super().__init__()
        self.side = nn.Parameter(torch.ones(()))

    def forward(self, codes: Tensor) -> Tensor:
        return self.side * codes.sigmoid()


def paper_stage(cell: FrameCell) -> Stage:
    steps, learning_rate = (
        KITTI_STEPS if cell.scenario == KITTI else IDENT_STEPS,
        PAPER_LEARNING_RATE,
    )
    if cell.recipe == "fast":
        steps, learning_rate = BRIEF[cell.loss]
    return Stage("paper", cell.steps or steps, learning_rate, 1000, warm_up=1, tolerance=math.inf)


@default_torch_state()
def train_as_published(
    cell: FrameCell, frames: Frames, draw: Draw
) -> tuple[Callable[[Frames], np.ndarray], int]:
    """Returns what gives the factors of any frames, and the number of steps."""
    device, generator = choose_device("auto"), torch.Generator().manual_seed(cell.seed)
    dtype = quickest_type(device) if cell.recipe == "fast" else torch.float32
    n_pairs = KITTI_PAIRS if cell.scenario == KITTI else IDENT_PAIRS
    mean, deviation = (0.0, 1.0) if cell.scenario == KITTI else _moments(frames)

    def prepared(some: Frames) -> Tensor:
        return torch.from_numpy((np.asarray(some, np.float32) - mean) / deviation).to(device)

    encoder, loss, trained, optimiser = _setup(cell, frames.frame_shape, generator, device)

    def losses() -> Iterator[Tensor]:
        while True:
            yield loss(prepared(frames[draw(n_pairs)]).to(dtype))

    stage = paper_stage(cell)
    run_to_the_end(stage, trained, optimiser, losses())
    trained.eval().requires_grad_(False)

    def factors(some: Frames) -> np.ndarray:
        chunks = [encoder(prepared(some[rows])) for rows in row_chunks(*some.shape)]
        return torch.cat(chunks).cpu().numpy()

    return factors, stage.steps


def _setup(
    cell: FrameCell, frame: tuple[int, ...], generator: torch.Generator, device: torch.device
) -> tuple[nn.Module, Callable[[Tensor], Tensor], nn.Module, Optimiser]:
    """The encoder, the loss of a batch, all that is trained, and its optimiser."""
    if cell.loss == SLOWVAE:
        vae = SlowVAE(cell.n_factors, generator).to(device)
        return vae, vae.loss, vae, Adam(vae.parameters())
    kind = KittiEncoder if cell.scenario == KITTI else ResNet18
    box = [LearnedBox()] if cell.output == "box" else []
    encoder = nn.Sequential(kind(frame, cell.n_factors, generator), *box)
    name = "infonce" if cell.loss == CONTR else cell.loss
    criterion = DeltaLoss(
        cell.n_factors, name, beta=cell.beta, offsets=cell.offsets, generator=generator
    )
    both = nn.ModuleList([encoder, criterion]).to(device)

    def loss(batch: Tensor) -> Tensor:
        return criterion(*encoder(batch).chunk(2))

    return encoder, loss, both, paper_optimiser(encoder, criterion)


def _moments(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Of each colour."""
    sample = np.asarray(frames[:_MOMENTS_FROM])[:, :, ::4, ::4].astype(np.float32)
    return sample.mean((0, 2, 3))[:, None, None], sample.std((0, 2, 3))[:, None, None].clip(1e-6)
