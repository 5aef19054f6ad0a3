"""What one stage of a fit hands to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid.data import Batch, Recordings
from unbraid.ica._critic import Critic
from unbraid.ica._encoders import Architecture, Traits, traits_of
from unbraid.ica.analysis._axes import Halves
from unbraid.ica.fit.budget import auto_steps, auto_steps_on_frames
from unbraid.ica.fit.objective import Objective
from unbraid.ica.fit.settings import Method, Settings
from unbraid.preprocessing import Preprocessing, Whitening
from unbraid.training import Callbacks, Outcome, Soap, Stage, Trainer

# With close pairs the score is near its ceiling, and tempering moves it by more than progress does:
NOISE_WHEN_CLOSE = 0.2
# Tempering can cost this much more, but then it costs the training pairs as much:
SHARED_FALL = 1.0
THE_DATA = "the data"  # what messages call a single modality


class Side(NamedTuple):
    """The data that one encoder gets. A fit has one side, or two for pairs of two modalities."""

    name: str  # in messages
    features: Recordings
    steps: Preprocessing
    whitening: Whitening | None = None  # of the scaled windows, whether or not the steps end in it

    def halves(self, batch: Batch, reduced: Callable[[np.ndarray], np.ndarray]) -> Halves:
        """The scaled windows of some pairs, ``reduced`` to fewer columns a chunk at a time."""

        def half(rows: np.ndarray) -> np.ndarray:
            chunks = (rows[one] for one in row_chunks(len(rows), self.steps.width))
            lines = [reduced(self.steps.scaled(self.features, one).numpy()) for one in chunks]
            return np.vstack(lines, dtype=np.float64)

        return half(batch.first), half(batch.second)

    def whitened(self) -> "Side":
        maps = () if self.whitening is None else (self.whitening,)
        return self._replace(steps=replace(self.steps, maps=maps))


@dataclass(frozen=True)
class State:
    """What a stage gets and returns. The networks, the random generators and the trainer's count of
    steps change in place; all else is replaced."""

    settings: Settings
    method: Method
    sides: Sequence[Side]
    objective: Objective
    generator: torch.Generator
    trainer: Trainer
    check_every: int
    tuning_steps: int  # that each fit of the criterion alone takes
    # These are empty until a stage sets them.
    architectures: Sequence[Architecture] = ()
    encoders: Sequence[nn.Module] = ()
    critic: Critic = cast(Critic, None)  # noqa: RUF009
    schedule: Stage = cast(Stage, None)  # noqa: RUF009 (the rate and decay that suit the data)
    decoder: nn.Module = cast(nn.Module, None)  # noqa: RUF009
    readout: np.ndarray | None = None  # a last turn of the embedding, which the loss does not see
    is_linear: bool = False
    is_final: bool = False  # no further training is worth its steps

    @classmethod
    def first(
        cls,
        settings: Settings,
        method: Method,
        sides: Sequence[Side],
        objective: Objective,
        generator: torch.Generator,
        callbacks: Callbacks,
        steps: int | None = None,
    ) -> Self:
        """``steps`` takes the place of the budget that the size of the data gives."""
        n_pairs, n_inputs = len(objective.training), max(side.width for side in objective.sides)
        if objective.has_frames:
            usual = auto_steps_on_frames(n_pairs, settings.n_components)
        else:
            usual = auto_steps(n_pairs, n_inputs, settings.n_components)
        budget = steps or settings.max_steps or usual
        rarest = 400 if objective.has_frames else 150
        every = int(np.clip(n_pairs // objective.batch_size, 25, rarest))
        trainer = Trainer(budget, callbacks, objective)
        tuning = min(100, budget // 25)
        return cls(settings, method, sides, objective, generator, trainer, every, tuning)

    @property
    def traits(self) -> list[Traits]:
        """Of each encoder."""
        return [traits_of(one) for one in self.architectures]

    @property
    def is_straightened(self) -> bool:
        return len(self.sides[0].steps.maps) > 1

    def left(self, tunings: int) -> int:
        """The steps that remain in the budget, after reserving so many tunings of the criterion."""
        return self.trainer.total - self.trainer.step - tunings * self.tuning_steps

    def train(self, stage: Stage) -> Outcome:
        """The encoders and the criterion together."""
        if self.objective.close:
            stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, shared_fall=SHARED_FALL)
        losses = self.objective.losses(self.critic, frozen=False, tempered=True)
        return self.run(stage, self.critic, losses)

    def run(self, stage: Stage, trained: nn.Module, losses: Iterator[Tensor]) -> Outcome:
        """``trained`` is the critic, or the part of it that may change."""
        optimiser = Soap(trained.parameters(), rotate="soap" not in self.settings.without)
        evaluate = partial(self.objective.evaluate, self.critic)
        return self.trainer.run(stage, self.critic, optimiser, losses, evaluate)
