"""Training on images as published: one loss, the paper's encoder, Adam, and the last state.

The recipe "alone" is the same with our encoder and optimiser, and so takes minutes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid._frames import Frames
from unbraid.experiments.frames.frame_cells import CONTR, KITTI, SLOWVAE, FrameCell
from unbraid.experiments.frames.slowvae import SlowVAE
from unbraid.experiments.recipes import run_to_the_end
from unbraid.experiments.setups import PAPER_LEARNING_RATE, paper_optimiser
from unbraid.ica.encoders import build_encoders, choose_architecture
from unbraid.losses import DeltaLoss
from unbraid.training import (
    Adam,
    Optimiser,
    Soap,
    Stage,
    Together,
    choose_device,
    default_torch_state,
    quickest_type,
)

KITTI_STEPS, KITTI_PAIRS = 300_000, 32
IDENT_STEPS, IDENT_PAIRS = 100_000, 512
ALONE = Stage("alone", 6000, 5e-3, 1000, cool_down=0.3, tolerance=math.inf)
ALONE_SIDE, SIDE_SLOWDOWN = 3.0, 0.12  # the box starts at about a third of its best side
# Beside the fast recipe, a baseline gets steps for about the default estimator's time, and the
# best of the rates that were tried for so few steps.
BRIEF = {SLOWVAE: (700, 1e-3), CONTR: (1200, 3e-4)}
_MOMENTS_FROM = 1000  # images

# From a number of pairs to their rows: the first halves, then the second ones.
Draw = Callable[[int], np.ndarray]


class LearnedBox(nn.Module):
    """Section 4.4: a sigmoid times a learned side b.

    It starts too tight for the pairs, so the factors' cube turns until its corners fill the box's.
    A side that grows quickly leaves them no reason to.
    """

    def __init__(self, side: float) -> None:
        super().__init__()
        self.side = nn.Parameter(torch.tensor(side))

    def forward(self, codes: Tensor) -> Tensor:
        return self.side * codes.sigmoid()


def paper_stage(cell: FrameCell) -> Stage:
    if cell.recipe == "alone":
        return replace(ALONE, steps=cell.steps or ALONE.steps)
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
    dtype = torch.float32 if cell.recipe == "paper" else quickest_type(device)
    n_pairs = cell.batch_size or (KITTI_PAIRS if cell.scenario == KITTI else IDENT_PAIRS)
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
    preset = "fast" if cell.recipe == "alone" else "kitti" if cell.scenario == KITTI else "resnet18"
    architecture = choose_architecture(preset, frame, cell.n_factors, has_many_frames=True)
    box = (
        [LearnedBox(ALONE_SIDE if cell.recipe == "alone" else 1.0)] if cell.output == "box" else []
    )
    encoder = nn.Sequential(*build_encoders([architecture], (), generator), *box)
    name = "infonce" if cell.loss == CONTR else cell.loss
    criterion = DeltaLoss(
        cell.n_factors, name, beta=cell.beta, offsets=cell.offsets, generator=generator
    )
    both = nn.ModuleList([encoder, criterion]).to(device)

    def loss(batch: Tensor) -> Tensor:
        return criterion(*encoder(batch).chunk(2))

    if cell.recipe == "alone":
        sides = [(Soap(one.parameters()), SIDE_SLOWDOWN) for one in box]
        networks = Soap([*encoder[0].parameters(), *criterion.parameters()])
        return encoder, loss, both, Together((networks, 1), *sides)
    return encoder, loss, both, paper_optimiser(encoder, criterion)


def _moments(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Of each colour."""
    sample = np.asarray(frames[:_MOMENTS_FROM])[:, :, ::4, ::4].astype(np.float32)
    return sample.mean((0, 2, 3))[:, None, None], sample.std((0, 2, 3))[:, None, None].clip(1e-6)
