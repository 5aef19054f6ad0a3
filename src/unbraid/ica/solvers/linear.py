"""The linear solver: a subspace in closed form, and ICA within it. Its model has no memory."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from unbraid._ranks import from_first_rank
from unbraid.ica.embedding import Embedding
from unbraid.ica.encoders import choose_architecture
from unbraid.ica.pairing import HELD_OUT_SHARE
from unbraid.ica.solvers.objective import Objective, encoder_inputs
from unbraid.ica.solvers.problem import Problem, Solution, whitened
from unbraid.ica.solvers.session import Session, new_generator, power_of_two, set_linear_path
from unbraid.stats import axes, moments
from unbraid.stats.noisy_axes import NoisyAxes
from unbraid.training import Trainer


@dataclass(frozen=True)
class Linear:
    """Two modalities take canonical correlation, and one takes slow features."""

    name: ClassVar[str] = "linear"

    # Weak directions are mostly noise or one channel's drift, but can be a contrast that matters.
    damping: float = 0.1
    # For being strong, as much as for being slow. A source without memory, such as the spikes of a
    # heartbeat, is then found too.
    credit: float = 1.0
    # Sources that no smoothing has blurred show in their shapes, whatever their time scales.
    axes: NoisyAxes = NoisyAxes(weight_of_shape=None)  # noqa: RUF009
    spare: int = 3  # directions beyond the factors, among which the sources are sought too
    steps: int = 60  # for the scales and offsets, which only `score` needs

    def solve(self, problem: Problem, budget: int | None) -> Solution:
        settings, (_, rng, callbacks) = replace(problem.settings, encoder="linear"), problem.context
        sides, count = [whitened(one, settings) for one in problem.sides], settings.n_components
        inputs = encoder_inputs(problem._replace(sides=sides))
        batch_size = settings.batch_size or power_of_two(len(problem.pairs) / 8, 256)
        objective = Objective(inputs, problem.pairs.split(HELD_OUT_SHARE), batch_size, rng)
        steps = min(self.steps, budget or self.steps)
        trainer = Trainer(steps, callbacks, objective)
        session = Session(settings, objective, trainer, new_generator(rng), steps, steps)

        architectures = [choose_architecture("linear", one.shape, count) for one in inputs]
        encoders, (first, second) = session.encoders(architectures), objective.input_halves()
        seed = int(rng.integers(2**31))
        if len(encoders) == 1:
            units = sides[0].steps.whitening.deviations
            slowest = units[:, None] * moments.slow_directions(
                first * units, second * units, self.damping, self.credit
            )
            is_ordered = problem.pairs.ordered
            best = [self._sources(first, second, slowest, count, seed) if is_ordered else slowest]
        else:
            best = list(moments.canonical_directions(first, second))
        for encoder, directions in zip(encoders, best, strict=True):
            set_linear_path(encoder, directions)

        critic = session.new_critic(encoders, count)
        if not problem.pairs.ordered:
            first, second = session.matched_halves(critic)
            turn = axes.find_axes(first, second, box=False, seed=seed)
            critic.follow_with(first.mean(0), from_first_rank(turn))
        session.choose_exponents(critic, settings.loss)
        session.tune_criterion(critic, "axes", is_last=True)
        chains = [side.steps for side in sides]
        embedding = Embedding(chains, architectures, critic, np.zeros(count), np.eye(count))
        return session.solution(embedding, sides[0].data, weight_decay=0.0, is_linear=True)

    def _sources(
        self, first: np.ndarray, second: np.ndarray, directions: np.ndarray, count: int, seed: int
    ) -> np.ndarray:
        """The ``count`` independent directions that lie most within the first of these. A source
        that is left out would otherwise be blended into the others."""
        basis = directions[:, : count + self.spare]
        turn = from_first_rank(self.axes(first @ basis, second @ basis, seed))
        within = np.square(turn[:count]).sum(0) / np.square(turn).sum(0)
        return basis @ turn[:, np.argsort(-within, kind="stable")[:count]]
