"""With many factors, polishing the encoder on the likelihood of the steps.

Negatives show how an embedding squeezes its space only if some are near, and among twenty factors
none is. A likelihood has the encoder's Jacobian determinant for that. As in a free-form flow
(Draxler et al. 2024), a decoder stands in for the inverse Jacobian, so the gradient of the log
determinant costs one more pass through each network.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import DivergenceError
from unbraid._ranks import copy_from_first_rank
from unbraid.data import uniform_batches
from unbraid.ica.fit.stages import correction
from unbraid.ica.fit.stages.axes import rotate_onto_axes
from unbraid.ica.fit.stages.start import starts_linear
from unbraid.ica.fit.stages.straighten import FEWEST_FACTORS
from unbraid.ica.fit.state import State
from unbraid.nn import FastEncoder
from unbraid.training import Soap, Stage, Together

# These were chosen on 20 and 100 walks behind the smooth and the saturating mixing.
PAIRS_PER_FACTOR = 1000  # the fewest for which this stage is used
# Inputs for each factor. With none to spare, training falls back to a linear map, which the
# decoder inverts exactly.
REDUNDANCY = 1.5
# For twenty factors. Both fall with the square root of their number.
STEPS, LEARNING_RATE = 4000, 8e-3
CONTRASTIVE_STEPS = 3000  # the most for all contrastive stages; it falls in proportion
TOO_MANY_TO_TRAIN = 50  # factors, from which a closed-form correction gains more, and sooner
ROUNDING = 0.05  # of the density's peak, as a share of the steps' variance
ICA_PAIRS_PER_FACTOR = 1500
DECODER_SHARE, DECODER_SPEEDUP = 0.12, 2  # its steps alone beforehand, and its rate
REBUILDING = 1.0  # the weight of the decoder's squared error in each whitened input


def make_room_for_likelihood(state: State) -> State:
    """The contrastive stages need then only get near the solution."""
    if _suits(state) and state.settings.max_steps is None:
        most = int(CONTRASTIVE_STEPS * _scale(state) ** 2)
        state.trainer.total = state.trainer.step + min(state.left(0), most)
    return state


def polish_by_likelihood(state: State) -> bool:
    """Then find the axes once more. Returns False, with the encoder and the steps left as they
    were, if the likelihood does not suit or has gained no held-out bits."""
    if not _suits(state):
        return False
    objective, critic, trainer = state.objective, state.critic, state.trainer
    limit, left, before = state.settings.max_steps, state.left(0), deepcopy(critic.state_dict())
    is_large = state.settings.n_components >= TOO_MANY_TO_TRAIN
    linear = correction.linear_part(state) if is_large else None
    steps = int(STEPS * _scale(state)) if linear is None else correction.STEPS
    trainer.total = limit or trainer.step + steps + state.tuning_steps
    if linear is not None:
        correction.correct(state, linear)
    elif not _has_trained(state):
        critic.load_state_dict(before)
        critic.zero_grad()
        if limit is None:  # under a limit, no steps remain for another polish
            trainer.total = trainer.step + left
            return False
    # The error of ICA grows with the factors over the pairs, so the usual sample is too small here.
    usual, most = objective.sample, ICA_PAIRS_PER_FACTOR * state.settings.n_components
    objective.sample = objective.training.sample(most, objective.rng)
    rotate_onto_axes(state, state.settings.loss)
    objective.sample = usual
    return True


def _has_trained(state: State) -> bool:
    """Train the decoder and then both networks, and say whether the held-out bits have risen."""
    critic, run, steps = state.critic, state.trainer.run, state.left(1)
    decoder, first = _linear_decoder(state), int(DECODER_SHARE * steps)
    both = nn.ModuleList([critic, decoder])
    evaluate = partial(state.objective.evaluate_as_gaussian, critic)
    stage = Stage("likelihood", first, LEARNING_RATE * _scale(state), 500, tolerance=math.inf)
    of_decoder = Soap(decoder.parameters()), DECODER_SPEEDUP
    embed = partial(state.objective.halves, critic)
    before = state.objective.gaussian_information(embed)
    try:
        run(stage, both, Together(of_decoder), _losses(state, decoder, False), evaluate)
        optimiser = Together((Soap(critic.encoders.parameters()), 1), of_decoder)
        stage = replace(stage, steps=steps - first, cool_down=0.6)
        run(stage, both, optimiser, _losses(state, decoder, True), evaluate)
    except DivergenceError:
        return False
    return state.objective.gaussian_information(embed) > before


def _suits(state: State) -> bool:
    """Many factors with small steps, unless a loss or a box was asked for."""
    settings, objective, count = state.settings, state.objective, state.settings.n_components
    is_wanted = settings.loss == "infonce" and "likelihood" not in settings.without
    is_able = state.critic.shared and starts_linear(state)
    has_data = (
        len(objective.training) >= PAIRS_PER_FACTOR * count
        and objective.sides[0].width >= REDUNDANCY * count
    )
    is_needed = count >= FEWEST_FACTORS and objective.close
    return is_wanted and is_able and has_data and is_needed and not settings.box


def _scale(state: State) -> float:
    return min(1, 20 / state.settings.n_components) ** 0.5


def _linear_decoder(state: State) -> nn.Module:
    """From the embedding to the encoder's input. It starts as their regression."""
    objective, n_components = state.objective, state.settings.n_components
    inputs, rows = objective.sides[0], objective.sample.first
    width = max(inputs.width, 2 * n_components)
    decoder = FastEncoder(n_components, inputs.width, width, 2 * width, 2, state.generator)
    codes, lines = state.critic.embed(inputs, rows, 0).cpu().numpy(), inputs(rows).cpu().numpy()
    decoder.shortcut.weight.detach().copy_(torch.from_numpy(np.linalg.lstsq(codes, lines)[0].T))
    copy_from_first_rank(decoder.to(objective.device))
    return decoder


def _losses(state: State, decoder: nn.Module, with_encoder: bool) -> Iterator[Tensor]:
    objective, encode = state.objective, partial(state.critic.train(), side=0)
    # A higher power would give the few steps that the encoder still gets wrong all of the weight.
    betas = torch.tensor(state.critic.criterion.beta, device=objective.device).clamp(max=2)
    for batch in uniform_batches(objective.training, objective.batch_size, objective.rng):
        lines = objective.sides[0](np.concatenate(batch))
        with torch.set_grad_enabled(with_encoder):
            z, z_tilde = encode(lines).chunk(2)
        rebuilt, first = decoder(z), lines[: len(z)]
        error = REBUILDING * (rebuilt - first).square().sum(1).mean()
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
        sizes = (steps.square() + ROUNDING * spread.diagonal()) ** (betas / 2)
        surprise = (sizes.mean(0).log() / betas).sum()
        log_volume = _mean_product(probes, precision, echoes)
        # Without this, the encoder would gain volume along the decoder's errors.
        mismatch = _mean_product(echoes - probes, precision, echoes - probes) / 2
        yield surprise - log_volume + mismatch + error


def _mean_product(left: Tensor, matrix: Tensor, right: Tensor) -> Tensor:
    return (left @ matrix * right).sum(1).mean()
