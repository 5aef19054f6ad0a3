"""Undoing a mixing's bends, a layer at a time, before contrastive training.

Where a mixing compresses a direction, the steps along it are small. An invertible network that
makes the steps equally likely everywhere undoes that. Its Jacobian gives the local change in
volume, which a contrastive loss must infer from negatives; with many factors none is near enough.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from unbraid._errors import DivergenceError
from unbraid._ranks import from_first_rank
from unbraid.data import Batch
from unbraid.ica._inputs import inputs_of
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._slow_features import SlowFeatures
from unbraid.ica.fit.objective import Objective
from unbraid.ica.fit.state import State
from unbraid.nn import Bends, Straightener
from unbraid.nn.straightener import FIRST_LOG_ROUNDING
from unbraid.preprocessing import Straightening
from unbraid.training import Soap, Stage, Together, Trainer

# With fewer, contrastive training gets near the solution alone, and sooner.
FEWEST_FACTORS = 13
PAIRS_PER_WEIGHT = 2  # the fewest, for one layer's weights
MOST_LAYERS = 4
# For a layer. Past so many inputs the batch grows, and the steps fall with the square root.
STEPS, FEWEST_STEPS, MANY_INPUTS = 800, 20, 100
SHARE = 0.5  # of `max_steps`, if that is given
LEARNING_RATE = 2e-2
OLD_LAYERS_SLOWDOWN = 0.6  # as a share of the new layer's
WORTH_A_LAYER = 0.002  # bits for each factor, on held-out pairs
ICA_ITERATIONS = 40
MOST_TRIES = 16  # for a layer
FRUITLESS_TRIES = (6, 2, 1, 1)  # in a row end each layer's search; the first one's errors cost most
WORTH_A_TRY = 0.02  # nats of held-out likelihood
# A unit is bent if an angle is this large. It has a kink if that corner is so few deviations wide.
SMALLEST_ANGLE, WIDEST_CORNER = 0.1, 0.1
KINKED_SHARE = 0.25  # of a layer's bent units; with more kinks than this, the rest are searched for
STEPS_AFTERWARDS = 2800  # little is left to learn, and long training brings out stretching's bias
FAINTEST = 0.1  # the deviation given to a direction that is not slow at all


def straighten(state: State) -> State:
    """Put an invertible network in front of the encoder, if one helps."""
    settings, objective, trainer = state.settings, state.objective, state.trainer
    limit, budget = settings.max_steps, trainer.total
    steps = int(STEPS * min(1, MANY_INPUTS / objective.sides[0].width) ** 0.5)
    steps = steps if limit is None else min(steps, int(SHARE * limit / MOST_LAYERS))
    if not _suits(state) or steps < FEWEST_STEPS:
        return state
    trainer.total = limit or budget + MOST_LAYERS * steps
    most_tries = MOST_TRIES if limit is None and objective.sides[0].width <= MANY_INPUTS else 1
    network = _LayerSearch(objective, settings.n_components).fit(trainer, steps, most_tries)
    if network is not None:
        budget = min(budget, STEPS_AFTERWARDS)
    trainer.total = limit or budget + trainer.step
    if network is None:
        return state
    (side,) = state.sides
    chain = replace(side.steps, maps=(*side.steps.maps, Straightening(network.cpu())))
    objective.sides.clear()  # frees the old table first
    objective.sides.append(inputs_of(chain, side.features, objective.device))
    return replace(state, sides=[side._replace(steps=chain)])


def _suits(state: State) -> bool:
    """Two modalities have no steps within either, which is what a straightener learns from."""
    settings, objective = state.settings, state.objective
    is_wanted = settings.preset and "straightening" not in settings.without
    has_data = len(objective.training) >= PAIRS_PER_WEIGHT * objective.sides[0].width ** 2
    is_needed = settings.n_components >= FEWEST_FACTORS
    return bool(is_wanted) and len(state.sides) == 1 and has_data and is_needed


class _LayerSearch:
    """Adds layers for as long as each makes the slowest directions slower on held-out pairs."""

    def __init__(self, objective: Objective, n_components: int) -> None:
        self.objective, self.n_components = objective, n_components
        self.inputs = objective.sides[0]
        self.network = Straightener(self.inputs.width, 0).to(objective.device)

    def fit(self, trainer: Trainer, steps: int, most_tries: int) -> Straightener | None:
        stage = Stage("straighten", steps, LEARNING_RATE, 400, cool_down=0.5, tolerance=math.inf)
        best, best_bits = None, self._information()
        for _ in range(MOST_LAYERS):
            # Layers that start together split the work badly: the last takes the first one's bends.
            self.network.layers.extend(self._new_layer())
            try:
                self._fit_last_layer(trainer, stage, most_tries)
            except DivergenceError:  # the fit can go on with the layers that it has
                break
            bits = self._information()
            if bits < best_bits + WORTH_A_LAYER * self.n_components:
                break
            best, best_bits = deepcopy(self.network), bits
        if best is not None:
            self.network = best.requires_grad_(False)
            centres, directions, rho = self._slow_features()
            best.head.follow_with(centres[0], directions[0] * rho.clip(min=FAINTEST))
        return best

    def _new_layer(self) -> list[Bends]:
        """Two bends in each axis, as saturation needs.

        A unit of the mixing scales the steps along it by its slope, which gives them heavy tails.
        So ICA of the steps finds the axes to start on; from random ones, training misses many.
        """
        points, partners = self._halves(self.objective.sample)
        white, seed = _axes.whitening(points), int(self.objective.rng.integers(2**31))
        axes = _axes.independent_directions((partners - points) @ white, seed, ICA_ITERATIONS)
        lower, upper = (Bends(self.inputs.width).to(self.objective.device) for _ in range(2))
        lower.whiten.follow_with(points.mean(0), white)
        upper.weight.requires_grad_(False)
        rows = lower.weight.new_tensor((axes / np.linalg.norm(axes, axis=0)).T)
        _start_units(lower, upper, slice(None), rows, -1.0)
        return [lower, upper]

    def _fit_last_layer(self, trainer: Trainer, stage: Stage, most_tries: int) -> None:
        """ICA does not see a kink in the data's tail, and a later layer cannot make up for it. So
        the units that have found none try again, for as long as that raises the likelihood."""
        layers, best = self.network.layers, dict[str, Tensor]()
        least, fruitless, patience = math.inf, 0, FRUITLESS_TRIES[len(layers) // 2 - 1]
        for attempt in range(most_tries):
            if attempt and (fruitless == patience or not self._redraw_units_without_kinks()):
                break
            trainer.total += stage.steps * bool(attempt)
            old, new = Soap(layers[:-2].parameters()), Soap(layers[-2:].parameters())
            optimiser = Together((old, OLD_LAYERS_SLOWDOWN), (new, 1))
            trainer.run(stage, self.network, optimiser, self._losses(), self._evaluate)
            loss = from_first_rank(self._loss(self.objective.held_out).item())
            fruitless = 0 if loss < least - WORTH_A_TRY else fruitless + 1
            if loss < least or not best:
                best, least = deepcopy(self.network.state_dict()), loss
            self.network.load_state_dict(best)

    @torch.no_grad()
    def _redraw_units_without_kinks(self) -> bool:
        """Turn them at random, if the last layer's other units show that the mixing has kinks.
        There, a unit with a wide bend lies between the axes of two kinks, and has found neither."""
        lower, upper = pair = cast(list[Bends], self.network.layers[-2:])
        bent = torch.stack([one.angle.abs() > SMALLEST_ANGLE for one in pair])
        corners = torch.stack([(one.log_rounding / 2).exp() for one in pair])
        sharp = bent & (corners < WIDEST_CORNER * lower.weight.norm(dim=1))
        bent, sharp = from_first_rank((bent.any(0).cpu(), sharp.any(0).cpu()))
        if sharp.all() or sharp.sum() <= KINKED_SHARE * bent.sum():
            return False
        rng, count = self.objective.rng, int((~sharp).sum())
        basis = torch.linalg.qr(lower.weight[~sharp].T).Q.T
        rotation = basis.new_tensor(np.linalg.qr(rng.normal(size=(count, count))).Q)
        # The corners are spread over the data, for a kink in a tail is not felt from the middle.
        corners = basis.new_tensor(rng.normal(size=count))
        _start_units(lower, upper, ~sharp, rotation @ basis, corners)
        return True

    def _losses(self) -> Iterator[Tensor]:
        size = max(self.objective.batch_size, 5 * self.inputs.width)
        while True:
            yield self._loss(self.objective.training.sample(size, self.objective.rng))

    def _loss(self, batch: Batch) -> Tensor:
        """Minus the log-likelihood of the second halves, for Gaussian steps of any covariance."""
        size = len(batch.first)
        bent, log_volume = self.network.bend(self.inputs(np.concatenate(batch)), size)
        steps = torch.sub(*bent.chunk(2))
        spread = steps.T @ steps / size
        ridge = 1e-6 * (spread.detach().diagonal().mean() + 1e-6)
        spread = spread + ridge * torch.eye(len(spread), device=spread.device)
        return spread.slogdet().logabsdet / 2 - log_volume

    @torch.no_grad()
    def _halves(self, batch: Batch) -> _axes.Halves:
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


@torch.no_grad()
def _start_units(
    lower: Bends, upper: Bends, units: Tensor | slice, axes: Tensor, corners: Tensor | float
) -> None:
    """Straight, on these axes of unit variance, with these lower corners and upper ones 2 above."""
    lower.weight[units], lower.bias[units], upper.bias[units] = axes, -corners, -2
    for one in (lower, upper):
        one.angle[units], one.log_rounding[units] = 0, FIRST_LOG_ROUNDING
