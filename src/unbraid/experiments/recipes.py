"""The ways to train a cell: the estimator's stages, or one loss alone, our way or Appendix C's."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.data import Recordings
from unbraid.datasets import Mixing, Process
from unbraid.experiments.cells import DEFAULT, ORIGINAL_SCL, Cell
from unbraid.experiments.parts import PARTS, solvers_with
from unbraid.experiments.setups import ALONE_BATCH, ALONE_STEPS, alone_setup, paper_setup
from unbraid.ica import ContrastiveICA
from unbraid.losses import DeltaLoss
from unbraid.metrics import mcc
from unbraid.training import (
    Callbacks,
    Optimiser,
    Progress,
    Stage,
    Trainer,
    default_torch_state,
    to_device,
)

PAIRS = 2**18  # for up to ten factors, and in proportion for more

CURVE_SAMPLES = 10_000


class Trained(NamedTuple):
    factors: Callable[[np.ndarray], np.ndarray]  # from channels
    embed: Callable[[np.ndarray], Tensor]  # from channels to what the criterion takes
    criterion: DeltaLoss
    steps: int
    curve: Sequence[float] = ()  # the MCC on the way, which training does not see


def train(cell: Cell, process: Process, mixing: Mixing, rng: np.random.Generator) -> Trained:
    if cell.recipe == "fast" and cell.loss != ORIGINAL_SCL:
        return _with_the_estimator(cell, process, mixing, rng)
    return _with_one_loss(cell, process, mixing, rng)


def _with_the_estimator(
    cell: Cell, process: Process, mixing: Mixing, rng: np.random.Generator
) -> Trained:
    model = ContrastiveICA(cell.n_factors, max_steps=cell.steps or "auto", random_state=cell.seed)
    if cell.loss != DEFAULT:
        model.set_params(loss=cell.loss, beta=cell.beta, offsets=cell.offsets)
    if cell.without:
        model._solvers = solvers_with(PARTS[cell.without])
    first, second = _mixed_pairs(process, mixing, _n_pairs(cell), rng)
    embedding = model.fit_pairs(first, second, shared=True)._model.embedding

    def embed(channels: np.ndarray) -> Tensor:
        return embedding.codes(Recordings(channels), np.arange(len(channels)))

    return Trained(model.transform, embed, embedding.critic.criterion, model.n_steps_)


def run_to_the_end(
    stage: Stage,
    model: nn.Module,
    optimiser: Optimiser,
    losses: Iterator[Tensor],
    callbacks: Callbacks | None = None,
) -> None:
    """With nothing held out, the loop's checks look only for divergence."""
    Trainer(stage.steps, callbacks).run(stage, model, optimiser, losses, lambda: (0, 0))


@default_torch_state()
def _with_one_loss(
    cell: Cell, process: Process, mixing: Mixing, rng: np.random.Generator
) -> Trained:
    """From the first step to the last, which is kept whatever it scores."""
    generator = torch.Generator().manual_seed(cell.seed)
    if cell.recipe == "paper":
        setup = paper_setup(cell, generator)
        batches = (_mixed_pairs(process, mixing, setup.batch_size, rng) for _ in count())
    else:
        drawn = min(2 * _n_pairs(cell), (cell.steps or ALONE_STEPS) * ALONE_BATCH)
        pairs = _mixed_pairs(process, mixing, drawn, rng)
        setup = alone_setup(cell, pairs[0, :20_000].astype(np.float64), generator)
        batches = (pairs[:, rng.integers(drawn, size=setup.batch_size)] for _ in count())
    encoder, criterion = setup.encoder, setup.criterion
    device = next(encoder.parameters()).device
    codes = (encoder(to_device(np.concatenate(batch), device)) for batch in batches)
    both, curve = nn.ModuleList([encoder, criterion]), []

    @torch.no_grad()
    def note_score(progress: Progress) -> None:
        true = process.sample(CURVE_SAMPLES, cell.seed)
        found = encoder.eval()(to_device(mixing(true).astype(np.float32), device)).cpu().numpy()
        encoder.train()
        if progress.step and np.isfinite(found).all():
            curve.append(round(100 * mcc(true, found), 3))

    callbacks = Callbacks(note_score if cell.recipe == "paper" else None)
    losses = (criterion(*z.chunk(2)) for z in codes)
    run_to_the_end(setup.stage, both, setup.optimiser, losses, callbacks)
    encoder.cpu().eval().requires_grad_(False)

    def embed(channels: np.ndarray) -> Tensor:
        return encoder(torch.from_numpy(channels).float())

    return Trained(lambda x: embed(x).numpy(), embed, criterion.cpu(), setup.stage.steps, curve)


def _n_pairs(cell: Cell) -> int:
    return PAIRS * max(10, cell.n_factors) // 10


def _mixed_pairs(
    process: Process, mixing: Mixing, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Of shape (2, size, channels)."""
    pairs = np.empty((2, size, process.space.n_factors), np.float32)
    for start in range(0, size, PAIRS):
        pairs[:, start : start + PAIRS] = mixing(process.pairs(min(PAIRS, size - start), rng))
    return pairs
