"""Training a network that follows what many channels share, rather than what is slowest.

One drifting channel tells two moments apart perfectly, so a contrastive loss alone is content with
it. Three things work against that: channels are dropped at random; a decoder must rebuild all of
them from the factors; and negatives come from nearby in time, where a drift has hardly moved.
"""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor, nn

from unbraid import _ranks
from unbraid.data import Batch, nearby_in_time
from unbraid.ica._critic import within_groups
from unbraid.ica._inputs import Inputs, inputs_of
from unbraid.ica.fit.stages.axes import rotate_under_noise, slowdown_of_loss
from unbraid.ica.fit.stages.linear import DAMPING
from unbraid.ica.fit.stages.ring_radius import Pull, radius_pulls
from unbraid.ica.fit.stages.start import set_linear_path, with_new_critic
from unbraid.ica.fit.state import State
from unbraid.losses._steadying import STEADY
from unbraid.nn import FastEncoder
from unbraid.preprocessing import Whitening
from unbraid.training import Soap, Stage, to_device

# These trade denoising against detail. They were chosen on the ten recordings and the lifelike
# worlds of the benchmarks, by the mean score.
DROPOUT = 0.125
DECODER_WEIGHT = 10.0
PARTNER_SHARE = 0.3  # of the decoder's target, from the pair's other half
GROUPS, STRETCH = 4, 0.2  # a batch has so many groups, each from this share of the time
LEARNING_RATE, WEIGHT_DECAY = 1e-2, 0.1
POLISH_SHARE, POLISH_LEARNING_RATE = 0.3, 3e-3
RING_STEPS, RING_LEARNING_RATE = 200, 3e-3
SMALLEST_GROUP, DECODER_WIDTH = 16, 64
_DIFFERENT_MASKS = 2**19


def with_decoder(state: State, start: Tensor) -> State:
    """A copy of the encoder that begins as this linear map, with a critic and a decoder."""
    (side,), n_components = state.sides, state.settings.n_components
    assert side.whitening is not None
    state = replace(state, encoders=deepcopy(state.encoders))
    # At unit length, as PCA's are. Adam's first steps would wipe out smaller weights.
    set_linear_path(state.encoders[0], (start / start.norm(dim=0).clamp(min=1e-12)).numpy())
    state = with_new_critic(state, n_components)
    assert state.critic.criterion.log_scale is not None
    state.critic.criterion.log_scale.data.zero_()  # a sharp critic would keep the start's errors
    sizes = n_components, side.whitening.projection.shape[1], DECODER_WIDTH, DECODER_WIDTH
    decoder = FastEncoder(*sizes, depth=1, generator=state.generator)
    return replace(state, decoder=decoder.to(state.objective.device))


def denoise_briefly(state: State) -> State:
    """For a candidate that is only to be compared with others."""
    return _train(state, "subspace", state.left(0), LEARNING_RATE)


def denoise_subspace(state: State) -> State:
    return _train(state, "subspace", round((1 - POLISH_SHARE) * state.left(1)), LEARNING_RATE)


def denoise_on_axes(state: State) -> State:
    """With the chosen loss, and the exponents that the steps suggest."""
    rotate_under_noise(state)
    return _train(state, "polish", state.left(1), POLISH_LEARNING_RATE * slowdown_of_loss(state))


def fix_ring_radii(state: State) -> State:
    """If two factors form a ring, train on with a penalty that fixes what its radius means. These
    steps come on top of the automatic budget."""
    if state.settings.max_steps is not None or not (pulls := radius_pulls(state)):
        return state
    state.trainer.total += RING_STEPS
    return _train(state, "polish", RING_STEPS, RING_LEARNING_RATE * slowdown_of_loss(state), pulls)


def _train(
    state: State, name: str, steps: int, learning_rate: float, pulls: Sequence[Pull] = ()
) -> State:
    """Without early stopping, since held-out bits would reward following a drift."""
    stage = Stage(
        name, steps, learning_rate, 150, WEIGHT_DECAY, 30, cool_down=0.7, tolerance=math.inf
    )
    both = nn.ModuleList([state.critic, state.decoder])
    optimiser = Soap(both.parameters(), rotate=False)  # Adam; SOAP merges distant places of a map
    evaluate = partial(state.objective.evaluate, state.critic)
    state.trainer.run(stage, both, optimiser, _losses(state, pulls), evaluate)
    return replace(state, schedule=stage)


def _losses(state: State, pulls: Sequence[Pull]) -> Iterator[Tensor]:
    objective, critic, (side,) = state.objective, state.critic.train(), state.sides
    size = min(objective.batch_size, len(objective.training))
    n_groups = GROUPS if size >= GROUPS * SMALLEST_GROUP else 1
    targets = _targets(state)
    n_channels = len(side.steps.scaling.mean) // side.steps.per_channel
    drops = n_channels > 1 and "dropout" not in state.settings.without
    masks = to_device(_dropout_masks(2 * size * n_channels, DROPOUT * drops), objective.device)
    weight = DECODER_WEIGHT * ("decoder" not in state.settings.without)

    def loss_of(batch: Batch) -> Tensor:
        rows = np.concatenate(batch)
        lines = objective.sides[0](rows)
        # All features of a channel go together.
        at = int(objective.rng.integers(_DIFFERENT_MASKS))
        mask = masks[at : at + len(rows) * n_channels].view(len(rows), 1, -1, 1)
        inputs = (lines.view(len(lines), side.steps.window, n_channels, -1) * mask).flatten(1)
        encoder, places = critic.encoders[0], np.arange(len(rows))
        codes = _ranks.in_shares(lambda own: encoder(inputs[own[0] : own[-1] + 1]), places)
        z, z_tilde = critic.head(0)(codes).chunk(2)
        delta = critic.contrast(z, z_tilde, batch)
        contrastive = STEADY[critic.criterion.loss](within_groups(delta, n_groups))
        # What both halves hold counts most, and so noise that channels share counts less.
        own, partners = targets(rows).chunk(2)
        target = own.lerp(partners, PARTNER_SHARE)
        errors = (state.decoder(codes[: len(target)]) - target).view(n_groups, size // n_groups, -1)
        # Nor need the decoder rebuild what stays the same throughout a stretch.
        error = (errors - errors.mean(1, keepdim=True)).square().mean()
        return contrastive + weight * error + sum(one(lines[: len(z)], z) for one in pulls)

    while True:
        yield loss_of(
            nearby_in_time(objective.training, n_groups, size // n_groups, STRETCH, objective.rng)
        )


def _dropout_masks(size: int, share: float) -> np.ndarray:
    """One long mask, of which each batch takes a random stretch. For a thousand channels, drawing
    a new one would take a fifth of a step."""
    draws = np.random.default_rng(0).random(size + _DIFFERENT_MASKS, np.float32)
    return (draws >= share) / np.float32(1 - share)


def _targets(state: State) -> Inputs:
    """Partly whitened features, whose mean variance is 1. In their own units, the one direction in
    which all channels rise together would leave no weight to the others."""
    (side,), objective = state.sides, state.objective
    assert side.whitening is not None
    directions, rows = side.whitening.directions, objective.sample.first
    lines = objective.sides[0](rows[:: -(-len(rows) // 4096)]).cpu()
    variances = (lines @ directions).square().mean(0)
    damped = variances + DAMPING * variances.mean() + 1e-12
    projection = _ranks.from_first_rank(directions / (damped * (variances / damped).mean()).sqrt())
    return inputs_of(
        replace(side.steps, maps=(Whitening(projection),)), side.features, objective.device
    )
