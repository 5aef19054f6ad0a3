"""The stream of training losses, and the held-out scores that judge it."""

import math
from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

from unbraid.ica._axes import Halves
from unbraid.ica._critic import SCORED_PAIRS, Critic
from unbraid.ica._frontend import Inputs
from unbraid.ica._steadying import TEMPERING, sharpness, steady_loss
from unbraid.sampling import Batch, Pairs, neighbourhood_batches, uniform_batches
from unbraid.training import diverged

HELD_OUT_SHARE = 0.1
SAMPLE_PAIRS = 20_000  # for the linear algebra between stages
POOL_PAIRS = 2**17  # among which neighbourhoods are found


class Objective:
    """The pairs of one fit, split into training pairs and held-out blocks of time."""

    def __init__(
        self, inputs: Inputs, pairs: Pairs, batch_size: int, rng: np.random.Generator
    ) -> None:
        self.inputs, self.batch_size, self.rng = inputs, batch_size, rng
        self.training, held_out = pairs.split(HELD_OUT_SHARE)
        self.held_out = held_out.sample(SCORED_PAIRS, rng)
        # Blocks of the same kind, so that the two scores differ by overfitting alone.
        share = len(held_out) / len(self.training)
        self._seen = self.training.split(share)[1].sample(SCORED_PAIRS, rng)
        self.sample = self.training.sample(SAMPLE_PAIRS, rng)
        # Whether pairs are so close that a random batch holds few negatives to learn from.
        self.close = False

    def embed(self, critic: Critic, batch: Batch) -> tuple[Tensor, Tensor]:
        return critic.embed(self.inputs, batch.first), critic.embed(self.inputs, batch.second)

    def halves(self, critic: Critic) -> Halves:
        """The embedded sample of training pairs."""
        first, second = (z.cpu().double().numpy() for z in self.embed(critic, self.sample))
        if not np.isfinite([first, second]).all():
            raise diverged("the encoder gave NaN or infinity")
        return first, second

    def input_halves(self) -> Halves:
        """As many training pairs as fit in a little memory, as the encoder gets them."""
        batch = self.training.sample(2**24 // self.inputs.width, self.rng)
        first, second = (self.inputs(rows).cpu().double().numpy() for rows in batch)
        return first, second

    def evaluate(self, critic: Critic) -> tuple[float, float]:
        """Bits on the held-out pairs, and on training pairs."""
        held_out, seen = (
            critic.bits(*self.embed(critic, b), b) for b in (self.held_out, self._seen)
        )
        self.close = self.close or held_out > math.log2(self.batch_size) / 2
        return held_out, seen

    def losses(self, critic: Critic, frozen: bool, tempered: bool) -> Iterator[Tensor]:
        """Losses of fresh batches; with a ``frozen`` encoder, for the criterion alone."""
        critic.train()
        for batch in self.batches(critic):
            rows = np.concatenate(batch)
            z = critic.embed(self.inputs, rows) if frozen else critic(self.inputs(rows))
            delta = critic.contrast(z[: len(batch.first)], z[len(batch.first) :], batch)
            name = critic.criterion.loss
            loss = steady_loss(name, delta)
            yield loss + TEMPERING[name] * sharpness(delta) if tempered and self.close else loss

    def batches(self, critic: Critic) -> Iterator[Batch]:
        def place(rows: np.ndarray) -> np.ndarray:
            assert critic.criterion.log_scale is not None
            scale = critic.criterion.log_scale.detach().exp()
            return (critic.embed(self.inputs, rows) * scale).cpu().numpy()

        # Batch norm would take its statistics from the neighbourhood instead of the data.
        normed = any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in critic.modules())
        anywhere = uniform_batches(self.training, self.batch_size, self.rng)
        nearby = neighbourhood_batches(self.training, self.batch_size, place, POOL_PAIRS, self.rng)
        while True:
            yield next(nearby if self.close and not normed else anywhere)
