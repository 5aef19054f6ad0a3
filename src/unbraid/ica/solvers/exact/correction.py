"""With very many factors, one Gauss-Newton step on the likelihood of the steps.

The gradient of a likelihood is too noisy to teach hundreds of hidden units their directions within
minutes. But the mixing's bends also show in the channels that the factors do not explain, and there
a decoder finds them by plain regression. The encoder's error is made of the same bends, so what
remains to be found is their weights, which least squares gives.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh

from unbraid._checks import row_chunks
from unbraid._ranks import copy_from_first_rank, from_first_rank
from unbraid.data import Batch
from unbraid.ica.critic import Critic
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.session import Session
from unbraid.nn import FastEncoder
from unbraid.nn.layers import dense
from unbraid.stats.moments import least_squares
from unbraid.training import Soap, Stage

_VOLUME_ROWS = 256  # on which the change in volume is measured


class Decoder(nn.Module):
    """A linear map, and one layer of units that are linear between -1 and 1 and flat beyond."""

    def __init__(self, n_factors: int, n_units: int, width: int, generator: torch.Generator):
        super().__init__()
        self.units = dense(n_factors, n_units, generator, gain=1.5)
        nn.init.normal_(self.units.bias, std=0.7, generator=generator)
        self.last = dense(n_units, width, generator, gain=0)
        self.shortcut = dense(n_factors, width, generator, bias=False, gain=0)

    def forward(self, z: Tensor) -> Tensor:
        return self.shortcut(z) + self.last(hardtanh(self.units(z)))


class Correction(NamedTuple):
    """The map from z to ``z @ straight + hardtanh(units(z)) @ bent``."""

    units: nn.Linear
    straight: Tensor
    bent: Tensor

    def __call__(self, z: Tensor) -> Tensor:
        return z @ self.straight + hardtanh(self.units(z)) @ self.bent

    def shortened(self, share: float) -> "Correction":
        straight = torch.eye(len(self.straight)).to(self.straight).lerp(self.straight, share)
        return Correction(self.units, straight, share * self.bent)

    def gain(self, first: Tensor, second: Tensor) -> float:
        """In the log-likelihood of each pair's step, for Gaussian steps of any covariance."""
        before, after = (
            (steps.T @ steps).double().slogdet().logabsdet
            for steps in (second - first, self(second) - self(first))
        )
        slopes = self.units(first[:: -(-len(first) // _VOLUME_ROWS)]).abs() < 1
        jacobians = (self.straight + (self.units.weight.T * one) @ self.bent for one in slopes)
        log_volume = torch.stack([one.slogdet().logabsdet for one in jacobians]).mean()
        return float((before - after) / 2 + log_volume)


@dataclass(frozen=True)
class Correct:
    """The constants were chosen on 100 walks behind the saturating mixing."""

    steps: int = 2500  # of the decoder
    batch_size: int = 1024
    learning_rate: float = 2e-2
    pairs_per_unit: int = 250  # the most for the least squares, whose error is units over pairs
    ridge: float = 0.02  # as a share of the mean variance of the units' steps

    def apply(self, session: Session, critic: Critic, linear: Tensor, steps: int) -> None:
        """Make the encoder this linear map and its correction, if held-out pairs get likelier."""
        objective, encoder = session.objective, critic.encoders[0]
        assert isinstance(encoder, FastEncoder)
        # Each unit becomes two of the encoder's rectifiers.
        n_units = sum(len(one.get_parameter("bias")) for one in encoder.inner) // 2
        decoder = self._decoder(session, critic, linear, n_units, steps).requires_grad_(False)
        first, second = objective.training.sample(self.pairs_per_unit * n_units, objective.rng)
        chunks = (Batch(first[at], second[at]) for at in row_chunks(len(first), n_units))
        halves = (_halves(objective, linear, one) for one in chunks)
        correction = newton_step(decoder.units, halves, self.ridge)
        held_out = _halves(objective, linear, objective.held_out)
        # The step leaves out the curvature of the volume, and can be twice too long.
        shares = 1, 0.75, 0.5, 0.25
        gains = from_first_rank({one: correction.shortened(one).gain(*held_out) for one in shares})
        if gains[best := max(gains, key=gains.__getitem__)] > 0:
            set_encoder(encoder, linear, correction.shortened(best))
            nn.init.eye_(critic.head(0).weight)
            nn.init.zeros_(critic.head(0).bias)
            copy_from_first_rank(critic)

    def _decoder(
        self, session: Session, critic: Critic, linear: Tensor, n_units: int, steps: int
    ) -> Decoder:
        """From the linear factors to the part of the encoder's input that they do not explain."""
        objective, inputs = session.objective, session.objective.sides[0]
        lines = inputs(objective.sample.first)
        to_residuals = torch.eye(inputs.width).to(lines) - linear @ _regression(
            lines @ linear, lines
        )
        to_residuals /= (lines @ to_residuals).std().clamp(min=1e-12)
        decoder = Decoder(linear.shape[1], n_units, inputs.width, session.generator).to(
            lines.device
        )

        def losses() -> Iterator[Tensor]:
            while True:
                lines = inputs(objective.training.sample(self.batch_size, objective.rng).first)
                yield (decoder(lines @ linear) - lines @ to_residuals).square().mean()

        stage = Stage(
            "likelihood", steps, self.learning_rate, 1250, cool_down=0.5, tolerance=math.inf
        )
        evaluate = partial(objective.evaluate_as_gaussian, critic)
        session.trainer.run(stage, decoder, Soap(decoder.parameters()), losses(), evaluate)
        return decoder


def linear_part(session: Session, critic: Critic) -> Tensor | None:
    """The matrix from the encoder's input to the embedding, if the encoder is all but linear."""
    inputs, rows = session.objective.sides[0], session.objective.sample.first
    lines, z = inputs(rows), critic.embed(inputs, rows, 0)
    linear = _regression(lines, z)
    share = 1 - float((z - lines @ linear).var(0).sum() / z.var(0).sum())
    return linear if from_first_rank(share > 0.98) else None


def newton_step(
    units: nn.Linear, chunks: Iterator[tuple[Tensor, Tensor]], ridge: float
) -> Correction:
    """From the halves of the pairs, a chunk at a time.

    A function whose mean Jacobian is zero leaves the volume as it is, to first order. So each
    unit's mean slope is taken out, and the likeliest weights are those that make the steps least.
    """
    n_units, n_factors = units.weight.shape
    products = units.weight.new_zeros(n_factors + n_units, n_factors + n_units)
    n_unsaturated, count = units.weight.new_zeros(n_units), 0
    for first, second in chunks:
        sums = units(first)
        steps = torch.cat([second - first, hardtanh(units(second)) - hardtanh(sums)], 1)
        products.addmm_(steps.T, steps)
        n_unsaturated += (sums.abs() < 1).sum(0)
        count += len(first)
    slopes = units.weight.T * n_unsaturated / count
    to_bends = torch.cat([-slopes, torch.eye(n_units).to(slopes)])
    gram = to_bends.T @ products @ to_bends
    gram.diagonal().add_(ridge * gram.diagonal().mean() + 1e-12)
    weights = torch.linalg.solve(gram, to_bends.T @ products[:, :n_factors])
    return Correction(units, torch.eye(n_factors).to(slopes) + slopes @ weights, -weights)


@torch.no_grad()
def set_encoder(encoder: FastEncoder, linear: Tensor, correction: Correction) -> None:
    """To ``correction(inputs @ linear)``, up to a constant.

    The first columns of its residual stream carry the linear factors, and the next gather the
    correction. A unit is ``relu(sum + 1) - relu(sum - 1) - 1``.
    """
    for parameter in encoder.parameters():
        parameter.zero_()
    n, units, depth = linear.shape[1], correction.units, len(encoder.inner)
    encoder.shortcut.weight.copy_((linear @ correction.straight).T)
    encoder.first.weight[:n] = linear.T
    nn.init.eye_(encoder.last.weight[:, n : 2 * n])
    parts = (one.chunk(depth) for one in (units.weight, units.bias, correction.bent))
    for inner, outer, weight, bias, bent in zip(encoder.inner, encoder.outer, *parts, strict=True):
        inner.get_parameter("weight")[:, :n] = torch.cat([weight, weight])
        inner.get_parameter("bias").copy_(torch.cat([bias + 1, bias - 1]))
        outer.get_parameter("weight")[n : 2 * n] = torch.cat([bent, -bent]).T


def _halves(objective: Objective, linear: Tensor, pairs: Batch) -> tuple[Tensor, Tensor]:
    return objective.sides[0](pairs.first) @ linear, objective.sides[0](pairs.second) @ linear


def _regression(inputs: Tensor, targets: Tensor) -> Tensor:
    x, y = (one.cpu().double().numpy() for one in (inputs, targets))
    return inputs.new_tensor(least_squares(x, y))
