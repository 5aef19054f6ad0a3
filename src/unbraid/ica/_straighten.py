"""Undoing the folds of a mixing, a layer at a time, before contrastive training begins.

Where a mixing squeezes a direction, the steps along it are small. An invertible network that makes
the steps equally likely everywhere undoes that. Its likelihood sees each point's local volume,
which a contrastive loss must infer from negatives; with many factors none is near enough.
"""

import math
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from unbraid._errors import DivergenceError
from unbraid.ica import _axes
from unbraid.ica._critic import gaussian_bits
from unbraid.ica._objective import Objective
from unbraid.nn import Bends, Straightener
from unbraid.sampling import Batch
from unbraid.training import Soap, Stage, Together, Trainer

# With fewer, contrastive training does better alone than on top of a straightener's small errors.
FEWEST_FACTORS = 13
RATE = 1.2e-2
OLD_LAYERS_RATE = 0.3  # as a share of the new layer's
WORTH_A_LAYER = 0.05  # bits, on held-out pairs
PAIRS_PER_WEIGHT = 20
WIDEST = 64
FEWEST_STEPS = 20
FAINTEST = 0.1  # the deviation given to a direction that is not slow at all


def steps_per_layer(n_components: int) -> int:
    return min(3 * n_components**2, 2500)


def most_layers(n_components: int) -> int:
    return max(5, n_components // 5)


def can_straighten(objective: Objective, n_components: int, steps: int) -> bool:
    width = objective.sides[0].width
    affordable = width <= max(WIDEST, n_components) and steps >= FEWEST_STEPS
    enough = len(objective.training) >= PAIRS_PER_WEIGHT * width**2
    return n_components >= FEWEST_FACTORS and affordable and enough


class Straightening:
    """Adds layers for as long as each makes the slowest directions slower on held-out pairs."""

    def __init__(self, objective: Objective, n_components: int, generator: torch.Generator) -> None:
        self.objective, self.n_components, self.generator = objective, n_components, generator
        self.inputs = objective.sides[0]
        self.network = Straightener(self.inputs.width, 0, generator).to(objective.device)

    def fit(self, trainer: Trainer, steps: int) -> Straightener | None:
        stage = Stage("straighten", steps, RATE, 500, cool_down=0.5, tolerance=math.inf)
        best, best_bits = None, self._information()
        for _ in range(most_layers(self.n_components)):
            self._add_layer()
            old, new = (
                Soap(part.parameters())
                for part in (self.network.layers[:-1], self.network.layers[-1])
            )
            optimiser = Together((old, OLD_LAYERS_RATE), (new, 1))
            try:
                trainer.run(stage, self.network, optimiser, self._losses(), self._evaluate)
            except DivergenceError:  # the fit can go on with the layers that it has
                break
            bits = self._information()
            if bits < best_bits + WORTH_A_LAYER:
                break
            best, best_bits = deepcopy(self.network), bits
        if best is not None:
            self.network = best.requires_grad_(False)
            centre, directions, rho = self._slow_basis()
            best.head.follow_with(centre, directions * rho.clip(min=FAINTEST))
        return best

    def _add_layer(self) -> None:
        # Layers that start together split the work badly: the last takes the first one's bends.
        layer = Bends(self.inputs.width, self.generator).to(self.objective.device)
        points = self._halves(self.objective.sample)[0]
        layer.whiten.follow_with(points.mean(0), _axes.whitening(points))
        self.network.layers.append(layer)

    def _losses(self) -> Iterator[Tensor]:
        """Minus the log-likelihood of the second halves, for Gaussian steps of any covariance."""
        ridge = 1e-6 * torch.eye(self.inputs.width, device=self.objective.device)
        size = max(self.objective.batch_size, 8 * self.inputs.width)
        while True:
            batch = self.objective.training.sample(size, self.objective.rng)
            bent, log_volume = self.network.bend(self.inputs(np.concatenate(batch)), size)
            steps = torch.sub(*bent.chunk(2))
            spread = steps.T @ steps / size
            spread = spread + ridge * (spread.detach().diagonal().mean() + 1e-6)
            yield spread.slogdet().logabsdet / 2 - log_volume

    @torch.no_grad()
    def _halves(self, batch: Batch) -> _axes.Halves:
        first, second = (self.network(self.inputs(rows)).cpu().double().numpy() for rows in batch)
        if not np.isfinite([first, second]).all():
            raise DivergenceError("The straightener gave NaN or infinity.")
        return first, second

    def _slow_basis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centre, the directions from the slowest down, and their correlations."""
        first, second = self._halves(self.objective.sample)
        directions = _axes.slow_directions(first, second)
        return (
            first.mean(0),
            directions,
            _axes.correlations(first @ directions, second @ directions),
        )

    def _information(self) -> float:
        """The bits in the slowest directions if they were Gaussian; unlike a score, uncapped."""
        slowest = self._slow_basis()[1][:, : self.n_components]
        first, second = (half @ slowest for half in self._halves(self.objective.held_out))
        return float(_axes.gaussian_information(first, second).sum())

    def _evaluate(self) -> tuple[float, float]:
        centre, directions, rho = self._slow_basis()
        slowest, rho = directions[:, : self.n_components], rho[: self.n_components]

        def bits(batch: Batch) -> float:
            first, second = ((half - centre) @ slowest for half in self._halves(batch))
            return gaussian_bits(first, second, rho, batch, self.objective.training.window)

        return bits(self.objective.held_out), bits(self.objective.seen)
