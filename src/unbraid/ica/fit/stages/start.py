"""Building the encoders, and setting them to the best linear solution."""

from dataclasses import replace

import numpy as np
import torch

from unbraid._ranks import copy_from_first_rank
from unbraid.ica._critic import Critic
from unbraid.ica._encoders import build_encoders, check_encoder, choose_architecture
from unbraid.ica.analysis import _axes
from unbraid.ica.fit.criterion import blank_criterion, restart_criterion, tune_criterion
from unbraid.ica.fit.state import State


def build(state: State) -> State:
    """The encoders that the settings name, with random weights."""
    settings, objective = state.settings, state.objective
    sizes = settings.n_components, objective.n_pairs
    architectures = [
        choose_architecture(settings.preset, one.shape, *sizes) for one in objective.sides
    ]
    own = () if settings.preset else settings.encoder
    encoders = [e.to(objective.device) for e in build_encoders(architectures, own, state.generator)]
    for at, encoder in enumerate(encoders):
        check_encoder(encoder, objective.sides[at](objective.sample[at][:8]), settings.n_components)
    return replace(state, architectures=architectures, encoders=encoders)


def start(state: State) -> State:
    """A fast encoder begins as slow feature analysis; two begin as canonical correlation."""
    if starts_linear(state):
        halves, shared = state.objective.input_halves(), len(state.encoders) == 1
        best = [_axes.slow_directions(*halves)] if shared else _axes.canonical_directions(*halves)
        for encoder, directions in zip(state.encoders, best, strict=True):
            set_linear_path(encoder, directions)
    state = with_new_critic(state, state.settings.n_components)
    tune_criterion(state, "start")
    return state


def starts_linear(state: State) -> bool:
    return all(one.starts_linear for one in state.traits)


def set_linear_path(encoder: torch.nn.Module, directions: np.ndarray) -> None:
    """To the first of these columns."""
    weight = encoder.get_parameter("shortcut.weight").detach()
    weight.copy_(torch.tensor(directions[:, : len(weight)].T.copy()))


def with_new_critic(state: State, width: int) -> State:
    """InfoNCE at beta = 2, on the encoders' ``width`` outputs at unit variance."""
    betas = np.full(width, 2.0)
    criterion = blank_criterion(state, "infonce", betas)
    critic = Critic(state.encoders, criterion, state.objective.training.window)
    state = replace(state, critic=critic.to(state.objective.device))
    first, _ = matched_halves(state)
    critic.follow_with(first.mean(0), np.diag(1 / first.std(0).clip(min=1e-12)))
    copy_from_first_rank(critic)
    restart_criterion(state, "infonce", betas, state.objective.halves(critic))
    return state


def matched_halves(state: State) -> _axes.Halves:
    """Two encoders are first put in one frame: at beta = 2, offsets let them drift apart."""
    critic = state.critic
    first, second = state.objective.halves(critic)
    if critic.shared:
        return first, second
    own, other = _axes.canonical_directions(first, second)
    critic.head(0).follow_with(first.mean(0), np.eye(len(own)))
    critic.head(1).follow_with(second.mean(0), other @ np.linalg.pinv(own))
    return state.objective.halves(critic)
