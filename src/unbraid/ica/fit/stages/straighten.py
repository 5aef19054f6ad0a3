"""Undoing the kinks of a piecewise linear mixing, a layer at a time, before contrastive training.

Where a mixing compresses a direction, the steps along it are small. An invertible network that
makes the steps equally likely everywhere undoes that. Its Jacobian gives the local change in
volume, which a contrastive loss must infer from negatives; with many factors none is near enough.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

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
from unbraid.preprocessing import Straightening
from unbraid.training import Soap, Stage, Together, Trainer

# With fewer, contrastive training does better alone than on top of a straightener's small errors.
FEWEST_FACTORS = 13
LEARNING_RATE = 2e-2
OLD_LAYERS_SLOWDOWN = 0.6  # as a share of the new layer's
WORTH_A_LAYER = 0.03  # bits, on held-out pairs
WORTH_A_TRY = 0.02  # nats of held-out likelihood
FRUITLESS_TRIES = 4  # in a row end the first layer's search, and one fewer each later layer's
# A unit has found a fold if its corner is this narrow, in deviations, and its angle this large.
WIDEST_CORNER, SMALLEST_ANGLE = 0.1, 0.1
PAIRS_PER_WEIGHT = 20
WIDEST = 64
FEWEST_STEPS = 20
STEPS_AFTERWARDS = 2800  # little is left to learn, and long training brings out stretching's bias
FAINTEST = 0.1  # the deviation given to a direction that is not slow at all


class Budget(NamedTuple):
    """In steps."""

    each_try: int
    total: int

    @staticmethod
    def whole_try(n_components: int) -> int:
        return min(40 * n_components, 1200)

    @classmethod
    def of(cls, n_components: int, max_steps: int | None) -> "Budget":
        each_try = cls.whole_try(n_components)
        if max_steps is None:
            return cls(each_try, 30 * each_try)
        return cls(min(each_try, max_steps // 20), min(30 * each_try, max_steps // 2))


def straighten(state: State) -> State:
    """Put an invertible network in front of the encoder, if one helps."""
    settings, objective, trainer = state.settings, state.objective, state.trainer
    n_components, limit = settings.n_components, settings.max_steps
    own = Budget.of(n_components, limit)
    # Two modalities have no steps within either, which is what a straightener learns from.
    wanted = settings.preset and len(state.sides) == 1 and "straightening" not in settings.without
    if not wanted or not can_straighten(objective, n_components, own):
        return state
    budget = trainer.total
    if limit is None:
        trainer.total += own.total
    network = _LayerSearch(objective, n_components, state.generator).fit(trainer, own)
    if network is not None:
        budget = min(budget, STEPS_AFTERWARDS)
    trainer.total = limit or budget + trainer.step
    if network is None:
        return state
    (side,) = state.sides
    steps = replace(side.steps, maps=(*side.steps.maps, Straightening(network.cpu())))
    objective.sides.clear()  # frees the old table first
    objective.sides.append(inputs_of(steps, side.features, objective.device))
    return replace(state, sides=[side._replace(steps=steps)])


def can_straighten(objective: Objective, n_components: int, budget: Budget) -> bool:
    width = objective.sides[0].width
    affordable = width <= max(WIDEST, n_components) and budget.each_try >= FEWEST_STEPS
    enough = len(objective.training) >= PAIRS_PER_WEIGHT * width**2
    return n_components >= FEWEST_FACTORS and affordable and enough


class _LayerSearch:
    """Adds layers for as long as each makes the slowest directions slower on held-out pairs."""

    def __init__(self, objective: Objective, n_components: int, generator: torch.Generator) -> None:
        self.objective, self.n_components, self.generator = objective, n_components, generator
        self.inputs = objective.sides[0]
        self.network = Straightener(self.inputs.width, 0, generator).to(objective.device)

    def fit(self, trainer: Trainer, budget: Budget) -> Straightener | None:
        stage = Stage(
            "straighten", budget.each_try, LEARNING_RATE, 500, cool_down=0.5, tolerance=math.inf
        )
        best, best_bits = None, self._information()
        end = trainer.step + budget.total
        while tries_left := (end - trainer.step) // stage.steps:
            self._add_layer()
            try:
                self._fit_last_layer(trainer, stage, math.ceil(tries_left / 2))
            except DivergenceError:  # the fit can go on with the layers that it has
                break
            # A shortened try cannot tell, for corners take long to become sharp.
            is_whole = stage.steps == Budget.whole_try(self.n_components)
            if best is None and is_whole and self._idle_units()[0].all():
                break  # the mixing is smooth, and the encoder undoes it better by itself
            bits = self._information()
            if bits < best_bits + WORTH_A_LAYER:
                break
            best, best_bits = deepcopy(self.network), bits
        if best is not None:
            self.network = best.requires_grad_(False)
            centres, directions, rho = self._slow_features()
            best.head.follow_with(centres[0], directions[0] * rho.clip(min=FAINTEST))
        return best

    def _add_layer(self) -> None:
        # Layers that start together split the work badly: the last takes the first one's bends.
        layer = Bends(self.inputs.width, self.generator).to(self.objective.device)
        points = self._halves(self.objective.sample)[0]
        layer.whiten.follow_with(points.mean(0), _axes.whitening(points))
        self.network.layers.append(layer)

    def _fit_last_layer(self, trainer: Trainer, stage: Stage, most_tries: int) -> None:
        """A later layer cannot make up for a fold that this one misses, so search for them all."""
        layers = self.network.layers
        best: dict[str, Tensor] = {}
        least, fruitless = math.inf, 0
        for _ in range(most_tries):
            old, new = Soap(layers[:-1].parameters()), Soap(layers[-1].parameters())
            optimiser = Together((old, OLD_LAYERS_SLOWDOWN), (new, 1))
            trainer.run(stage, self.network, optimiser, self._losses(), self._evaluate)
            loss = from_first_rank(self._loss(self.objective.held_out).item())
            fruitless = 0 if loss < least - WORTH_A_TRY else fruitless + 1
            if loss < least or not best:
                best, least = deepcopy(self.network.state_dict()), loss
            self.network.load_state_dict(best)
            patience = max(1, FRUITLESS_TRIES + 1 - len(layers))
            if fruitless == patience or not self._redraw_idle_units():
                break
        self.network.load_state_dict(best)

    @torch.no_grad()
    def _idle_units(self) -> tuple[Tensor, Tensor]:
        """Which of the last layer's units have found no fold; and all their axes, on the sample."""
        *earlier, layer = self.network.layers
        assert isinstance(layer, Bends)
        points = self.inputs(self.objective.sample.first)
        for other in earlier:
            points = other(points)[0]
        axes = layer.axes(points)
        corners = (layer.log_rounding / 2).exp() / axes.std(0)
        idle = (corners > WIDEST_CORNER) | (layer.angle.abs() < SMALLEST_ANGLE)
        return from_first_rank(idle.cpu()).to(axes.device), axes

    @torch.no_grad()
    def _redraw_idle_units(self) -> bool:
        """Turn the last layer's units without a fold at random, unless all have one or none has."""
        (idle, axes), layer = self._idle_units(), self.network.layers[-1]
        assert isinstance(layer, Bends)
        if idle.all() or not idle.any():
            return False
        values = axes[:, idle].cpu().double().numpy()
        rotation = np.linalg.qr(self.objective.rng.normal(size=(values.shape[1],) * 2))[0]
        transform = torch.tensor(_axes.whitening(values) @ rotation).to(axes)
        # The corners are spread over the data, for a fold in a tail is not felt from the middle.
        places = torch.tensor(self.objective.rng.normal(size=len(transform))).to(axes)
        layer.restart(idle, transform, axes[:, idle].mean(0) @ transform + places)
        return True

    def _losses(self) -> Iterator[Tensor]:
        size = max(self.objective.batch_size, 8 * self.inputs.width)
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
        """The bits in the slowest directions if they were Gaussian; unlike a score, uncapped."""
        slowest = self._slow_features().slowest(self.n_components)
        halves = slowest.project(self._halves(self.objective.held_out))
        return from_first_rank(float(_axes.gaussian_information(*halves).sum()))

    def _evaluate(self) -> tuple[float, float]:
        slowest = self._slow_features().slowest(self.n_components)
        return self.objective.gaussian_bits(slowest, self._halves)
