"""Training on pairs so close that random negatives teach nothing (the paper's section 4.5)."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import cast

import numpy as np
from torch import Tensor, nn

from unbraid import _ranks
from unbraid.data import Batch, Pairs, Pool, neighbourhood_batches
from unbraid.ica.critic import Critic
from unbraid.ica.inputs import Inputs
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.session import Session
from unbraid.losses._contrast import Contrast
from unbraid.losses._steadying import STEADY, TEMPERING, sharpness
from unbraid.nn import KeypointEncoder
from unbraid.stats.moments import Halves
from unbraid.training import Outcome, Stage, State

# Pairs among which neighbourhoods are found. Tuning the criterion is too brief to repay a full
# pool.
POOL_PAIRS, POOL_FRAMES, BRIEF_POOL_PAIRS = 2**17, 2**16, 2**15


@dataclass(frozen=True)
class ClosePairs:
    """Batches from neighbourhoods, a tempered critic, and stretched steps. The constants were
    chosen on the paper's scenarios."""

    equations: Mapping[str, Callable[[Contrast], Tensor]] = field(default_factory=STEADY.copy)
    neighbourhoods: Callable[..., Iterator[Batch]] = neighbourhood_batches
    tempering: float = TEMPERING
    # The bits that pairs may have beyond log2 of the pool's size, as tempering widens the critic
    # too. SCL and NWJ can take fewer: they average the ratios, which the closest pairs dominate.
    spare_bits: float = 4.0
    spare_bits_of_ratios: float = -4.0
    # Stretching is exact only far from walls and gaps, so it leaves each axis so many bits. Above
    # twenty factors they must share those of twenty, or no negative is near.
    fewest_bits: float = 1.4
    # Near its ceiling, tempering moves the score by more bits than progress does. It can cost a
    # whole bit more, but then it costs the training pairs as much.
    tolerance: float = 0.2

    def stretch(self, halves: Halves, pool_size: int, loss: str) -> np.ndarray:
        """For each axis, the factor by which to lengthen its steps; at least 1.

        Neighbourhoods among N pairs cannot see much more than log2(N) bits. Stretching each step by
        k gives pairs with k times the sigma and the same beta, and log2(k) bits less. The bits of
        each axis are capped at one common level, at which their sum is what the pool can resolve.
        """
        first, second = halves
        ratios = first.var(0) / np.square(first - second).mean(0).clip(min=1e-24)
        spare = self.spare_bits_of_ratios if loss in ("scl", "nwj") else self.spare_bits
        rising, budget = np.sort(np.log2(1 + ratios) / 2), math.log2(pool_size) + spare
        # If the axes from each one up are cut, they share what those below it leave of the budget.
        level = ((budget - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)).max()
        fewest = self.fewest_bits * min(1, 20 / len(rising))
        return np.sqrt(ratios / (4 ** max(level, fewest) - 1)).clip(min=1)


class ExactObjective(Objective):
    """One that turns to `ClosePairs` once the held-out bits show that it has such pairs."""

    def __init__(
        self,
        sides: list[Inputs],
        split: tuple[Pairs, Pairs],
        batch_size: int,
        rng: np.random.Generator,
        remedies: ClosePairs,
    ) -> None:
        super().__init__(sides, split, batch_size, rng)
        self.remedies, self.close = remedies, False
        self.pool_size = min(len(self.training), POOL_FRAMES if self.has_frames else POOL_PAIRS)
        self.readout_penalty = 0.0  # the weight of `KeypointEncoder.readout_penalty`
        self._pool = Pool()  # of the latest stream of batches

    def state(self, midway: bool) -> State:
        return super().state(midway) | {
            "close": self.close,
            "pool": vars(self._pool) if midway else {},
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.close = state["close"]
        vars(self._pool).update(state["pool"])

    def evaluate(self, critic: Critic) -> tuple[float, float]:
        held_out, seen = super().evaluate(critic)
        self.close = _ranks.from_first_rank(self.close or held_out > math.log2(self.batch_size) / 2)
        return held_out, seen

    def stretch(self, halves: Halves, loss: str) -> np.ndarray:
        return self.remedies.stretch(halves, self.pool_size, loss)

    def criterion_losses(self, critic: Critic, tempered: bool) -> Iterator[Tensor]:
        critic.eval()
        batches = self.batches(critic, frozen=True)
        return (self._loss(critic, *self.embed(critic, one), one, tempered) for one in batches)

    def losses(self, critic: Critic, tempered: bool = True) -> Iterator[Tensor]:
        """Of fresh batches, for the encoders and the criterion together."""
        critic.train()

        def loss_of(batch: Batch) -> Tensor:
            penalty: Tensor | float = 0.0
            if self.readout_penalty:
                encoder = cast(KeypointEncoder, critic.encoders[0])
                rows = np.concatenate(batch)
                pooled = _ranks.in_shares(lambda some: encoder.pool(self.sides[0](some)), rows)
                z, z_tilde = critic.head(0)(encoder.read(pooled)).chunk(2)
                penalty = self.readout_penalty * encoder.readout_penalty(pooled)
            elif critic.shared:
                z, z_tilde = critic.encode(self.sides[0], np.concatenate(batch), 0).chunk(2)
            else:
                z, z_tilde = (critic.encode(self.sides[at], batch[at], at) for at in (0, 1))
            return self._loss(critic, z, z_tilde, batch, tempered) + penalty

        return map(loss_of, self.batches(critic))

    def _loss(
        self, critic: Critic, z: Tensor, z_tilde: Tensor, batch: Batch, tempered: bool
    ) -> Tensor:
        delta = critic.contrast(z, z_tilde, batch)
        loss = self.remedies.equations[critic.criterion.loss](delta)
        return (
            loss + self.remedies.tempering * sharpness(delta) if tempered and self.close else loss
        )

    def batches(self, critic: Critic, frozen: bool = False) -> Iterator[Batch]:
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
        anywhere, self._pool = super().batches(critic), Pool()
        pool_size = min(self.pool_size, BRIEF_POOL_PAIRS if frozen else POOL_PAIRS)
        nearby = self.remedies.neighbourhoods(
            self.training, self.batch_size, place, pool_size, self.rng, self._pool
        )
        return (next(nearby if self.close and not normed else anywhere) for _ in count())


def train(session: Session[ExactObjective], critic: Critic, stage: Stage) -> Outcome:
    """The encoders and the criterion together."""
    objective = session.objective
    if objective.close:
        stage = replace(stage, tolerance=objective.remedies.tolerance, shared_fall=1.0)
    return session.run(stage, critic, critic, objective.losses(critic))
