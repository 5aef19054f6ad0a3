"""The encoder, loss and optimiser for training with one loss: our own, or Appendix C's."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.experiments.cells import ORIGINAL_SCL, Cell
from unbraid.ica.encoders import build_encoders, choose_architecture
from unbraid.losses import DeltaLoss
from unbraid.nn import Head
from unbraid.stats import moments
from unbraid.training import (
    Adam,
    Optimiser,
    Soap,
    Stage,
    Together,
    choose_device,
)

CURVE_POINTS = 10
PAPER_LEARNING_RATE, PAPER_OFFSETS_LEARNING_RATE = 1e-4, 1e-2
# For up to ten factors, and beta from 1 up. Chosen on the simple box and the cube grid.
ALONE_STEPS, ALONE_BATCH, ALONE_LEARNING_RATE = 2500, 512, 8e-3
LEVELS_SPEEDUP = 6  # c and the scales have several nats to go, and the encoder bends while they lag
CLIPPED_AT = 8  # times the mean size of the embedding's gradient


class Setup(NamedTuple):
    encoder: nn.Module
    criterion: DeltaLoss
    optimiser: Optimiser
    stage: Stage
    batch_size: int


def paper_setup(cell: Cell, generator: torch.Generator) -> Setup:
    """Appendix C. The distance is the process's own, so beta and sigma are both given."""
    n = cell.n_factors
    (encoder,) = build_encoders([choose_architecture("paper", [n], n)], (), generator)
    if cell.maps_offsets and cell.scenario == "simple-box":  # section 4.1: Z is the unit box
        encoder = nn.Sequential(encoder, nn.Sigmoid())
    device = choose_device("auto")
    encoder, criterion = encoder.to(device), _paper_criterion(cell, generator).to(device)
    steps, batch_size = (300_000, 5120) if n <= 10 else (800_000, 4096)
    steps, batch_size = cell.steps or steps, cell.batch_size or batch_size
    every = max(1, steps // CURVE_POINTS)
    stage = Stage("paper", steps, PAPER_LEARNING_RATE, every, warm_up=1, tolerance=math.inf)
    return Setup(encoder, criterion, paper_optimiser(encoder, criterion), stage, batch_size)


def paper_optimiser(encoder: nn.Module, criterion: DeltaLoss) -> Optimiser:
    offsets = [value for name, value in criterion.named_parameters() if name != "c"]
    others = [*encoder.parameters(), *([] if criterion.c is None else [criterion.c])]
    return Together(
        (Adam(others), 1), (Adam(offsets), PAPER_OFFSETS_LEARNING_RATE / PAPER_LEARNING_RATE)
    )


def alone_setup(cell: Cell, channels: np.ndarray, generator: torch.Generator) -> Setup:
    """The fast encoder and optimiser from random weights, with no stage that would help the loss.

    ``channels`` is a sample, by which the input is whitened.
    """
    n = cell.n_factors
    whiten = Head(n)
    whiten.follow_with(channels.mean(0), moments.whitening(channels))
    (fast,) = build_encoders([choose_architecture("fast", [n], n)], (), generator)
    nn.init.orthogonal_(fast.get_parameter("shortcut.weight"), 1, generator)
    encoder = nn.Sequential(whiten, fast, *([ClippedGradient()] if cell.beta < 1 else []))
    if cell.loss == ORIGINAL_SCL:
        criterion = _original_scl(n)
    else:
        criterion = DeltaLoss(
            n,
            cell.loss,
            beta=cell.beta,
            offsets=cell.offsets,
            learn_scale=True,
            steady=True,
            generator=generator,
        )
        # So wide at first that unrelated rows are a nat or two apart.
        nn.init.constant_(criterion.get_parameter("log_scale"), math.log(3 / n) / cell.beta - 0.7)
    named = dict(criterion.named_parameters())
    levels = [named.pop(name) for name in ("c", "log_scale") if name in named]
    optimiser = Together(
        (Soap(encoder.parameters()), 1),
        (Soap(named.values(), rotate=False), 1),
        (Soap(levels, rotate=False), LEVELS_SPEEDUP),
    )
    more = 1 / min(1, cell.beta)  # under 1, the loss has many shallow minima
    steps = cell.steps or round(ALONE_STEPS * max(1, n / 10) * more)
    learning_rate = ALONE_LEARNING_RATE * min(1, 10 / n) ** 0.5 * more
    stage = Stage("alone", steps, learning_rate, 1000, cool_down=0.6, tolerance=math.inf)
    return Setup(encoder, criterion, optimiser, stage, cell.batch_size or ALONE_BATCH)


class ClippedGradient(nn.Module):
    """Passes values on as they are. For beta under 1, whose slope is infinite at a tie."""

    def forward(self, z: Tensor) -> Tensor:
        def clipped(gradient: Tensor) -> Tensor:
            most = CLIPPED_AT * gradient.abs().mean()
            return gradient.clamp(-most, most)

        if z.requires_grad:
            z.register_hook(clipped)
        return z


def _original_scl(n_factors: int) -> DeltaLoss:
    return DeltaLoss(n_factors, "scl", offsets="none", similarity="dot")


def _paper_criterion(cell: Cell, generator: torch.Generator) -> DeltaLoss:
    if cell.loss == ORIGINAL_SCL:
        return _original_scl(cell.n_factors)
    return DeltaLoss(
        cell.n_factors,
        cell.loss,
        beta=cell.beta,
        offsets=cell.offsets,
        temperature=cell.width**cell.beta,
        generator=generator,
    )
