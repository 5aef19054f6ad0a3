"""The start of the fast encoder for frames, which has no linear solution to begin from."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

from unbraid.ica.analysis import _axes
from unbraid.ica.fit.criterion import tune_criterion
from unbraid.ica.fit.stages.start import start, with_new_critic
from unbraid.ica.fit.state import NOISE_WHEN_CLOSE, State
from unbraid.nn import KeypointEncoder
from unbraid.training import Soap, Stage

# For many frames: the shares of all steps that come before the usual stages, and their rate.
WIDE_SHARE, NARROW_SHARE, UNFOLDING_SHARE, FIRST_LEARNING_RATE = 0.3, 0.12, 0.4, 5e-3
EXTRA_OUTPUTS = 14
# Unfolding bends the axes, which costs a little. If it costs more bits, it has lost a factor:
LOST_FACTOR = 0.75


def start_on_frames(state: State) -> State:
    if len(state.encoders) > 1 or not state.traits[0].has_keypoints:
        return start(state)
    encoder = cast(KeypointEncoder, state.encoders[0])
    if encoder.top is not None:
        return _unfolded(state, encoder)
    if "readout-penalty" in state.settings.without:
        return start(state)
    encoder.start_unmixed()
    state = start(state)
    state.objective.penalises_mixed_readout = True
    return state


def _unfolded(state: State, encoder: KeypointEncoder) -> State:
    """For many frames. Train with extra outputs, without which the network never finds faint
    factors such as a rotation, and keep the slowest. Then separate the states that it has merged
    (see `unfolding.py`)."""
    n_components, objective = state.settings.n_components, state.objective
    share = WIDE_SHARE + NARROW_SHARE + UNFOLDING_SHARE
    steps = min(state.left(0), 0.95 * state.left(6) / share)  # six tunings are still to come
    stage = Stage("seeing", 0, FIRST_LEARNING_RATE, 2 * state.check_every, cool_down=0.3)
    stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, patience=8 * state.check_every)

    def see(state: State, share: float) -> None:
        losses = objective.losses(state.critic, frozen=False, tempered=False)
        state.run(replace(stage, steps=int(share * steps)), state.critic, losses)

    def keep_slowest(state: State) -> State:
        slowest = _axes.slow_directions(*objective.halves(state.critic))[:, :n_components]
        head = state.critic.head(0).weight
        encoder.follow_with(head.T @ head.new_tensor(slowest.copy()))
        return start(state)

    width = n_components + EXTRA_OUTPUTS * ("extra-outputs" not in state.settings.without)
    encoder.widen(width, state.generator)
    state = with_new_critic(state, width)
    tune_criterion(state, "start")
    see(state, WIDE_SHARE)
    state = keep_slowest(state)
    see(state, NARROW_SHARE)
    if "unfolding" in state.settings.without:  # its steps go to the later stages
        return state
    stage = replace(stage, name="unfolding", steps=int(UNFOLDING_SHARE * steps))
    stage = replace(stage, tolerance=LOST_FACTOR, patience=math.inf)
    evaluate = partial(objective.evaluate_as_gaussian, state.critic)
    losses = objective.unfolding_losses(state.critic)
    state.trainer.run(stage, state.critic, Soap(encoder.parameters()), losses, evaluate)
    return keep_slowest(state)
