"""The stream of training losses, and the held-out scores that judge it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import cast

import numpy as np
from torch import Tensor, nn

from unbraid import _ranks
from unbraid.data import Batch, Pairs, Pool, neighbourhood_batches, uniform_batches
from unbraid.ica._critic import SCORED_PAIRS, Critic
from unbraid.ica._inputs import Inputs
from unbraid.ica.analysis._axes import Halves, gaussian_information
from unbraid.ica.analysis._slow_features import SlowFeatures
from unbraid.ica.fit.pairing import HELD_OUT_SHARE
from unbraid.losses._equations import EQUATIONS
from unbraid.losses._steadying import STEADY, TEMPERING, sharpness
from unbraid.nn import KeypointEncoder
from unbraid.training import State, diverged

SAMPLE_PAIRS, SAMPLE_FRAMES = 20_000, 8192  # pairs for the linear algebra between stages
READOUT_PENALTY = 0.3  # the weight of `KeypointEncoder.readout_penalty`
POOL_PAIRS, POOL_FRAMES = 2**17, 2**16  # pairs among which neighbourhoods are found
BRIEF_POOL_PAIRS = 2**15


class Objective:
    """The pairs of one fit, split into training pairs and held-out blocks of time."""

    def __init__(
        self,
        sides: list[Inputs],
        pairs: Pairs,
        batch_size: int,
        without: frozenset[str],
        rng: np.random.Generator,
        holds_out: bool = True,
    ) -> None:
        """Without ``holds_out`` all pairs are trained on, and the held-out score means little."""
        self.sides = sides  # the inputs of both halves, or of each
        self.batch_size, self.rng, self.device = batch_size, rng, sides[0].device
        self.n_pairs = len(pairs)
        self.training, held_out = pairs.split(HELD_OUT_SHARE)
        self.training = self.training if holds_out else pairs
        self.n_held_out = len(held_out)
        self.held_out = held_out.sample(SCORED_PAIRS, rng)
        # Blocks of the same kind, so that the two scores differ by overfitting alone.
        share = len(held_out) / len(self.training)
        self.seen = self.training.split(share)[1].sample(SCORED_PAIRS, rng)
        self.has_frames = any(len(side.shape) > 1 for side in sides)
        self.sample = self.training.sample(SAMPLE_FRAMES if self.has_frames else SAMPLE_PAIRS, rng)
        self.pool_size = min(len(self.training), POOL_FRAMES if self.has_frames else POOL_PAIRS)
        self.without = without
        # Whether pairs are so close that a random batch holds few negatives to learn from.
        self.close = False
        # Whether each output is steered to use only the keypoints' rows, columns or appearance.
        self.penalises_mixed_readout = False
        self._pool = Pool()  # of the latest stream of batches

    def state(self, midway: bool) -> State:
        pool = vars(self._pool) if midway else {}
        return {"rng": self.rng.bit_generator.state, "close": self.close, "pool": pool}

    def restore(self, state: State) -> None:
        self.rng.bit_generator.state, self.close = state["rng"], state["close"]
        vars(self._pool).update(state["pool"])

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

    def evaluate(self, critic: Critic) -> tuple[float, float]:
        """Bits on the held-out pairs, and on training pairs."""
        held_out, seen = (
            critic.bits(*self.embed(critic, b), b) for b in (self.held_out, self.seen)
        )
        self.close = _ranks.from_first_rank(self.close or held_out > math.log2(self.batch_size) / 2)
        return held_out, seen

    def losses(self, critic: Critic, frozen: bool, tempered: bool) -> Iterator[Tensor]:
        """Losses of fresh batches; with ``frozen`` encoders, for the criterion alone."""
        critic.train(not frozen)
        name, tempered = critic.criterion.loss, tempered and "tempering" not in self.without
        equation = (EQUATIONS if "steadying" in self.without else STEADY)[name]

        def loss_of(batch: Batch) -> Tensor:
            penalty: Tensor | float = 0.0
            if frozen:
                z, z_tilde = self.embed(critic, batch)
            elif self.penalises_mixed_readout:
                encoder = cast(KeypointEncoder, critic.encoders[0])
                rows = np.concatenate(batch)
                pooled = _ranks.in_shares(lambda some: encoder.pool(self.sides[0](some)), rows)
                z, z_tilde = critic.head(0)(encoder.read(pooled)).chunk(2)
                penalty = READOUT_PENALTY * encoder.readout_penalty(pooled)
            elif critic.shared:
                z, z_tilde = critic.encode(self.sides[0], np.concatenate(batch), 0).chunk(2)
            else:
                z, z_tilde = (critic.encode(self.sides[at], batch[at], at) for at in (0, 1))
            delta = critic.contrast(z, z_tilde, batch)
            loss = equation(delta) + penalty
            return loss + TEMPERING * sharpness(delta) if tempered and self.close else loss

        # Tuning the criterion takes few steps, which do not repay embedding a full pool.
        return map(loss_of, self.batches(critic, BRIEF_POOL_PAIRS if frozen else POOL_PAIRS))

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

    def batches(self, critic: Critic, most_pooled: int = BRIEF_POOL_PAIRS) -> Iterator[Batch]:
        def place(pool: Batch) -> np.ndarray:
            z_tilde = critic.embed(self.sides[-1], pool.second, side=1)
            if critic.stretch is not None:
                z = critic.embed(self.sides[0], pool.first, side=0)
                z_tilde = z.lerp(z_tilde, critic.stretch)
            assert critic.criterion.log_scale is not None
            scales = _ranks.from_first_rank(critic.criterion.log_scale.detach().exp().cpu().numpy())
            return z_tilde.cpu().numpy() * scales

        # Batch norm would take its statistics from the neighbourhood instead of the data.
        normed = any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in critic.modules())
        may_be_near = not normed and "neighbourhoods" not in self.without
        anywhere = uniform_batches(self.training, self.batch_size, self.rng)
        self._pool = Pool()
        pool_size = min(self.pool_size, most_pooled)
        nearby = neighbourhood_batches(
            self.training, self.batch_size, place, pool_size, self.rng, self._pool
        )
        return (next(nearby if self.close and may_be_near else anywhere) for _ in count())
