"""The start of the fast encoder for frames, which has no linear solution to begin from."""

from dataclasses import replace
from typing import cast

from unbraid.ica.analysis import _axes
from unbraid.ica.fit.criterion import tune_criterion
from unbraid.ica.fit.stages.start import start, with_new_critic
from unbraid.ica.fit.state import NOISE_WHEN_CLOSE, State
from unbraid.nn import KeypointEncoder
from unbraid.training import Stage

# For many frames: the shares of all steps that come before the usual stages, and their rate.
WIDE_SHARE, NARROW_SHARE, PRETRAINING_LEARNING_RATE = 0.3, 0.12, 5e-3
EXTRA_OUTPUTS = 14


def start_on_frames(state: State) -> State:
    if len(state.encoders) > 1 or not state.traits[0].has_keypoints:
        return start(state)
    encoder = cast(KeypointEncoder, state.encoders[0])
    if encoder.top is not None:
        return _pretrained(state, encoder)
    if "readout-penalty" in state.settings.without:
        return start(state)
    encoder.start_unmixed()
    state = start(state)
    state.objective.penalises_mixed_readout = True
    return state


def _pretrained(state: State, encoder: KeypointEncoder) -> State:
    """For many frames. Train with extra outputs, and keep the slowest. Without them the network
    settles on what is easy to see, such as the line of an object but not which way it points."""
    n_components, objective, total = state.settings.n_components, state.objective, state.left(0)
    stage = Stage("pretraining", 0, PRETRAINING_LEARNING_RATE, 2 * state.check_every, cool_down=0.3)
    stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, patience=8 * state.check_every)

    def train(state: State, share: float) -> None:
        losses = objective.losses(state.critic, frozen=False, tempered=False)
        state.run(replace(stage, steps=int(share * total)), state.critic, losses)

    width = n_components + EXTRA_OUTPUTS * ("extra-outputs" not in state.settings.without)
    encoder.widen(width, state.generator)
    state = with_new_critic(state, width)
    tune_criterion(state, "start")
    train(state, WIDE_SHARE)
    slowest = _axes.slow_directions(*objective.halves(state.critic))[:, :n_components]
    head = state.critic.head(0).weight
    encoder.follow_with(head.T @ head.new_tensor(slowest.copy()))
    state = start(state)
    train(state, NARROW_SHARE)
    return state
