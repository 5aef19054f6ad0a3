"""Training a network on the one loop, and scoring it on held-out stretches."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid import _ranks
from unbraid._checks import quoted
from unbraid._errors import InputError, UnbraidWarning
from unbraid.cpc._batches import Batch, Stretches, split
from unbraid.cpc._modality import Items, Modality
from unbraid.cpc._network import Network
from unbraid.cpc._prediction import Scores, Sequences, scores
from unbraid.training import (
    Adam,
    Callbacks,
    Optimiser,
    Progress,
    Soap,
    Stage,
    State,
    Together,
    Trainer,
    quickest_type,
    reseed,
    to_device,
)

CHECKED_BATCHES, SCORED_BATCHES = 4, 16
TOLERANCE = 0.1  # bits; features go on improving after the held-out bound has stopped
OTHER_LOSSES_SLOWDOWN = 0.5


@dataclass
class Task:
    modality: Modality
    items: Items
    network: Network
    negatives: str
    groups: np.ndarray  # of each item, numbered
    rng: np.random.Generator

    def state(self, midway: bool) -> State:
        return {"rng": self.rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]

    def stretches(self) -> tuple[Stretches, Stretches]:
        lengths, noun = self.modality.lengths(self.items, self.network.encoder), self.modality.noun
        training, held_out = split(lengths, self.network.design.window, self.rng)
        if not len(training) or not len(held_out):
            raise InputError(
                f"The {noun} are too few or too short to predict from and to check that: the "
                f"longest of {len(lengths)} has {lengths.max()} steps. {self.modality.if_too_short}"
            )
        if short := self.too_short():
            warnings.warn(
                f"{len(short)} of {len(lengths)} {noun} are too short to predict from. They get "
                f"features, but are not trained on: {quoted(short)}.",
                UnbraidWarning,
                stacklevel=5,
            )
        return training, held_out

    def too_short(self) -> list[str]:
        lengths = self.modality.lengths(self.items, self.network.encoder)
        return [self.items.names[at] for at in np.flatnonzero(lengths < 2).tolist()]

    def draw(self, stretches: Stretches, rng: np.random.Generator) -> Batch:
        design = self.network.design
        return stretches.draw(design.batch_size, design.window, self.negatives, self.groups, rng)

    def sequences(self, batch: Batch) -> Sequences:
        network, count = self.network, int(batch.lengths.max())
        device = network.predictor.maps.weight.device
        is_mixed = self.modality.in_mixed_precision and device.type == "cuda"
        is_mixed = is_mixed and quickest_type(device) == torch.bfloat16

        def both(some: np.ndarray) -> Tensor:
            which, starts = batch.items[some], batch.starts[some]
            pieces = self.modality.pieces(self.items, which, starts, count, network.encoder)
            pieces = tuple(to_device(piece, device) for piece in pieces)
            with torch.autocast(device.type, torch.bfloat16, is_mixed, cache_enabled=False):
                return torch.cat(network(pieces)[:2], dim=-1).float()

        outputs = _ranks.in_shares(both, np.arange(len(batch.items)))
        z, contexts = outputs.split([network.encoder.width, network.context.width], dim=-1)
        return Sequences(z, contexts, batch.lengths, batch.pools)

    def losses(self, stretches: Stretches, name: str) -> Iterator[Tensor]:
        while True:
            # Dropout takes no generator. Seeded at each step, it has no state to save.
            reseed(int(self.rng.integers(2**63)), self.network.predictor.maps.weight.device)
            self.network.train()
            batch = self.sequences(self.draw(stretches, self.rng))
            yield self.network.predictor.loss(
                batch, name, self.network.design.most_contexts, self.rng
            )

    @torch.no_grad()
    def scores(self, stretches: Stretches, n_batches: int) -> Scores:
        """On the same batches each time."""
        network, rng = self.network.eval(), np.random.default_rng(0)
        batches = (self.sequences(self.draw(stretches, rng)) for _ in range(n_batches))
        most = network.design.most_contexts
        contrasts = [one for b in batches for one in network.predictor.contrasts(b, most, rng)]
        return scores(contrasts, network.design.ahead)


def train(task: Task, loss: str, callbacks: Callbacks) -> tuple[Scores, list[Progress]]:
    design, (training, held_out) = task.network.design, task.stretches()
    learning_rate = design.rate * (
        1 if loss == "infonce" or design.is_paper else OTHER_LOSSES_SLOWDOWN
    )
    every = int(np.clip(design.steps // 20, 25, 1000))
    stage = Stage(
        "predict", design.steps, learning_rate, every, design.weight_decay, tolerance=math.inf
    )
    if not design.is_paper:
        stage = replace(stage, cool_down=0.6, tolerance=TOLERANCE, patience=6 * every)

    def evaluate() -> tuple[float, float]:
        first, second = (task.scores(one, CHECKED_BATCHES).bits for one in (held_out, training))
        return first, second

    trainer = Trainer(design.steps, callbacks, task)
    trainer.run(
        stage, task.network, _optimiser(task.network), task.losses(training, loss), evaluate
    )
    return task.scores(held_out, SCORED_BATCHES), trainer.history


def _optimiser(network: Network) -> Optimiser:
    if network.design.is_paper:
        return Adam(network.parameters())
    # Few rows of a table of words have a gradient, so turning all of it would be a waste.
    embeddings = [part.weight for part in network.modules() if isinstance(part, torch.nn.Embedding)]
    rest = Soap(
        one for one in network.parameters() if not any(one is embedding for embedding in embeddings)
    )
    return Together((rest, 1), (Soap(embeddings, rotate=False), 1))
