"""The exact solver: the stages of the paper's recipe, and the steps that each gets."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
from torch import nn

from unbraid._ranks import from_first_rank
from unbraid.data import Batch
from unbraid.ica.critic import Critic
from unbraid.ica.embedding import Embedding
from unbraid.ica.encoders import Architecture, choose_architecture, traits_of
from unbraid.ica.pairing import HELD_OUT_SHARE
from unbraid.ica.solvers.exact.close_pairs import ClosePairs, ExactObjective, train
from unbraid.ica.solvers.exact.frames import Keypoints, keeps_its_axes
from unbraid.ica.solvers.exact.growth import Growth
from unbraid.ica.solvers.exact.likelihood import Likelihood
from unbraid.ica.solvers.exact.straighten import Straighten
from unbraid.ica.solvers.exact.subspace import Subspace
from unbraid.ica.solvers.objective import encoder_inputs
from unbraid.ica.solvers.problem import Problem, Solution, whitened
from unbraid.ica.solvers.session import Session, new_generator, power_of_two, set_linear_path
from unbraid.nn import KeypointEncoder
from unbraid.preprocessing import Straightening
from unbraid.stats import axes, moments
from unbraid.training import Optimiser, Soap, Stage, Trainer, private_torch_seed

ExactSession = Session[ExactObjective]


@dataclass(frozen=True)
class Exact:
    """For rows without noise, explicit pairs and frames. docs/background/method.md gives the
    reasons for its stages, and the constants were chosen on planted factors."""

    name: ClassVar[str] = "exact"

    steps: int = 3000  # for ten factors, ten inputs and 120,000 training pairs
    steps_on_frames: int = 12_000  # for ten factors and 200,000 training pairs
    # Bits that a network which overfits must gain on the linear solution, for it was picked as the
    # best of many looks at the same held-out pairs.
    worth_a_network: float = 0.15
    survey_share: float = 0.25  # of the steps, for a `survey`
    axes_share: float = 0.15  # of the steps that are left after the subspace
    cool_down: float = 0.8  # of the polish
    # A few pairs make up most of SCL's gradient. So it takes over only for the polish, after this
    # share of InfoNCE, and at this share of the learning rate.
    late_losses: tuple[str, ...] = ("scl",)
    late_axes_share: float = 0.5
    late_slowdown: float = 0.15
    # Nats an axis by which other axes must suit the steps better for a second polish. A wrong beta
    # can hold two axes at an angle, which shows only once the embedding is accurate.
    worth_a_turn: float = axes.CLEAR_SHAPE
    optimiser: Callable[[Iterator[nn.Parameter]], Optimiser] = Soap
    find_axes: Callable[[np.ndarray, np.ndarray, bool, int], np.ndarray] = axes.find_axes
    close_pairs: ClosePairs = field(default_factory=ClosePairs)
    subspace: Subspace = field(default_factory=Subspace)
    keypoints: Keypoints = field(default_factory=Keypoints)
    straighten: Straighten = field(default_factory=Straighten)
    growth: Growth = field(default_factory=Growth)
    likelihood: Likelihood = field(default_factory=Likelihood)

    def solve(self, problem: Problem, budget: int | None) -> Solution:
        """A second try, with a deeper straightener, is kept if its factors are slower on held-out
        pairs. It has the same budget, and only one of the two counts."""
        first, information, is_deep = self._try(problem, budget)
        if not is_deep:
            return first
        second, more, _ = self._settled(is_deep=True)._try(problem, budget)
        return second if more > information else first

    def as_for(self, embedding: Embedding) -> "Exact":
        """For a refit, which makes only the try that gave this embedding."""
        maps = [one for one in embedding.steps[0].maps if isinstance(one, Straightening)]
        return self._settled(any(one.network.has_couplings for one in maps))

    def _settled(self, is_deep: bool) -> "Exact":
        straighten = self.growth.straighten if is_deep else self.straighten
        return replace(self, straighten=straighten, growth=replace(self.growth, most_inputs=0))

    def _try(self, problem: Problem, budget: int | None) -> tuple[Solution, float, bool]:
        """Also the held-out information in the factors, and whether much of the mixing is left."""
        settings, (device, rng, callbacks) = problem.settings, problem.context
        sides = [whitened(side, settings) for side in problem.sides]
        objective = self._objective(problem._replace(sides=sides))
        # The most that each part takes. A budget scales them all alike.
        usual = self._usual_steps(objective, settings.n_components)
        parts = np.array(
            [one.steps_for(settings, objective) for one in (self.straighten, self.likelihood)]
        )
        scale = budget / (usual + parts.sum()) if budget else 1.0
        steps, straightening, polishing = (int(scale * one + 1e-6) for one in (usual, *parts))
        trainer = Trainer(steps + straightening + polishing, callbacks, objective)
        passes = len(objective.training) // objective.batch_size
        every = int(np.clip(passes, 25, 400 if objective.has_frames else 150))
        generator, tuning = new_generator(rng), min(100, trainer.total // 25, steps // 5)
        session = Session(settings, objective, trainer, generator, every, tuning, self.optimiser)

        seed = generator.initial_seed()
        with nullcontext() if settings.preset else private_torch_seed(seed, device):
            if straightened := self.straighten.fit(session, sides[0], straightening):
                sides, steps = [straightened], min(steps, int(scale * self.straighten.afterwards))
            end, is_many = trainer.step + steps, len(problem.pairs) >= self.keypoints.many_frames
            architectures = [
                choose_architecture(settings.preset, one.shape, settings.n_components, is_many)
                for one in objective.sides
            ]
            critic = self._start(session, architectures, steps)
            polishing = polishing if objective.close else 0
            if polishing:
                most = scale * self.likelihood.contrastive_steps(settings.n_components)
                end = min(end, trainer.step + int(most))
            decay, is_linear = self._train(session, critic, architectures, end, polishing)
            session.tune_criterion(critic, "axes" if is_linear else "polish", is_last=True)

        chains, centre = [side.steps for side in sides], np.zeros(settings.n_components)
        embedding = Embedding(chains, architectures, critic, centre, self._readout(session, critic))
        # A fit that was cut short is rough for that reason.
        is_deep = scale >= 1 and objective.close and self.growth.is_needed(session, critic)
        information = objective.gaussian_information(partial(objective.halves, critic))
        is_linear = is_linear and not straightened
        return session.solution(embedding, sides[0].data, decay, is_linear), information, is_deep

    def survey(self, problem: Problem, budget: int | None) -> Solution:
        """A brief fit that spends nearly all of its steps on the subspace, to count factors in."""
        return replace(
            self._settled(is_deep=False),
            steps=int(self.survey_share * self.steps),
            steps_on_frames=int(self.survey_share * self.steps_on_frames),
            subspace=replace(self.subspace, share=0.9),
            straighten=replace(self.straighten, fewest_factors=math.inf),
            likelihood=replace(self.likelihood, fewest_factors=math.inf),
        ).solve(problem, budget and max(1, int(2 * self.survey_share * budget)))

    def _objective(self, problem: Problem) -> ExactObjective:
        """Many factors need many negatives, but with few, a large batch only overfits."""
        settings, inputs, n_pairs = problem.settings, encoder_inputs(problem), len(problem.pairs)
        if any(len(one.shape) > 1 for one in inputs):
            usual = power_of_two(n_pairs / 8, 128)
        else:
            usual = power_of_two(n_pairs * min(max(settings.n_components, 2), 8) / 64, 512)
        split, rng = problem.pairs.split(HELD_OUT_SHARE), problem.context.rng
        return ExactObjective(inputs, split, settings.batch_size or usual, rng, self.close_pairs)

    def _usual_steps(self, objective: ExactObjective, count: int) -> int:
        """More pairs, inputs and factors repay more steps, but slowly. A network for frames starts
        from nothing, and can use all the pairs that there are."""
        n_pairs, n_inputs = len(objective.training), max(side.width for side in objective.sides)
        if objective.has_frames:
            by_data = float(np.clip(n_pairs / 200_000, 0.05, 2))
            return round(self.steps_on_frames * by_data * max(count / 10, 0.4) ** 0.5)
        by_data = (min(n_pairs / 120_000, 2) * min(n_inputs / count, 3)) ** 0.25
        return round(self.steps * by_data * max(count / 10, 0.2) ** 0.5)

    def _start(
        self, session: ExactSession, architectures: Sequence[Architecture], steps: int
    ) -> Critic:
        """A fast encoder begins as slow feature analysis; two begin as canonical correlation."""
        encoders = session.encoders(architectures)
        if len(encoders) == 1 and traits_of(architectures[0]).has_keypoints:
            assert isinstance(encoders[0], KeypointEncoder)
            return self.keypoints.start(session, encoders[0], steps)
        if _starts_linear(architectures):
            halves = session.objective.input_halves()
            if len(encoders) == 1:
                best = [moments.slow_directions(*halves)]
            else:
                best = list(moments.canonical_directions(*halves))
            for encoder, directions in zip(encoders, best, strict=True):
                set_linear_path(encoder, directions)
        critic = session.new_critic(encoders, session.settings.n_components)
        session.tune_criterion(critic, "start")
        return critic

    def _train(
        self,
        session: ExactSession,
        critic: Critic,
        architectures: Sequence[Architecture],
        end: int,
        likelihood_steps: int,
    ) -> tuple[float, bool]:
        """The subspace, the axes and the polish, whose contrastive steps stop at the step ``end``.
        Returns the weight decay, and whether the linear start was kept."""
        settings, trainer, tuning = session.settings, session.trainer, session.tuning_steps
        start = deepcopy(critic.state_dict())
        steps = int(self.subspace.share * (end - trainer.step))
        # More factors give noisier gradients.
        slowdown = traits_of(architectures[0]).slowdown * min(1, 10 / settings.n_components)
        schedule, (first, kept, _), overfits = self.subspace.find(session, critic, steps, slowdown)
        if overfits and not session.objective.close:
            may_be_linear = _starts_linear(architectures) and not settings.box
            if may_be_linear and kept.bits - first.bits < self.worth_a_network:
                critic.load_state_dict(start)
                self._turn(session, critic, settings.loss)
                return 0.0, True
            useful = max(kept.step - first.step, 2 * session.check_every)
            end = min(end, trainer.step + 4 * useful + 3 * tuning)

        is_late = settings.loss in self.late_losses
        self._turn(session, critic, "infonce" if is_late else settings.loss)
        session.tune_criterion(critic, "axes")
        share, cool_down = (
            (self.late_axes_share, self.cool_down) if is_late else (self.axes_share, 0)
        )
        steps = int(share * (end - trainer.step - 2 * tuning))
        train(session, critic, replace(schedule, name="axes", steps=steps, cool_down=cool_down))

        left = end - trainer.step
        if likelihood_steps and self.likelihood.polish(session, critic, likelihood_steps):
            self._turn(session, critic, settings.loss, self.likelihood.sample_for_ica(session))
        else:
            self._polish(session, critic, schedule, left - 2 * tuning)
        return schedule.weight_decay, False

    def _polish(self, session: ExactSession, critic: Critic, schedule: Stage, steps: int) -> None:
        """The subspace has improved since the axes and exponents were chosen, so choose again. If
        the polish then shows better axes, it is done once more on those."""
        loss = session.settings.loss
        rate = schedule.learning_rate * (self.late_slowdown if loss in self.late_losses else 1)
        stage = replace(schedule, name="polish", steps=steps, cool_down=self.cool_down)
        for is_last in (False, True):
            attempt = replace(session, trainer=session.trainer.branch())
            self._turn(attempt, critic, loss)
            attempt.tune_criterion(critic, "polish")
            train(attempt, critic, replace(stage, learning_rate=rate, patience=math.inf))
            if is_last or not self._is_misaligned(session, critic):
                break
        session.trainer.adopt(attempt.trainer)

    def _is_misaligned(self, session: ExactSession, critic: Critic) -> bool:
        """SCL blurs the steps. Those of real video are not independent, and a late turn would blend
        the positions that the keypoints have kept apart."""
        settings, objective = session.settings, session.objective
        if settings.loss in self.late_losses or critic.box or objective.has_frames:
            return False
        gain = from_first_rank(axes.gain_of_turning(*objective.halves(critic)))
        return gain > self.worth_a_turn * max(2, settings.n_components / 5)

    def _turn(
        self, session: ExactSession, critic: Critic, loss: str, pairs: Batch | None = None
    ) -> None:
        """Rotate the embedding onto its axes by ICA of the steps, and give it this loss."""
        objective = session.objective
        if not critic.box:  # nothing linear passes a sigmoid
            first, second = (
                objective.halves(critic, pairs) if pairs else session.matched_halves(critic)
            )
            seed = int(objective.rng.integers(2**31))
            if keeps_its_axes(objective, critic):
                turn = np.diag(1 / first.std(0).clip(min=1e-12))
            else:
                turn = self.find_axes(first, second, session.settings.box, seed)
            critic.follow_with(first.mean(0), turn)
        session.choose_exponents(critic, loss)

    def _readout(self, session: ExactSession, critic: Critic) -> np.ndarray:
        """Axes with beta = 2 can rotate among themselves at no cost in loss, so set them once
        more."""
        is_round = np.array(critic.criterion.beta) == 2
        readout = np.eye(len(is_round))
        if is_round.sum() > 1 and not critic.box:
            first, second = (half[:, is_round] for half in session.objective.halves(critic))
            readout[np.ix_(is_round, is_round)] = self.find_axes(first, second, False, 0)
        return readout


def _starts_linear(architectures: Sequence[Architecture]) -> bool:
    return all(traits_of(one).starts_linear for one in architectures)
