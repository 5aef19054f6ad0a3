"""With many factors, polishing the encoder on the likelihood of the steps.

Negatives show how an embedding squeezes its space only if some are near, and among twenty factors
none is. A likelihood has the encoder's Jacobian determinant for that. As in a free-form flow
(Draxler et al. 2024), a decoder stands in for the inverse Jacobian, so the gradient of the log
determinant costs one more pass through each network.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import DivergenceError
from unbraid._ranks import copy_from_first_rank
from unbraid.data import Batch, uniform_batches
from unbraid.ica.critic import Critic
from unbraid.ica.settings import Settings
from unbraid.ica.solvers.exact.correction import Correct, linear_part
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.session import Session, set_linear_path
from unbraid.nn import FastEncoder
from unbraid.stats.moments import least_squares
from unbraid.training import Soap, Stage, Together


@dataclass(frozen=True)
class Likelihood:
    """The constants were chosen on 20 and 100 walks behind the smooth and the saturating mixing."""

    fewest_factors: float = 13
    pairs_per_factor: int = 1000  # the fewest
    # The fewest. With none to spare, training falls back to a linear map, which the decoder
    # inverts.
    inputs_per_factor: float = 1.5
    # These two are for twenty factors, and fall with the square root of their number.
    steps: int = 4000
    learning_rate: float = 8e-3
    steps_before: int = 3000  # the most for all contrastive stages; it falls in proportion
    decoder_share: float = 0.12  # of the steps, for the decoder alone beforehand
    rounding: float = 0.05  # of the density's peak, as a share of the steps' variance
    too_many_to_train: int = 50  # factors, from which the correction gains more, and sooner
    correction: Correct = field(default_factory=Correct)

    def steps_for(self, settings: Settings, objective: Objective) -> int:
        """The most that it takes; 0 where it does not suit, or a loss or a box was asked for."""
        count, is_wanted = settings.n_components, settings.loss == "infonce" and not settings.box
        is_able = (
            settings.preset == "fast" and len(objective.sides) == 1 and not objective.has_frames
        )
        has_data = (
            len(objective.training) >= self.pairs_per_factor * count
            and objective.sides[0].width >= self.inputs_per_factor * count
        )
        if not (is_wanted and is_able and has_data and count >= self.fewest_factors):
            return 0
        return self._most_steps(count)

    def contrastive_steps(self, count: int) -> int:
        """The contrastive stages need only get near the solution."""
        return int(self.steps_before * _scale(count) ** 2)

    def sample_for_ica(self, session: Session) -> Batch:
        """The error of ICA grows with the factors over the pairs, so the usual sample is too
        small."""
        most = int(1.5 * self.pairs_per_factor) * session.settings.n_components
        return session.objective.training.sample(most, session.objective.rng)

    def polish(self, session: Session, critic: Critic, steps: int) -> bool:
        """Returns False, with the encoder left as it was, if it has gained no held-out bits."""
        count, before = session.settings.n_components, deepcopy(critic.state_dict())
        share = steps / self._most_steps(count)
        linear = linear_part(session, critic) if count >= self.too_many_to_train else None
        if linear is not None:
            self.correction.apply(session, critic, linear, int(share * self.correction.steps))
        elif not self._has_trained(session, critic, int(share * self.steps * _scale(count))):
            critic.load_state_dict(before)
            critic.zero_grad()
            return False
        return True

    def _most_steps(self, count: int) -> int:
        of_correction = self.correction.steps if count >= self.too_many_to_train else 0
        return max(int(self.steps * _scale(count)), of_correction)

    def _has_trained(self, session: Session, critic: Critic, steps: int) -> bool:
        """Train the decoder and then both networks, and say whether the held-out bits have
        risen."""
        objective, run = session.objective, session.trainer.run
        decoder, first = _linear_decoder(session, critic), int(self.decoder_share * steps)
        both = nn.ModuleList([critic, decoder])
        evaluate = partial(objective.evaluate_as_gaussian, critic)
        rate = self.learning_rate * _scale(session.settings.n_components)
        stage = Stage("likelihood", first, rate, 500, tolerance=math.inf)
        of_decoder = Soap(decoder.parameters()), 2  # at twice the rate
        losses = partial(_losses, objective, critic, decoder, self.rounding)
        embed = partial(objective.halves, critic)
        before = objective.gaussian_information(embed)
        try:
            run(stage, both, Together(of_decoder), losses(with_encoder=False), evaluate)
            optimiser = Together((Soap(critic.encoders.parameters()), 1), of_decoder)
            stage = replace(stage, steps=steps - first, cool_down=0.6)
            run(stage, both, optimiser, losses(with_encoder=True), evaluate)
        except DivergenceError:
            return False
        return objective.gaussian_information(embed) > before


def _scale(n_components: int) -> float:
    return min(1, 20 / n_components) ** 0.5


def _linear_decoder(session: Session, critic: Critic) -> nn.Module:
    """From the embedding to the encoder's input. It starts as their regression."""
    objective, n_components = session.objective, session.settings.n_components
    inputs, rows = objective.sides[0], objective.sample.first
    width = max(inputs.width, 2 * n_components)
    decoder = FastEncoder(n_components, inputs.width, width, 2 * width, 2, session.generator)
    codes, lines = critic.embed(inputs, rows, 0).cpu().numpy(), inputs(rows).cpu().numpy()
    set_linear_path(decoder, least_squares(codes, lines))
    copy_from_first_rank(decoder.to(objective.device))
    return decoder


def _losses(
    objective: Objective, critic: Critic, decoder: nn.Module, rounding: float, with_encoder: bool
) -> Iterator[Tensor]:
    encode = partial(critic.train(), side=0)
    # A higher power would give the few steps that the encoder still gets wrong all of the weight.
    betas = torch.tensor(critic.criterion.beta, device=objective.device).clamp(max=2)
    for batch in uniform_batches(objective.training, objective.batch_size, objective.rng):
        lines = objective.sides[0](np.concatenate(batch))
        with torch.set_grad_enabled(with_encoder):
            z, z_tilde = encode(lines).chunk(2)
        rebuilt, first = decoder(z), lines[: len(z)]
        error = (rebuilt - first).square().sum(1).mean()
        if not with_encoder:
            yield error
            continue
        steps = z_tilde - z
        with torch.no_grad():
            # Another pair's step is one of the same distribution that knows nothing of this place.
            probes = steps.roll(1, 0)
            moved = first + decoder(z + probes) - rebuilt
            spread = probes.T @ probes / len(z)
            ridge = 1e-4 * spread.diagonal().diag() + 1e-12 * torch.eye(len(spread)).to(spread)
            precision = torch.linalg.inv_ex(spread + ridge).inverse
        # Minus the log density of the steps, at their likeliest scales; and a term with the log
        # determinant's gradient, which is trace(inverse Jacobian @ change in the Jacobian).
        echoes = encode(moved) - z
        sizes = (steps.square() + rounding * spread.diagonal()) ** (betas / 2)
        surprise = (sizes.mean(0).log() / betas).sum()
        log_volume = _mean_product(probes, precision, echoes)
        # Without this, the encoder would gain volume along the decoder's errors.
        mismatch = _mean_product(echoes - probes, precision, echoes - probes) / 2
        yield surprise - log_volume + mismatch + error


def _mean_product(left: Tensor, matrix: Tensor, right: Tensor) -> Tensor:
    return (left @ matrix * right).sum(1).mean()
