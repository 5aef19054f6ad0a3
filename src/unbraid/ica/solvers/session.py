"""The steps that all solvers take: building a critic, and fitting its loss to its embedding."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._kernels import Reduction
from unbraid._ranks import copy_from_first_rank, from_first_rank
from unbraid.data import Recordings
from unbraid.ica.critic import Critic
from unbraid.ica.embedding import Embedding
from unbraid.ica.encoders import Architecture, build_encoders, check_encoder
from unbraid.ica.settings import Settings
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.problem import Solution
from unbraid.losses import DeltaLoss
from unbraid.stats import axes, moments
from unbraid.training import Optimiser, Outcome, Soap, Stage, Trainer

CRITERION_LEARNING_RATE = 2e-2
Kind = TypeVar("Kind", bound=Objective)


@dataclass(frozen=True)
class Session(Generic[Kind]):
    """What one solver's stages share."""

    settings: Settings
    objective: Kind
    trainer: Trainer
    generator: torch.Generator
    check_every: int
    tuning_steps: int  # that each fit of the criterion alone takes
    optimiser: Callable[[Iterator[nn.Parameter]], Optimiser] = Soap

    def encoders(self, architectures: Sequence[Architecture]) -> list[nn.Module]:
        """With random weights, or copies of the user's."""
        settings, objective = self.settings, self.objective
        own = () if settings.preset else settings.encoder
        built = [e.to(objective.device) for e in build_encoders(architectures, own, self.generator)]
        for at, encoder in enumerate(built):
            check_encoder(
                encoder, objective.sides[at](objective.sample[at][:8]), settings.n_components
            )
        return built

    def new_critic(self, encoders: Sequence[nn.Module], width: int) -> Critic:
        """InfoNCE at beta = 2, on the encoders' ``width`` outputs at unit variance."""
        betas = np.full(width, 2.0)
        critic = Critic(encoders, self.criterion("infonce", betas), self.objective.training.window)
        first, _ = self.matched_halves(critic.to(self.objective.device))
        critic.follow_with(first.mean(0), np.diag(1 / first.std(0).clip(min=1e-12)))
        copy_from_first_rank(critic)
        self.restart_criterion(critic, "infonce", betas, self.objective.halves(critic))
        return critic

    def matched_halves(self, critic: Critic) -> moments.Halves:
        """Two encoders are first put in one frame: at beta = 2, offsets let them drift apart."""
        first, second = self.objective.halves(critic)
        if critic.shared:
            return first, second
        own, other = moments.canonical_directions(first, second)
        critic.head(0).follow_with(first.mean(0), np.eye(len(own)))
        critic.head(1).follow_with(second.mean(0), other @ np.linalg.pinv(own))
        return self.objective.halves(critic)

    def criterion(self, loss: str, betas: np.ndarray) -> DeltaLoss:
        return DeltaLoss(
            len(betas),
            loss,
            beta=betas.tolist(),
            offsets=self.settings.offsets,
            learn_scale=True,
            generator=self.generator,
        ).to(self.objective.device)

    def choose_exponents(self, critic: Critic, loss: str) -> None:
        """Give the critic this loss, with the likeliest exponent for each of its axes."""
        critic.set_box(self.settings.box)
        copy_from_first_rank(critic)
        halves = self.objective.halves(critic)
        betas = axes.likeliest_betas(axes.inner_steps(*halves))
        if self.settings.betas is not None:  # the lowest goes to the axis with the sparsest steps
            betas[np.argsort(betas, kind="stable")] = sorted(self.settings.betas)
        self.restart_criterion(critic, loss, from_first_rank(betas), halves)

    @torch.no_grad()
    def restart_criterion(
        self, critic: Critic, loss: str, betas: np.ndarray, halves: moments.Halves
    ) -> None:
        """Give the critic a new criterion with constant offsets, whose stretch, scales and c are
        estimated from these embedded pairs."""
        objective = self.objective
        criterion = critic.criterion = self.criterion(loss, betas)
        for network in (criterion.alpha, criterion.alpha_tilde):
            if network is not None:
                network.last.weight.zero_()
        (first, second), critic.stretch = halves, None
        if (stretch := from_first_rank(objective.stretch(halves, loss))).max() > 1:
            critic.stretch = torch.tensor(stretch).float().to(objective.device)
            second = first + stretch * (second - first)
        rho = moments.correlations(first, second).clip(0.01, 1)
        # The density ratio is flatter than the steps' density; for Gaussians by exactly this.
        flatter = (2 * rho / (1 + rho)) ** (1 / betas)
        assert criterion.log_scale is not None
        scales = flatter / axes.step_scales(first - second, betas)
        criterion.log_scale.copy_(torch.tensor(np.log(scales)))
        if criterion.c is not None:  # a density ratio averages to 1 over the negatives
            batch = next(objective.batches(critic))
            delta = critic.contrast(*objective.embed(critic, batch), batch)
            criterion.c.copy_(delta.mean_over_negatives(Reduction.SUM_EXP).clamp(min=1e-9).log())

    def tune_criterion(self, critic: Critic, name: str, is_last: bool = False) -> None:
        """Train the scales and offsets while the encoder is frozen. The last time, that is on the
        pairs as they are, without stretching or tempering, for `score`."""
        stage = Stage(
            name, self.tuning_steps, CRITERION_LEARNING_RATE, self.check_every, cool_down=0.5
        )
        if is_last:
            critic.unstretch()
        else:  # later checks are compared with where this ends, so it must not go back
            stage = replace(stage, tolerance=math.inf)
        losses = self.objective.criterion_losses(critic, tempered=not is_last)
        self.run(stage, critic, critic.criterion, losses)

    def run(
        self, stage: Stage, critic: Critic, trained: nn.Module, losses: Iterator[Tensor]
    ) -> Outcome:
        """``trained`` is the critic, or the part of it that may change."""
        evaluate = partial(self.objective.evaluate, critic)
        return self.trainer.run(
            stage, critic, self.optimiser(trained.parameters()), losses, evaluate
        )

    def solution(
        self, embedding: Embedding, data: Recordings, weight_decay: float, is_linear: bool
    ) -> Solution:
        """The embedding's critic goes to the CPU, and the encoder's inputs are freed."""
        objective, critic = self.objective, embedding.critic
        bits = objective.evaluate(critic)[0]
        slowness = moments.correlations(*(z @ embedding.readout for z in objective.halves(critic)))
        objective.sides.clear()
        critic.cpu().eval()
        training = self.trainer.history, objective.batch_size, weight_decay
        return Solution(embedding, data, slowness, bits, *training, is_linear)


def new_generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


def power_of_two(size: float, most: int) -> int:
    """A batch size."""
    return int(np.clip(2 ** int(math.log2(size)), 64, most))


def set_linear_path(encoder: nn.Module, directions: np.ndarray) -> None:
    """To the first of these columns."""
    weight = encoder.get_parameter("shortcut.weight").detach()
    weight.copy_(torch.tensor(directions[:, : len(weight)].T.copy()))
