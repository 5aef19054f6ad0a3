"""Finding the factors' subspace at beta = 2. That loss is the same after any rotation, so it has no
local minima with wrong axes."""

from copy import deepcopy
from dataclasses import replace

from unbraid.ica.analysis._thresholds import OVERFITTING
from unbraid.ica.fit.stages.axes import rotate_onto_axes
from unbraid.ica.fit.stages.start import matched_halves, starts_linear
from unbraid.ica.fit.state import State
from unbraid.training import Outcome, Stage

# Learning rate and weight decay, from the least regularised up.
REGULARISATIONS = ((8e-3, 0.0), (4e-3, 1.0), (4e-3, 3.0))
SUBSPACE_SHARE = 0.15  # of all steps
SURVEY_SHARE = 0.2  # of the steps of a whole fit, for counting the factors

# In bits. This takes the place of OVERFITTING if held-out bits fall while training bits rise.
ONLY_OVERFITTING = 0.05
# A network that overfits must gain this much on the linear solution, for it was picked as the best
# of many looks at the same held-out pairs:
WORTH_A_NETWORK = 0.15


def find_subspace(state: State) -> State:
    """If the network overfits, the later stages are shortened; or the linear solution is kept."""
    linear = deepcopy(state.critic)
    stage, outcome, overfits = _regularised(state, SUBSPACE_SHARE, cool_down=0.0)
    if overfits and not state.objective.close:
        may_be_linear = starts_linear(state) and not state.settings.box
        if may_be_linear and outcome.kept.bits - outcome.first.bits < WORTH_A_NETWORK:
            return _kept_linear(replace(state, critic=linear, encoders=list(linear.encoders)))
        useful = max(outcome.kept.step - outcome.first.step, 2 * state.check_every)
        state.trainer.total -= max(0, state.left(3) - 4 * useful)
    return replace(state, schedule=stage)


def shorten_to_survey(state: State) -> State:
    state.trainer.total = state.tuning_steps + int(SURVEY_SHARE * state.trainer.total)
    return state


def survey_subspace(state: State) -> State:
    """With all the steps that are left."""
    _regularised(state, share=1, cool_down=0.5)
    matched_halves(state)
    return state


def _regularised(state: State, share: float, cool_down: float) -> tuple[Stage, Outcome, bool]:
    """Train again with more weight decay for as long as that helps.

    Returns the best try, and whether the network overfits without regularisation.
    """
    critic, trainer = state.critic, state.trainer
    start, tries = deepcopy(critic.state_dict()), []
    # More factors give noisier gradients.
    slowdown = state.traits[0].slowdown * min(1, 10 / state.settings.n_components)
    steps, every = int(share * state.left(0)), state.check_every
    for learning_rate, decay in REGULARISATIONS:
        critic.load_state_dict(start)
        stage = Stage("subspace", steps, slowdown * learning_rate, every, decay, patience=4 * every)
        stage = replace(stage, cool_down=cool_down)
        outcome = state.train(stage)
        tries.append((stage, outcome, deepcopy(critic.state_dict())))
        best = max(tries, key=lambda attempt: attempt[1].kept.bits)
        got_worse = outcome.kept.bits < best[1].kept.bits - 0.03
        if got_worse or not _overfits(outcome):
            break
        if state.settings.max_steps is None:
            trainer.total += outcome.last.step - outcome.first.step
        elif state.left(0) - steps < trainer.total / 2:
            break
    critic.load_state_dict(best[2])
    return best[0], best[1], _overfits(tries[0][1])


def _kept_linear(state: State) -> State:
    state.trainer.total = state.trainer.step + state.tuning_steps
    rotate_onto_axes(state, state.settings.loss)
    return replace(state, is_linear=not state.is_straightened, is_final=True)


def _overfits(outcome: Outcome) -> bool:
    first, _, last = outcome
    gain, training_gain = last.bits - first.bits, last.training_bits - first.training_bits
    return training_gain - gain > (ONLY_OVERFITTING if gain < 0 < training_gain else OVERFITTING)
