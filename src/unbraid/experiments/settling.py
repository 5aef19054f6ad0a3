"""Training on until the offsets have settled, which takes far more evidence than the factors do.

Offsets vary by tenths of a nat, mostly within a step of a wall. Appendix C's networks can hold that
shape, but do not find it in thousands of steps: the loss hardly changes if a function is added to
alpha and taken from alpha-tilde. So here one network gives their sum and another their difference,
and both are of ReLUs, which find sharp edges sooner. The offsets also take up any stretch that is
left in the embedding, so a third network corrects that.
"""

import math
from copy import deepcopy
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.datasets import Mixing, Process
from unbraid.experiments.cells import Cell
from unbraid.experiments.recipes import Trained, run_to_the_end
from unbraid.losses._module import learned_contrast
from unbraid.losses._steadying import STEADY, bounded_scl
from unbraid.nn import FastEncoder
from unbraid.training import Soap, Stage, Together, default_torch_state

PAIRS, BATCH, STEPS, LEARNING_RATE = 2**23, 2048, 9000, 1.5e-3
# The sum is well determined, and a high rate only adds noise to it. Chosen on the four scenarios.
DIFFERENCE_SPEEDUP, CORRECTION_SLOWDOWN = 4, 0.2
WIDTH, DEPTH = 32, 2


class Combined(nn.Module):
    """``both + sign * difference``, from (B, n) to (B,)."""

    def __init__(self, both: nn.Module, difference: nn.Module, sign: int) -> None:
        super().__init__()
        self.both, self.difference, self.sign = both, difference, sign

    def forward(self, z: Tensor) -> Tensor:
        return (self.both(z) + self.sign * self.difference(z))[:, 0]


@default_torch_state()
def settled(
    cell: Cell, trained: Trained, process: Process, mixing: Mixing, rng: np.random.Generator
) -> Trained:
    """With new offset networks, trained by the cell's own loss on fresh pairs."""
    criterion, n = deepcopy(trained.criterion).requires_grad_(), trained.criterion.n_components
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))

    def network(start: Tensor) -> nn.Module:
        made = FastEncoder(n, len(start), WIDTH, WIDTH, DEPTH, generator)
        made.shortcut.weight.detach().copy_(start)
        return made

    both, difference, correction = map(network, (*torch.zeros(2, 1, n), torch.eye(n)))
    if criterion.alpha is None:
        criterion.add_module("alpha_tilde", nn.Sequential(both, nn.Flatten(0)))
    else:
        criterion.add_module("alpha", Combined(both, difference, 1))
        criterion.add_module("alpha_tilde", Combined(both, difference, -1))
    steps, batch_size = cell.steps or STEPS, cell.batch_size or BATCH
    size = min(PAIRS, steps * batch_size)
    pairs = torch.stack([trained.embed(mixing(half)) for half in process.pairs(size, rng)])
    batches = (pairs[:, rng.integers(size, size=batch_size)].flatten(0, 1) for _ in count())
    deltas = (learned_contrast(criterion, *correction(batch).chunk(2)) for batch in batches)
    optimiser = Together(
        (Soap([*both.parameters(), *criterion.parameters(recurse=False)]), 1),
        (Soap(difference.parameters()), DIFFERENCE_SPEEDUP),
        (Soap(correction.parameters()), CORRECTION_SLOWDOWN),
    )
    stage = Stage("offsets", steps, LEARNING_RATE, 1000, cool_down=0.8, tolerance=math.inf)
    parts = nn.ModuleList([criterion, correction])
    loss = bounded_scl if criterion.loss == "scl" else STEADY[criterion.loss]
    run_to_the_end(stage, parts, optimiser, map(loss, deltas))
    parts.requires_grad_(False)

    def embed(channels: np.ndarray) -> Tensor:
        return correction(trained.embed(channels))

    return Trained(lambda x: embed(x).numpy(), embed, criterion, trained.steps + steps)
