"""The start of the fast encoder for frames, which has no linear solution to begin from."""

from dataclasses import replace
from typing import cast

from unbraid.ica.fit.stages.start import start
from unbraid.ica.fit.state import NOISE_WHEN_CLOSE, State
from unbraid.nn import KeypointEncoder
from unbraid.training import Stage

PRETRAINING_SHARE, PRETRAINING_LEARNING_RATE = 0.42, 5e-3


def start_on_frames(state: State) -> State:
    if len(state.encoders) > 1 or not state.traits[0].has_keypoints:
        return start(state)
    encoder, without = cast(KeypointEncoder, state.encoders[0]), state.settings.without
    if encoder.top is not None:
        return start(state if "pretraining" in without else _pretrained(start(state)))
    if "readout-penalty" in without:
        return start(state)
    encoder.start_unmixed()
    state = start(state)
    state.objective.penalises_mixed_readout = True
    return state


def _pretrained(state: State) -> State:
    """The larger network, for many frames, first needs long at beta 2 and at a high rate."""
    steps, every = int(PRETRAINING_SHARE * state.left(0)), 2 * state.check_every
    stage = Stage("pretraining", steps, PRETRAINING_LEARNING_RATE, every, cool_down=0.3)
    stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, patience=4 * every)
    state.run(stage, state.critic, state.objective.losses(state.critic, False, tempered=False))
    return state
