"""The stages of a fit. docs/method.md gives the reason for each."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._kernels import Reduction
from unbraid._ranks import agree_on, agreed
from unbraid.ica import _axes, _straighten
from unbraid.ica._budget import auto_steps, auto_steps_on_frames
from unbraid.ica._critic import Critic
from unbraid.ica._objective import Objective
from unbraid.ica._settings import Settings
from unbraid.ica._stretch import stretch_factors
from unbraid.losses import DeltaLoss
from unbraid.nn import FastEncoder, KeypointEncoder, Straightener
from unbraid.training import Outcome, Soap, Stage, Trainer, Watch

# Learning rate and weight decay, from the least regularised up.
LADDER = ((8e-3, 0.0), (4e-3, 1.0), (4e-3, 3.0))
OTHER_ENCODERS_RATE = 0.4  # as a share of the fast encoder's
SCL_RATE = 0.15  # as a share of the other losses'; a few pairs make up most of its gradient
CRITERION_RATE = 2e-2
STRAIGHTENED_STEPS = 2800  # little is left to learn, and long training brings out stretching's bias
SUBSPACE_SHARE = 0.15  # of all steps
SURVEY_SHARE = 0.2  # of the steps of a whole fit, for counting the factors
AXES_SHARE, SCL_AXES_SHARE = 0.15, 0.5  # of those left after the subspace
MENDING_SHARE = 0.25  # added to the automatic budget if the axes turn out wrong
COOL_DOWN = 0.8
# For many frames: the shares of all steps that come before the usual stages, and their rate.
WIDE_SHARE, NARROW_SHARE, UNFOLDING_SHARE, SEEING_RATE = 0.3, 0.12, 0.4, 5e-3
SPARE_COLUMNS = 14
DEPENDENT = 0.1  # see `_axes.step_dependence`

# Margins, in bits. Training pairs may pull this far ahead before it counts as overfitting:
OVERFITTING = 0.15
ONLY_OVERFITTING = 0.05  # if the held-out ones end below their start, and the training ones above
# A network that overfits must gain this much on the linear solution, for it was picked as the best
# of many looks at the same held-out pairs:
WORTH_A_NETWORK = 0.15
# Unfolding bends the axes, which costs a little. If it costs more, it has lost a factor:
LOST_FACTOR = 0.75
# With close pairs the score is near its ceiling, and tempering moves it by more than progress does:
NOISE_WHEN_CLOSE = 0.2
# Tempering can cost this much more, but then it costs the training pairs as much:
SHARED_FALL = 1.0


class Recipe:
    """One fit: the subspace first, then the axes, each judged on held-out blocks of time."""

    def __init__(
        self,
        settings: Settings,
        objective: Objective,
        generator: torch.Generator,
        watch: Watch,
    ) -> None:
        self.settings, self.objective, self.generator = settings, objective, generator
        sizes = len(objective.training), max(side.width for side in objective.sides)
        if objective.has_frames:
            budget = settings.max_steps or auto_steps_on_frames(sizes[0], settings.n_components)
        else:
            budget = settings.max_steps or auto_steps(*sizes, settings.n_components)
        self.trainer = Trainer(budget, watch, objective)
        rarest = 400 if objective.has_frames else 150
        self.check_every = int(np.clip(len(objective.training) // objective.batch_size, 25, rarest))
        self.tuning_steps = min(100, budget // 25)
        self.weight_decay = 0.0
        self.is_linear = self.is_straightened = False

    def straighten(self) -> Straightener | None:
        """An invertible network for the inputs, if one helps."""
        n_components, limit = self.settings.n_components, self.settings.max_steps
        own = _straighten.Budget.of(n_components, limit)
        wanted = "straightening" not in self.settings.without
        if not wanted or not _straighten.can_straighten(self.objective, n_components, own):
            return None
        budget = self.trainer.total
        if limit is None:
            self.trainer.total += own.total
        straightening = _straighten.Straightening(self.objective, n_components, self.generator)
        network = straightening.fit(self.trainer, own)
        if network is not None:
            budget = min(budget, STRAIGHTENED_STEPS)
        self.trainer.total = limit or budget + self.trainer.step
        self.is_straightened = network is not None
        return network

    def survey(self, encoders: Sequence[nn.Module]) -> Critic:
        """The subspace alone."""
        self.trainer.total = self.tuning_steps + int(SURVEY_SHARE * self.trainer.total)
        critic = self._start(encoders)
        self._find_subspace(critic, share=1, cool_down=0.5)
        self._matched_halves(critic)
        return critic

    def fit(self, encoders: Sequence[nn.Module]) -> Critic:
        first, *others = encoders
        if others or not isinstance(first, KeypointEncoder):
            critic = self._start(encoders)
        elif first.top is None:
            first.start_plain()
            critic, self.objective.prefers_plain = self._start(encoders), True
        else:
            critic = self._unfolded(first)
        start = deepcopy(critic)
        stage, outcome, overfits = self._find_subspace(critic)
        if overfits and not self.objective.close:
            may_be_linear = _start_linear(encoders) and not self.settings.box
            if may_be_linear and outcome.kept.bits - outcome.first.bits < WORTH_A_NETWORK:
                return self._finish_linear(start)
            useful = max(outcome.kept.step - outcome.first.step, 2 * self.check_every)
            self.trainer.total -= max(0, self._left(3) - 4 * useful)
        self.weight_decay = stage.weight_decay

        # SCL blurs the steps of an embedding so much that any later choice of axes can fail.
        # So it gets them from InfoNCE, which must then have done more of the work.
        is_scl = self.settings.loss == "scl"
        cool_down = 0 if "cool-down" in self.settings.without else COOL_DOWN
        self._align(critic, "axes", "infonce" if is_scl else self.settings.loss)
        axes = replace(stage, name="axes", cool_down=cool_down * is_scl)
        share = SCL_AXES_SHARE if is_scl else AXES_SHARE
        self._train(critic, replace(axes, steps=int(share * self._left(2))))
        # The subspace has improved since the axes and exponents were chosen, so choose again.
        self._align(critic, "polish", self.settings.loss)
        polish = replace(stage, name="polish", cool_down=cool_down, patience=math.inf)
        if is_scl:
            self._train(critic, replace(polish, steps=self._left(1), rate=SCL_RATE * stage.rate))
        else:
            self._train(critic, replace(polish, steps=self._left(1)))
            self._mend_axes(critic, polish)
        critic.unstretch()
        self._tune_criterion(critic, "polish", tempered=False)
        return critic

    def _mend_axes(self, critic: Critic, polish: Stage) -> None:
        """A wrong exponent can hold two axes at an angle, which only a good embedding shows."""
        if critic.box or "alignment" in self.settings.without or self._stays_plain(critic):
            return
        if agreed(_axes.is_misaligned(*self.objective.halves(critic))):
            self._turn(critic, self.settings.loss)
            if self.settings.max_steps is None:
                steps = int(MENDING_SHARE * self.trainer.total)
                self.trainer.total += steps + self.tuning_steps
                self._tune_criterion(critic, polish.name)
                self._train(critic, replace(polish, steps=steps, rate=polish.rate / 2))

    def _left(self, tunings: int) -> int:
        """The steps that remain, less those that so many tunings of the criterion will take."""
        return self.trainer.total - self.trainer.step - tunings * self.tuning_steps

    def _unfolded(self, encoder: KeypointEncoder) -> Critic:
        """With columns to spare, a network learns to see factors that are hard to see at all. The
        slowest columns are then kept, and opened up where they are folded."""
        n_components = self.settings.n_components
        share = WIDE_SHARE + NARROW_SHARE + UNFOLDING_SHARE
        steps = min(self._left(0), 0.95 * self._left(6) / share)  # six tunings are still to come
        stage = Stage("seeing", 0, SEEING_RATE, 2 * self.check_every, cool_down=0.3)
        stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, patience=8 * self.check_every)

        def see(critic: Critic, share: float) -> None:
            losses = self.objective.losses(critic, frozen=False, tempered=False)
            self._run(replace(stage, steps=int(share * steps)), critic, critic, losses)

        def keep_slowest(critic: Critic) -> Critic:
            slowest = _axes.slow_directions(*self.objective.halves(critic))[:, :n_components]
            head = critic.head(0).weight
            encoder.follow_with(head.T @ head.new_tensor(slowest.copy()))
            return self._start([encoder])

        encoder.widen(n_components + SPARE_COLUMNS, self.generator)
        critic = self._start([encoder], n_components + SPARE_COLUMNS)
        see(critic, WIDE_SHARE)
        critic = keep_slowest(critic)
        see(critic, NARROW_SHARE)
        stage = replace(stage, name="unfolding", steps=int(UNFOLDING_SHARE * steps))
        stage = replace(stage, tolerance=LOST_FACTOR, patience=math.inf)
        evaluate = partial(self.objective.evaluate_as_gaussian, critic)
        losses = self.objective.unfolding_losses(critic)
        self.trainer.run(stage, critic, Soap(encoder.parameters()), losses, evaluate)
        return keep_slowest(critic)

    def _stays_plain(self, critic: Critic) -> bool:
        """Independent steps fix the axes. Those of most real video are not, and ICA would only
        blend outputs that are each a row, a column or a look."""
        if self.objective.prefers_plain:
            dependence = _axes.step_dependence(*self.objective.halves(critic))
            self.objective.prefers_plain = agreed(dependence > DEPENDENT)
        return self.objective.prefers_plain

    def _start(self, encoders: Sequence[nn.Module], width: int | None = None) -> Critic:
        if _start_linear(encoders):
            halves = self.objective.input_halves()
            shared = len(encoders) == 1
            best = (
                [_axes.slow_directions(*halves)] if shared else _axes.canonical_directions(*halves)
            )
            for encoder, directions in zip(encoders, best, strict=True):
                weight = encoder.get_parameter("shortcut.weight").detach()
                weight.copy_(torch.tensor(directions[:, : len(weight)].T.copy()))
        round_ = np.full(width or self.settings.n_components, 2.0)
        critic = Critic(encoders, self._blank_criterion("infonce", round_), self.settings.window)
        critic.to(self.objective.device)
        first, _ = self._matched_halves(critic)
        critic.follow_with(first.mean(0), np.diag(1 / first.std(0).clip(min=1e-12)))
        self._restart_criterion(critic, "infonce", round_)
        self._tune_criterion(critic, "start")
        return critic

    def _matched_halves(self, critic: Critic) -> _axes.Halves:
        """Two encoders are first put in one frame: at beta = 2, offsets let them drift apart."""
        first, second = self.objective.halves(critic)
        if critic.shared:
            return first, second
        own, other = _axes.canonical_directions(first, second)
        critic.head(0).follow_with(first.mean(0), np.eye(len(own)))
        critic.head(1).follow_with(second.mean(0), other @ np.linalg.pinv(own))
        return self.objective.halves(critic)

    def _find_subspace(
        self, critic: Critic, share: float = SUBSPACE_SHARE, cool_down: float = 0.0
    ) -> tuple[Stage, Outcome, bool]:
        """Train at beta = 2, which has no wrong axes to get stuck on; regularise while it helps.

        Returns the best try, and whether the network overfits without regularisation.
        """
        start, tries = deepcopy(critic.state_dict()), []
        pace = 1.0 if isinstance(critic.encoders[0], FastEncoder) else OTHER_ENCODERS_RATE
        pace *= min(1, 10 / self.settings.n_components)  # more factors give noisier gradients
        steps, every = int(share * self._left(0)), self.check_every
        for rate, decay in LADDER:
            critic.load_state_dict(start)
            stage = Stage("subspace", steps, pace * rate, every, decay, patience=4 * every)
            stage = replace(stage, cool_down=cool_down)
            outcome = self._train(critic, stage)
            tries.append((stage, outcome, deepcopy(critic.state_dict())))
            best = max(tries, key=lambda attempt: attempt[1].kept.bits)
            got_worse = outcome.kept.bits < best[1].kept.bits - 0.03
            if got_worse or not _overfits(outcome):
                break
            if self.settings.max_steps is None:
                self.trainer.total += outcome.last.step - outcome.first.step
            elif self._left(0) - steps < self.trainer.total / 2:
                break
        critic.load_state_dict(best[2])
        return best[0], best[1], _overfits(tries[0][1])

    def _finish_linear(self, critic: Critic) -> Critic:
        self.is_linear = not self.is_straightened
        self.trainer.total = self.trainer.step + self.tuning_steps
        self._align(critic, "axes", self.settings.loss)
        critic.unstretch()
        return critic

    def _align(self, critic: Critic, name: str, loss: str) -> None:
        self._turn(critic, loss)
        self._tune_criterion(critic, name)

    def _turn(self, critic: Critic, loss: str) -> None:
        """Turn the embedding onto its axes, and give it this loss with fitting exponents."""
        # Nothing linear passes through the sigmoid.
        if not critic.box and "alignment" not in self.settings.without:
            first, second = self._matched_halves(critic)
            seed = int(self.objective.rng.integers(2**31))
            if self._stays_plain(critic):
                axes = np.diag(1 / first.std(0).clip(min=1e-12))
            else:
                axes = _axes.find_axes(first, second, self.settings.box, seed)
            critic.follow_with(first.mean(0), axes)
        critic.set_box(self.settings.box)
        betas = _axes.likeliest_betas(_axes.inner_steps(*self.objective.halves(critic)))
        if self.settings.betas is not None:  # the lowest goes to the axis with the sparsest steps
            betas[np.argsort(betas, kind="stable")] = sorted(self.settings.betas)
        self._restart_criterion(critic, loss, agreed(betas))

    def _blank_criterion(self, loss: str, betas: np.ndarray) -> DeltaLoss:
        return DeltaLoss(
            len(betas),
            loss,
            beta=betas.tolist(),
            offsets=self.settings.offsets,
            learn_scale=True,
            generator=self.generator,
        ).to(self.objective.device)

    @torch.no_grad()
    def _restart_criterion(self, critic: Critic, loss: str, betas: np.ndarray) -> None:
        """Flat offsets, with the stretch, the scales and the c that suit the embedding as it is."""
        agree_on(critic)
        criterion = critic.criterion = self._blank_criterion(loss, betas)
        for network in (criterion.alpha, criterion.alpha_tilde):
            if network is not None:
                network.last.weight.zero_()
        first, second = self.objective.halves(critic)
        stretch = agreed(stretch_factors(first, second, self.objective.pool_size, loss))
        critic.stretch = None
        if stretch.max() > 1 and "stretching" not in self.settings.without:
            critic.stretch = torch.tensor(stretch).float().to(self.objective.device)
            second = first + stretch * (second - first)
        rho = _axes.correlations(first, second).clip(0.01, 1)
        # The density ratio is flatter than the steps' density; for Gaussians by exactly this.
        flatter = (2 * rho / (1 + rho)) ** (1 / betas)
        assert criterion.log_scale is not None
        scales = flatter / _axes.step_scales(first - second, betas)
        criterion.log_scale.copy_(torch.tensor(np.log(scales)))
        if criterion.c is not None:  # a density ratio averages to 1 over the negatives
            batch = next(self.objective.batches(critic))
            delta = critic.contrast(*self.objective.embed(critic, batch), batch)
            criterion.c.copy_(delta.mean_over_negatives(Reduction.SUM_EXP).clamp(min=1e-9).log())

    def _tune_criterion(self, critic: Critic, name: str, tempered: bool = True) -> None:
        """Fit the scales and offsets to an encoder that stands still."""
        stage = Stage(name, self.tuning_steps, CRITERION_RATE, self.check_every, cool_down=0.5)
        if tempered:  # later checks are compared with where this ends, so it must not go back
            stage = replace(stage, tolerance=math.inf)
        losses = self.objective.losses(critic, frozen=True, tempered=tempered)
        self._run(stage, critic, critic.criterion, losses)

    def _train(self, critic: Critic, stage: Stage) -> Outcome:
        if self.objective.close:
            stage = replace(stage, tolerance=NOISE_WHEN_CLOSE, shared_fall=SHARED_FALL)
        losses = self.objective.losses(critic, frozen=False, tempered=True)
        return self._run(stage, critic, critic, losses)

    def _run(
        self, stage: Stage, critic: Critic, trained: nn.Module, losses: Iterator[Tensor]
    ) -> Outcome:
        optimiser = Soap(trained.parameters(), rotate="soap" not in self.settings.without)
        evaluate = partial(self.objective.evaluate, critic)
        return self.trainer.run(stage, critic, optimiser, losses, evaluate)


def _start_linear(encoders: Sequence[nn.Module]) -> bool:
    return all(isinstance(encoder, FastEncoder) for encoder in encoders)


def _overfits(outcome: Outcome) -> bool:
    first, _, last = outcome
    gain, training_gain = last.bits - first.bits, last.training_bits - first.training_bits
    return training_gain - gain > (ONLY_OVERFITTING if gain < 0 < training_gain else OVERFITTING)
