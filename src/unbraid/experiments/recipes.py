"""The ways to train a cell: the estimator's stages, or one loss alone, our way or Appendix C's."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.data import Recordings
from unbraid.datasets import Mixing, Process
from unbraid.experiments.cells import DEFAULT, ORIGINAL_SCL, Cell
from unbraid.ica import ContrastiveICA
from unbraid.ica._encoders import build_encoders, choose_architecture
from unbraid.ica.analysis import _axes
from unbraid.losses import DeltaLoss
from unbraid.metrics import mcc
from unbraid.nn import Head
from unbraid.training import (
    Adam,
    Callbacks,
    Optimiser,
    Progress,
    Soap,
    Stage,
    Together,
    Trainer,
    choose_device,
    default_torch_state,
    to_device,
)

PAIRS = 2**18  # for up to ten factors, and in proportion for more

CURVE_POINTS, CURVE_SAMPLES = 10, 10_000
PAPER_LEARNING_RATE, PAPER_OFFSETS_LEARNING_RATE = 1e-4, 1e-2
# For up to ten factors, and beta from 1 up. Chosen on the simple box and the cube grid.
ALONE_STEPS, ALONE_BATCH, ALONE_LEARNING_RATE = 2500, 512, 8e-3
LEVELS_SPEEDUP = 6  # c and the scales have several nats to go, and the encoder bends while they lag
CLIPPED_AT = 8  # times the mean size of the embedding's gradient


class Trained(NamedTuple):
    factors: Callable[[np.ndarray], np.ndarray]  # from channels
    embed: Callable[[np.ndarray], Tensor]  # from channels to what the criterion takes
    criterion: DeltaLoss
    steps: int
    curve: Sequence[float] = ()  # the MCC on the way, which training does not see


def train(cell: Cell, process: Process, mixing: Mixing, rng: np.random.Generator) -> Trained:
    if cell.loss == DEFAULT or (cell.recipe == "fast" and cell.loss != ORIGINAL_SCL):
        return _with_the_estimator(cell, process, mixing, rng)
    return _with_one_loss(cell, process, mixing, rng)


def _with_the_estimator(
    cell: Cell, process: Process, mixing: Mixing, rng: np.random.Generator
) -> Trained:
    model = ContrastiveICA(cell.n_factors, max_steps=cell.steps or "auto", random_state=cell.seed)
    if cell.loss != DEFAULT:
        model.set_params(loss=cell.loss, beta=cell.beta, offsets=cell.offsets)
    without = frozenset([cell.without] if cell.without else [])
    halves = list(process.pairs(_n_pairs(cell), rng))
    for at in (0, 1):  # each replaces its factors, to save memory
        halves[at] = mixing(halves[at]).astype(np.float32)
    model._fit_pairs(halves[0], halves[1], True, Callbacks(), without)

    def embed(channels: np.ndarray) -> Tensor:
        return model._model.embed(Recordings(channels), np.arange(len(channels)))

    return Trained(model.transform, embed, model._model.critic.criterion, model.n_steps_)


def run_to_the_end(
    stage: Stage,
    model: nn.Module,
    optimiser: Optimiser,
    losses: Iterator[Tensor],
    callbacks: Callbacks | None = None,
) -> None:
    """With nothing held out, the loop's checks look only for divergence."""
    Trainer(stage.steps, callbacks).run(stage, model, optimiser, losses, lambda: (0, 0))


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
    whiten.follow_with(channels.mean(0), _axes.whitening(channels))
    (fast,) = build_encoders([choose_architecture("fast", [n], n)], (), generator)
    nn.init.orthogonal_(fast.get_parameter("shortcut.weight"), 1, generator)
    encoder = nn.Sequential(whiten, fast, *([ClippedGradient()] if cell.beta < 1 else []))
    if cell.loss == ORIGINAL_SCL:
        criterion = _original_scl(n)
    else:
        options: dict[str, Any] = {"offsets": cell.offsets, "steady": cell.without != "steadying"}
        criterion = DeltaLoss(
            n, cell.loss, beta=cell.beta, learn_scale=True, generator=generator, **options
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
