"""The training loop: stages of steps, with checks on held-out data between them."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from unbraid import _ranks
from unbraid._errors import DivergenceError, InputError
from unbraid.nn import compiled_networks
from unbraid.training.checkpoint import Checkpoint, State, Stateful
from unbraid.training.optimisers import Optimiser

_MARKS = ("first", "best", "kept", "last")


class Progress(NamedTuple):
    """The state of a fit at one check."""

    step: int
    total: int  # the most steps that the fit will take
    stage: str
    bits: float  # above chance, on held-out pairs
    training_bits: float  # the same measure on pairs that training sees


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    learning_rate: float
    check_every: int
    weight_decay: float = 0.0
    warm_up: int = 50  # the most steps over which the rate rises
    cool_down: float = 0.0  # the last share of the steps, over which the rate falls to zero
    # The stage ends in its latest state that is within this many held-out bits of the best.
    tolerance: float = 0.0
    shared_fall: float = 0.0  # and up to this many more, as far as the training bits fell too
    patience: float = math.inf  # stop after this many steps without such a state

    def learning_rate_at(self, step: int) -> float:
        warm = step / min(self.warm_up, 1 + self.steps // 5)
        cool = (self.steps - step + 1) / max(1, self.cool_down * self.steps)
        return self.learning_rate * min(1, warm, cool)


class Outcome(NamedTuple):
    first: Progress
    kept: Progress
    last: Progress


def diverged(symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {symptom}. Try loss='infonce', beta='auto' and encoder='auto', the "
        "most stable choices, and clip extreme outliers in the data."
    )


@contextmanager
def _minding_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Only CUDA has a type of error for it. The others are the CPU's and MPS's words.
        has_words = re.search("allocate memory|out of memory|Invalid buffer size", str(error))
        if not isinstance(error, torch.OutOfMemoryError) and not has_words:
            raise
        raise InputError(
            "A batch does not fit in the device's memory. Lower batch_size (--batch-size), or "
            "choose a smaller encoder, smaller frames or another device."
        ) from None


@dataclass(frozen=True)
class Callbacks:
    """Callbacks for progress and checkpoints."""

    on_progress: Callable[[Progress], None] | None = None
    checkpoint: Checkpoint | None = None

    def under_stage_name(self, stage: str) -> "Callbacks":
        """Callbacks that report every check under this stage name, for trial fits and further
        runs."""
        show = self.on_progress
        return Callbacks(
            show and (lambda check: show(check._replace(stage=stage))), self.checkpoint
        )


class Source(Protocol):
    """The source of the batches, whose state goes into checkpoints. In the middle of a stage
    (``midway``) that includes the current pool of pairs."""

    def state(self, midway: bool) -> State: ...

    def restore(self, state: State) -> None: ...


@dataclass
class _Run:
    """How far a stage has come."""

    first: Progress
    best: Progress
    kept: Progress
    last: Progress
    kept_state: dict[str, Tensor]
    done: int = 0
    loss_sum: Tensor | float = 0.0  # looked at only in checks, so that a GPU need not wait


class Trainer:
    """Runs stages one after another, and counts their steps against one budget."""

    def __init__(
        self, total: int, callbacks: Callbacks | None = None, source: Source | None = None
    ) -> None:
        self.total = total
        self.step = 0
        self.history: list[Progress] = []
        self.callbacks, self._source = callbacks or Callbacks(), source

    def branch(self) -> "Trainer":
        """One that goes on from here, for a try whose steps count only if it is `adopt`ed."""
        other = Trainer(self.total, self.callbacks, self._source)
        other.adopt(self)
        return other

    def adopt(self, other: "Trainer") -> None:
        self.step, self.history = other.step, list(other.history)

    def run(
        self,
        stage: Stage,
        model: nn.Module,
        optimiser: Optimiser,
        losses: Iterator[Tensor],
        evaluate: Callable[[], tuple[float, float]],
    ) -> Outcome:
        """Take an optimiser step for each of ``losses``. ``evaluate`` gives the held-out and the
        training bits at each check."""
        checkpoint = self.callbacks.checkpoint
        if checkpoint is None:
            return self._advance(stage, None, model, optimiser, losses, evaluate, lambda _: None)
        assert self._source is not None
        assert isinstance(optimiser, Stateful)
        source, begun = self._source, len(self.history)

        def state(**more: Any) -> State:
            place = {"stage": stage.name, "steps": stage.steps, "step": self.step}
            parts = {"model": model.state_dict(), "source": source.state("run" in more)}
            return deepcopy(place | parts | {"checks": self.history[begun:]} | more)

        def between_steps(run: _Run) -> None:
            if checkpoint.is_due():
                checkpoint.keep(state(run=vars(run), optimiser=optimiser.state()))

        run = None
        if saved := checkpoint.recall(stage.name, stage.steps):
            self.step = saved["step"]
            self.history += [Progress(*check) for check in saved["checks"]]
            model.load_state_dict(saved["model"])
            source.restore(deepcopy(saved["source"]))
            if "diverged" in saved:
                raise DivergenceError(saved["diverged"])
            if "outcome" in saved:
                return Outcome(*(Progress(*check) for check in saved["outcome"]))
            optimiser.restore(deepcopy(saved["optimiser"]))
            marks = {name: Progress(*saved["run"][name]) for name in _MARKS}
            run = _Run(**saved["run"] | marks)
        with checkpoint.in_stage():
            try:
                outcome = self._advance(
                    stage, run, model, optimiser, losses, evaluate, between_steps
                )
            except DivergenceError as error:  # a recipe may go on without this stage
                checkpoint.finish(state(diverged=str(error)))
                raise
            checkpoint.finish(state(outcome=outcome))
        return outcome

    @compiled_networks()
    def _advance(
        self,
        stage: Stage,
        run: _Run | None,
        model: nn.Module,
        optimiser: Optimiser,
        losses: Iterator[Tensor],
        evaluate: Callable[[], tuple[float, float]],
        between_steps: Callable[[_Run], None],
    ) -> Outcome:
        if run is None:
            first = self._check(stage, model, evaluate)
            run = _Run(first, first, first, first, deepcopy(model.state_dict()))
        while run.done < stage.steps and run.last.step - run.kept.step < stage.patience:
            between_steps(run)
            run.done, self.step = run.done + 1, self.step + 1
            with _minding_memory():
                loss = next(losses)
                loss.backward()
            _ranks.average_gradients(model.parameters())
            optimiser.step(stage.learning_rate_at(run.done), stage.weight_decay)
            run.loss_sum = run.loss_sum + loss.detach()
            if run.done % stage.check_every and run.done < stage.steps:
                continue
            last = run.last = self._check(stage, model, evaluate, float(run.loss_sum))
            best = run.best = max(run.best, last, key=lambda check: check.bits)
            excused = min(max(best.training_bits - last.training_bits, 0), stage.shared_fall)
            if last.bits >= best.bits - stage.tolerance - excused:
                run.kept, run.kept_state = last, deepcopy(model.state_dict())
        model.load_state_dict(run.kept_state)
        return Outcome(run.first, run.kept, run.last)

    def _check(
        self,
        stage: Stage,
        model: nn.Module,
        evaluate: Callable[[], tuple[float, float]],
        loss: float = 0.0,
    ) -> Progress:
        _ranks.copy_from_first_rank(model)
        with torch.no_grad(), _minding_memory():
            loss, scores = _ranks.from_first_rank((loss, evaluate()))
        if not all(map(math.isfinite, (loss, *scores))):
            raise diverged(f"the loss was NaN or infinite by step {self.step}")
        progress = Progress(self.step, self.total, stage.name, *scores)
        self.history.append(progress)
        if self.callbacks.on_progress is not None:
            self.callbacks.on_progress(progress)
        return progress
