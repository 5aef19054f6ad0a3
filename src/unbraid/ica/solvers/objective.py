"""The stream of training losses, and the held-out scores that judge it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from unbraid import _ranks
from unbraid.data import Batch, Pairs, uniform_batches
from unbraid.ica.critic import SCORED_PAIRS, Critic
from unbraid.ica.frames.inputs import FrameInputs
from unbraid.ica.gaussian_critic import SlowFeatures
from unbraid.ica.inputs import Inputs, inputs_of
from unbraid.ica.solvers.problem import Problem
from unbraid.losses._steadying import STEADY
from unbraid.stats.moments import Halves, gaussian_information
from unbraid.training import State, diverged, quickest_type

SAMPLE_PAIRS, SAMPLE_FRAMES = 20_000, 8192  # pairs for the linear algebra between stages


def encoder_inputs(problem: Problem) -> list[Inputs]:
    """For each side."""
    device = problem.context.device
    found = [inputs_of(side.steps, side.data, device) for side in problem.sides]
    if problem.settings.preset:
        quick = quickest_type(device)
        found = [replace(i, dtype=quick) if isinstance(i, FrameInputs) else i for i in found]
    return [found[0], *(replace(second, start=len(problem.pairs)) for second in found[1:])]


class Objective:
    """The pairs of one fit: those for training, and those in held-out blocks of time."""

    def __init__(
        self,
        sides: list[Inputs],
        split: tuple[Pairs, Pairs],
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.sides = sides  # the inputs of both halves, or of each
        self.batch_size, self.rng, self.device = batch_size, rng, sides[0].device
        self.training, held_out = split
        self.held_out = held_out.sample(SCORED_PAIRS, rng)
        # Blocks of the same kind, so that the two scores differ by overfitting alone.
        share = len(held_out) / len(self.training)
        self.seen = self.training.split(min(1, share))[1].sample(SCORED_PAIRS, rng)
        self.has_frames = any(len(side.shape) > 1 for side in sides)
        self.sample = self.training.sample(SAMPLE_FRAMES if self.has_frames else SAMPLE_PAIRS, rng)

    def state(self, midway: bool) -> State:
        return {"rng": self.rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]

    def embed(self, critic: Critic, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.has_frames and self.training.ordered:  # where most rows are in two pairs
            rows, places = np.unique(np.concatenate(batch), return_inverse=True)
            z, z_tilde = critic.embed(self.sides[0], rows, side=0)[places].chunk(2)
            return z, z_tilde
        z = critic.embed(self.sides[0], batch.first, side=0)
        return z, critic.embed(self.sides[-1], batch.second, side=1)

    def halves(self, critic: Critic, batch: Batch | None = None) -> Halves:
        """Both halves of some pairs, embedded; by default of the fixed sample of training pairs."""
        first, second = (z.cpu().double().numpy() for z in self.embed(critic, batch or self.sample))
        if not np.isfinite([first, second]).all():
            raise diverged("the encoder gave NaN or infinity")
        return first, second

    def input_halves(self) -> Halves:
        """As many training pairs as fit in a little memory, as the encoders get them."""
        width = max(64, *(side.width for side in self.sides))
        batch = self.training.sample(2**24 // width, self.rng)
        first, second = self.sides[0](batch.first), self.sides[-1](batch.second)
        return first.cpu().double().numpy(), second.cpu().double().numpy()

    def stretch(self, halves: Halves, loss: str) -> np.ndarray:
        """For each axis, the factor by which training lengthens its steps."""
        return np.ones(halves[0].shape[1])

    def batches(self, critic: Critic, frozen: bool = False) -> Iterator[Batch]:
        return uniform_batches(self.training, self.batch_size, self.rng)

    def criterion_losses(self, critic: Critic, tempered: bool) -> Iterator[Tensor]:
        """Losses of fresh batches, with frozen encoders."""
        equation = STEADY[critic.eval().criterion.loss]
        for batch in self.batches(critic, frozen=True):
            yield equation(critic.contrast(*self.embed(critic, batch), batch))

    def evaluate(self, critic: Critic) -> tuple[float, float]:
        """Bits on the held-out pairs, and on training pairs."""
        held_out, seen = (
            critic.bits(*self.embed(critic, b), b) for b in (self.held_out, self.seen)
        )
        return held_out, seen

    def evaluate_as_gaussian(self, critic: Critic) -> tuple[float, float]:
        """`evaluate` under a Gaussian critic, for stages that do not train the criterion."""
        embed = partial(self.halves, critic)
        return self.gaussian_bits(SlowFeatures.fit(embed(self.seen)), embed)

    def gaussian_information(self, embed: Callable[[Batch], Halves]) -> float:
        """The bits that an embedding's held-out halves would share if they were Gaussian. Unlike a
        score, this has no ceiling, and so it tells good fits of many factors apart."""
        return _ranks.from_first_rank(float(gaussian_information(*embed(self.held_out)).sum()))

    def gaussian_bits(
        self, linear: SlowFeatures, embed: Callable[[Batch], Halves]
    ) -> tuple[float, float]:
        """Of these slow features of an embedding: on the held-out pairs, and on training pairs."""
        held_out, seen = (
            float(linear.bits_of_pairs(embed(batch), batch, self.training.window).mean())
            for batch in (self.held_out, self.seen)
        )
        return held_out, seen
