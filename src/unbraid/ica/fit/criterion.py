"""Fitting the loss's own parameters to the embedding, after each change of its axes."""

import math
from dataclasses import replace

import numpy as np
import torch

from unbraid._kernels import Reduction
from unbraid._ranks import from_first_rank
from unbraid.ica.analysis import _axes
from unbraid.ica.fit.state import State
from unbraid.ica.fit.stretch import stretch_factors
from unbraid.losses import DeltaLoss
from unbraid.training import Stage

CRITERION_LEARNING_RATE = 2e-2


def blank_criterion(state: State, loss: str, betas: np.ndarray) -> DeltaLoss:
    return DeltaLoss(
        len(betas),
        loss,
        beta=betas.tolist(),
        offsets=state.settings.offsets,
        learn_scale=True,
        generator=state.generator,
    ).to(state.objective.device)


@torch.no_grad()
def restart_criterion(state: State, loss: str, betas: np.ndarray, halves: _axes.Halves) -> None:
    """Give the critic a new criterion with constant offsets, whose stretch, scales and c are
    estimated from these embedded pairs."""
    critic, objective = state.critic, state.objective
    criterion = critic.criterion = blank_criterion(state, loss, betas)
    for network in (criterion.alpha, criterion.alpha_tilde):
        if network is not None:
            network.last.weight.zero_()
    first, second = halves
    stretch = from_first_rank(stretch_factors(first, second, objective.pool_size, loss))
    critic.stretch = None
    if stretch.max() > 1 and "stretching" not in state.settings.without:
        critic.stretch = torch.tensor(stretch).float().to(objective.device)
        second = first + stretch * (second - first)
    rho = _axes.correlations(first, second).clip(0.01, 1)
    # The density ratio is flatter than the steps' density; for Gaussians by exactly this.
    flatter = (2 * rho / (1 + rho)) ** (1 / betas)
    assert criterion.log_scale is not None
    scales = flatter / _axes.step_scales(first - second, betas)
    criterion.log_scale.copy_(torch.tensor(np.log(scales)))
    if criterion.c is not None:  # a density ratio averages to 1 over the negatives
        batch = next(objective.batches(critic))
        delta = critic.contrast(*objective.embed(critic, batch), batch)
        criterion.c.copy_(delta.mean_over_negatives(Reduction.SUM_EXP).clamp(min=1e-9).log())


def tune_criterion(state: State, name: str, tempered: bool = True) -> None:
    """Train the scales and offsets while the encoder is frozen."""
    stage = Stage(
        name, state.tuning_steps, CRITERION_LEARNING_RATE, state.check_every, cool_down=0.5
    )
    if tempered:  # later checks are compared with where this ends, so it must not go back
        stage = replace(stage, tolerance=math.inf)
    losses = state.objective.losses(state.critic, frozen=True, tempered=tempered)
    state.run(stage, state.critic.criterion, losses)
