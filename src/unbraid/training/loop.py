"""The training loop: stages of steps, with checks on held-out data between them."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unbraid._errors import DivergenceError
from unbraid.training.optimisers import Optimiser


class Progress(NamedTuple):
    """The state of a fit at one check."""

    step: int
    total: int  # where the fit expects to end
    stage: str
    bits: float  # above chance, on held-out pairs
    training_bits: float  # the same measure on pairs that training sees


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    rate: float
    check_every: int
    weight_decay: float = 0.0
    warm_up: int = 50  # the most steps over which the rate rises
    cool_down: float = 0.0  # the last share of the steps, over which the rate falls to zero
    # The stage ends in its latest state that is within this many held-out bits of the best.
    tolerance: float = 0.0
    shared_fall: float = 0.0  # and up to this many more, as far as the training bits fell too
    patience: float = math.inf  # stop after this many steps without such a state

    def rate_at(self, step: int) -> float:
        warm = step / min(self.warm_up, 1 + self.steps // 5)
        cool = (self.steps - step + 1) / max(1, self.cool_down * self.steps)
        return self.rate * min(1, warm, cool)


class Outcome(NamedTuple):
    first: Progress
    kept: Progress
    last: Progress


def diverged(symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {symptom}. Try loss='infonce', beta='auto' and encoder='auto', the "
        "most stable choices, and clip extreme outliers in the data."
    )


class Trainer:
    """Runs stages one after another, and counts their steps against one budget."""

    def __init__(self, total: int, on_progress: Callable[[Progress], None] | None) -> None:
        self.total = total
        self.step = 0
        self.history: list[Progress] = []
        self._on_progress = on_progress

    def run(
        self,
        stage: Stage,
        model: nn.Module,
        optimiser: Optimiser,
        losses: Iterator[Tensor],
        evaluate: Callable[[], tuple[float, float]],
    ) -> Outcome:
        """Step down ``losses``. ``evaluate`` gives held-out and training bits."""
        first = kept = last = self._check(stage, evaluate)
        best, kept_state = first, deepcopy(model.state_dict())
        loss_sum: Tensor | float = 0.0  # looked at only in checks, so that a GPU need not wait
        for step in range(1, stage.steps + 1):
            loss = next(losses)
            loss.backward()
            optimiser.step(stage.rate_at(step), stage.weight_decay)
            loss_sum = loss_sum + loss.detach()
            self.step += 1
            if step % stage.check_every and step < stage.steps:
                continue
            last = self._check(stage, evaluate, float(loss_sum))
            best = max(best, last, key=lambda check: check.bits)
            excused = min(max(best.training_bits - last.training_bits, 0), stage.shared_fall)
            if last.bits >= best.bits - stage.tolerance - excused:
                kept, kept_state = last, deepcopy(model.state_dict())
            if last.step - kept.step >= stage.patience:
                break
        model.load_state_dict(kept_state)
        return Outcome(first, kept, last)

    def _check(
        self, stage: Stage, evaluate: Callable[[], tuple[float, float]], loss: float = 0.0
    ) -> Progress:
        with torch.no_grad():
            scores = evaluate()
        if not all(map(math.isfinite, (loss, *scores))):
            raise diverged(f"the loss was NaN or infinite by step {self.step}")
        progress = Progress(self.step, self.total, stage.name, *scores)
        self.history.append(progress)
        if self._on_progress is not None:
            self._on_progress(progress)
        return progress
