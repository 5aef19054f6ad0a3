"""Undoing a mixing's bends, a layer at a time, before contrastive training.

Where a mixing compresses a direction, the steps along it are small. An invertible network that
makes the steps equally likely everywhere undoes that. Its Jacobian gives the local change in
volume, which a contrastive loss must infer from negatives; with many factors none is near enough.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import DivergenceError
from unbraid.data import Batch
from unbraid.ica.gaussian_critic import SlowFeatures
from unbraid.ica.inputs import inputs_of
from unbraid.ica.settings import Settings
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.problem import Side
from unbraid.ica.solvers.session import Session
from unbraid.nn import Bends, Coupling, Straightener
from unbraid.preprocessing import Straightening
from unbraid.stats import axes, moments
from unbraid.training import Soap, Stage, Together, Trainer


@dataclass(frozen=True)
class Straighten:
    """The constants were chosen on 20 and 100 walks."""

    fewest_factors: float = 13  # with fewer, contrastive training gets there alone, and sooner
    most_layers: int = 4
    steps: int = 800  # for a layer; past 100 inputs the batch grows, and these fall
    learning_rate: float = 2e-2
    slowdown_of_old_layers: float = 0.6
    worth_a_layer: float = 0.002  # bits for each factor, on held-out pairs
    # The most contrastive steps. Little is left to learn, and more bring out stretching's bias.
    afterwards: int = 2800
    hidden: int = 0  # units of a coupling after each layer's bends
    joint_steps: int = 0  # for all layers together, once no more is added
    beta: float = 2.0  # the exponent of a step's length in its density

    def steps_for(self, settings: Settings, objective: Objective) -> int:
        """The most that it takes; 0 where it does not suit. Two modalities have no steps within
        either, and a layer needs two pairs for each of its weights."""
        width, is_able = objective.sides[0].width, settings.preset and len(objective.sides) == 1
        has_data = not objective.has_frames and len(objective.training) >= 2 * width**2
        if not (is_able and has_data and settings.n_components >= self.fewest_factors):
            return 0
        return self.most_layers * int(self.steps * min(1, 100 / width) ** 0.5) + self.joint_steps

    def fit(self, session: Session, side: Side, steps: int) -> Side | None:
        """Put an invertible network in front of the encoder's inputs, if one helps."""
        if steps < self.most_layers:
            return None
        objective = session.objective
        search = _LayerSearch(self, objective, session.settings.n_components, session.generator)
        joint = steps * self.joint_steps // (self.most_layers * self.steps + self.joint_steps)
        network = search.fit(session.trainer, (steps - joint) // self.most_layers, joint)
        if network is None:
            return None
        chain = replace(side.steps, maps=(*side.steps.maps, Straightening(network.cpu())))
        del search
        objective.sides.clear()  # frees the old table first
        objective.sides.append(inputs_of(chain, side.data, objective.device))
        return side._replace(steps=chain)


class _LayerSearch:
    """Adds layers for as long as each makes the slowest directions slower on held-out pairs."""

    def __init__(
        self,
        recipe: Straighten,
        objective: Objective,
        n_components: int,
        generator: torch.Generator,
    ) -> None:
        self.generator = generator
        self.recipe, self.objective, self.n_components = recipe, objective, n_components
        self.inputs = objective.sides[0]
        self.network = Straightener(self.inputs.width, 0).to(objective.device)

    def fit(self, trainer: Trainer, steps: int, joint_steps: int) -> Straightener | None:
        recipe, layers = self.recipe, self.network.layers
        stage = Stage(
            "straighten", steps, recipe.learning_rate, 400, cool_down=0.5, tolerance=math.inf
        )
        best, best_bits = None, self._information()
        for _ in range(recipe.most_layers):
            # Layers that start together split the work badly: the last takes the first one's bends.
            old = Soap(layers.parameters())
            layers.extend(added := nn.ModuleList(self._new_layer()))
            new = Soap(added.parameters())
            optimiser = Together((old, recipe.slowdown_of_old_layers), (new, 1))
            try:
                trainer.run(stage, self.network, optimiser, self._losses(), self._evaluate)
            except DivergenceError:  # the fit can go on with the layers that it has
                break
            bits = self._information()
            if bits < best_bits + recipe.worth_a_layer * self.n_components:
                break
            best, best_bits = deepcopy(self.network), bits
        if best is not None and joint_steps:
            best = self._trained_together(
                trainer, replace(stage, steps=joint_steps), best, best_bits
            )
        if best is not None:
            self.network = best.requires_grad_(False)
            centres, directions, rho = self._slow_features()
            # A direction that is not slow at all keeps a tenth of its deviation.
            best.head.follow_with(centres[0], directions[0] * rho.clip(min=0.1))
        return best

    def _trained_together(
        self, trainer: Trainer, stage: Stage, start: Straightener, bits: float
    ) -> Straightener:
        """All layers at the old layers' rate; or ``start`` itself, unless that passes its bits."""
        network = self.network = deepcopy(start)
        rate = self.recipe.slowdown_of_old_layers * stage.learning_rate
        stage, optimiser = replace(stage, learning_rate=rate), Soap(network.parameters())
        try:
            trainer.run(stage, network, optimiser, self._losses(), self._evaluate)
            return network if self._information() > bits else start
        except DivergenceError:
            return start

    @torch.no_grad()
    def _new_layer(self) -> list[nn.Module]:
        """Two bends in each axis, as saturation needs, at -1 and 1 and still straight.

        A unit of the mixing scales the steps along it by its slope, which gives them heavy tails.
        So ICA of the steps finds the axes to start on; from random ones, training misses many.
        """
        points, partners = self._halves(self.objective.sample)
        white, seed = moments.whitening(points), int(self.objective.rng.integers(2**31))
        found = axes.independent_directions((partners - points) @ white, seed, iterations=40)
        lower, upper = (Bends(self.inputs.width).to(self.objective.device) for _ in range(2))
        lower.whiten.follow_with(points.mean(0), white)
        lower.weight.copy_(lower.weight.new_tensor((found / np.linalg.norm(found, axis=0)).T))
        lower.bias.fill_(1)
        upper.bias.fill_(-2)
        upper.weight.requires_grad_(False)
        if not self.recipe.hidden:
            return [lower, upper]
        coupling = Coupling(self.inputs.width, self.recipe.hidden, self.generator)
        return [lower, upper, coupling.to(self.objective.device)]

    def _losses(self) -> Iterator[Tensor]:
        size = max(self.objective.batch_size, 5 * self.inputs.width)
        while True:
            yield self._loss(self.objective.training.sample(size, self.objective.rng))

    def _loss(self, batch: Batch) -> Tensor:
        """Minus the log-likelihood of the second halves, for elliptical steps of any covariance."""
        size = len(batch.first)
        bent, log_volume = self.network.bend(self.inputs(np.concatenate(batch)), size)
        steps = torch.sub(*bent.chunk(2))
        spread = steps.T @ steps / size
        ridge = 1e-6 * (spread.detach().diagonal().mean() + 1e-6)
        spread = spread + ridge * torch.eye(len(spread), device=spread.device)
        loss = spread.slogdet().logabsdet / 2 - log_volume
        if (beta := self.recipe.beta) == 2:
            return loss
        squares = (steps @ torch.linalg.inv_ex(spread).inverse * steps).sum(1).clamp(min=1e-12)
        return loss + len(spread) / beta * squares.pow(beta / 2).mean().log()

    @torch.no_grad()
    def _halves(self, batch: Batch) -> moments.Halves:
        first, second = (self.network(self.inputs(rows)).cpu().double().numpy() for rows in batch)
        if not np.isfinite([first, second]).all():
            raise DivergenceError("The straightener gave NaN or infinity.")
        return first, second

    def _slow_features(self) -> SlowFeatures:
        return SlowFeatures.fit(self._halves(self.objective.sample))

    def _information(self) -> float:
        """Held-out bits in the slowest directions."""
        slowest = self._slow_features().slowest(self.n_components)
        return self.objective.gaussian_information(
            lambda pairs: slowest.project(self._halves(pairs))
        )

    def _evaluate(self) -> tuple[float, float]:
        slowest = self._slow_features().slowest(self.n_components)
        return self.objective.gaussian_bits(slowest, self._halves)
