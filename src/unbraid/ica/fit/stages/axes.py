"""Rotating the embedding onto the factors' axes by ICA of the steps, and training it there."""

import math
from dataclasses import replace

import numpy as np

from unbraid._ranks import copy_from_first_rank, from_first_rank
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._noisy_axes import find_noisy_axes
from unbraid.ica.analysis._thresholds import DEPENDENT
from unbraid.ica.fit.criterion import restart_criterion, tune_criterion
from unbraid.ica.fit.stages.start import matched_halves
from unbraid.ica.fit.state import State
from unbraid.training import Stage

SCL_SLOWDOWN = 0.15  # as a share of the other losses'; a few pairs make up most of its gradient
AXES_SHARE, SCL_AXES_SHARE = 0.15, 0.5  # of the steps left after the subspace
REALIGNING_SHARE = 0.25  # added to the automatic budget if the axes turn out wrong
COOL_DOWN = 0.8
FAR_LAGS, FEWEST_FAR = 4, 100  # paces are compared over so many lags, if so many pairs are that far


def train_axes(state: State) -> State:
    """Rotate onto the axes, and train with their exponents. SCL makes the steps too noisy for the
    ICA that follows, so for SCL this stage uses InfoNCE, and is longer."""
    is_scl = state.settings.loss == "scl"
    align(state, "axes", "infonce" if is_scl else state.settings.loss)
    steps = int((SCL_AXES_SHARE if is_scl else AXES_SHARE) * state.left(2))
    cool_down = _polishing(state).cool_down * is_scl
    state.train(replace(state.schedule, name="axes", steps=steps, cool_down=cool_down))
    return state


def polish(state: State) -> State:
    """The subspace has improved since the axes and exponents were chosen, so choose again."""
    align(state, "polish", state.settings.loss)
    stage = _polishing(state)
    learning_rate = slowdown_of_loss(state) * stage.learning_rate
    state.train(replace(stage, steps=state.left(1), learning_rate=learning_rate))
    return state


def realign_axes(state: State) -> State:
    """Rotate and polish once more if ICA now finds clearly better axes. A wrong exponent can hold
    two axes at an angle, which shows only once the embedding is accurate.

    Frames are left as they are: the steps of real video are not independent, and a late turn
    blends the positions that the keypoints had kept apart.
    """
    settings, critic = state.settings, state.critic
    is_left_out = settings.without & {"alignment", "realignment"}
    if settings.loss == "scl" or critic.box or is_left_out or state.objective.has_frames:
        return state
    if from_first_rank(_axes.is_misaligned(*state.objective.halves(critic))):
        rotate_onto_axes(state, settings.loss)
        if settings.max_steps is None:
            stage, steps = _polishing(state), int(REALIGNING_SHARE * state.trainer.total)
            state.trainer.total += steps + state.tuning_steps
            tune_criterion(state, stage.name)
            state.train(replace(stage, steps=steps, learning_rate=stage.learning_rate / 2))
    return state


def refit_criterion(state: State) -> State:
    """Fit the criterion to the pairs as they are, without stretching or tempering, for `score`."""
    state.critic.unstretch()
    tune_criterion(state, "axes" if state.is_final or state.is_linear else "polish", False)
    return state


def rotate_gaussian_axes(state: State) -> State:
    """Axes with beta = 2 can rotate among themselves at no cost in loss, so set them once more."""
    round_ = np.array(state.critic.criterion.beta) == 2
    readout = np.eye(len(round_))
    if round_.sum() > 1 and not state.critic.box and "alignment" not in state.settings.without:
        first, second = (half[:, round_] for half in state.objective.halves(state.critic))
        readout[np.ix_(round_, round_)] = _axes.find_axes(first, second, box=False, seed=0)
    return replace(state, readout=readout)


def rotate_under_noise(state: State) -> State:
    """Rotate onto the axes by `find_noisy_axes`, for factors that are known only up to some
    noise."""
    critic, objective = state.critic, state.objective
    if critic.box or not objective.training.ordered:
        rotate_onto_axes(state, state.settings.loss)
        return state
    near = objective.halves(critic)
    far_pairs = objective.training.repeated(objective.sample, FAR_LAGS)
    if len(far_pairs.first) < FEWEST_FAR:
        far_pairs = objective.sample
    far = objective.halves(critic, far_pairs)
    span = len(objective.training) / float(np.mean(far_pairs.second - far_pairs.first))
    seed = int(objective.rng.integers(2**31))
    critic.follow_with(near[0].mean(0), from_first_rank(find_noisy_axes(near, far, span, seed)))
    critic.set_box(state.settings.box)
    choose_exponents(state, state.settings.loss)
    return state


def align(state: State, name: str, loss: str) -> None:
    rotate_onto_axes(state, loss)
    tune_criterion(state, name)


def rotate_onto_axes(state: State, loss: str) -> None:
    """Rotate the embedding onto its axes, and give it this loss with the likeliest exponents."""
    settings, critic = state.settings, state.critic
    if not critic.box and "alignment" not in settings.without:  # nothing linear passes a sigmoid
        first, second = matched_halves(state)
        seed = int(state.objective.rng.integers(2**31))
        if _skips_ica(state):
            axes = np.diag(1 / first.std(0).clip(min=1e-12))
        else:
            axes = _axes.find_axes(first, second, settings.box, seed)
        critic.follow_with(first.mean(0), axes)
    critic.set_box(settings.box)
    choose_exponents(state, loss)


def choose_exponents(state: State, loss: str) -> None:
    copy_from_first_rank(state.critic)
    halves = state.objective.halves(state.critic)
    betas = _axes.likeliest_betas(_axes.inner_steps(*halves))
    if state.settings.betas is not None:  # the lowest goes to the axis with the sparsest steps
        betas[np.argsort(betas, kind="stable")] = sorted(state.settings.betas)
    restart_criterion(state, loss, from_first_rank(betas), halves)


def slowdown_of_loss(state: State) -> float:
    """The share of the usual learning rate at which the chosen loss trains."""
    return SCL_SLOWDOWN if state.settings.loss == "scl" else 1


def _polishing(state: State) -> Stage:
    cool_down = 0 if "cool-down" in state.settings.without else COOL_DOWN
    return replace(state.schedule, name="polish", cool_down=cool_down, patience=math.inf)


def _skips_ica(state: State) -> bool:
    """Whether to skip ICA for a keypoint encoder. ICA needs independent steps. Those of most real
    video are not, and it would only blend factors that are each a position or an appearance."""
    objective = state.objective
    if objective.penalises_mixed_readout:
        dependence = _axes.step_dependence(*objective.halves(state.critic))
        objective.penalises_mixed_readout = from_first_rank(dependence > DEPENDENT)
    return objective.penalises_mixed_readout
