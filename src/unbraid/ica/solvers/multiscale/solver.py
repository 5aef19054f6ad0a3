"""The multiscale solver: a contrastive loss between each moment's past and its future.

One drifting channel tells two moments apart perfectly, so a contrastive loss alone is content with
it. Three things work against that: channels are dropped at random; negatives come
from nearby in time, where a drift has hardly moved; and a decoder must rebuild the inputs.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unbraid import _ranks
from unbraid.data import Batch
from unbraid.ica import pairing
from unbraid.ica.critic import Critic, within_groups
from unbraid.ica.embedding import MultiscaleEmbedding
from unbraid.ica.encoders import Architecture, choose_architecture, traits_of
from unbraid.ica.smoothed import fit_smoothed
from unbraid.ica.solvers.multiscale.batches import (
    Corruption,
    Table,
    batches_nearby_in_time,
    table_of,
)
from unbraid.ica.solvers.multiscale.plan import Plan, Planner
from unbraid.ica.solvers.multiscale.scales import filter_of_counts_or_power, filter_of_levels
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.problem import Problem, Solution
from unbraid.ica.solvers.session import Session, new_generator, power_of_two, set_linear_path
from unbraid.losses import DeltaLoss
from unbraid.losses._module import learned_contrast
from unbraid.losses._steadying import STEADY
from unbraid.nn import FastEncoder
from unbraid.preprocessing import Scaling
from unbraid.stats import moments
from unbraid.stats.noisy_axes import NoisyAxes
from unbraid.stats.time_scales import long_steps, steps_over
from unbraid.training import Decayed, Soap, Stage, Trainer, private_torch_seed


class _Rebuilding(NamedTuple):
    decoder: nn.Module
    targets: Tensor  # for each line of the table


@dataclass(frozen=True)
class MultiscaleSolver:
    """docs/background/method.md gives the reasons. The constants were chosen on the benchmark's
    tuning recordings and the lifelike worlds, and `benchmarks/ablation.py` varies them."""

    name: ClassVar[str] = "multiscale"

    planner: Planner = field(default_factory=Planner)
    knee: float | None = 1.0  # lower shows smaller changes beside large ones, and bends more
    steps: int = 640  # for up to six factors
    # Of the steps, under the loss, the exponents or the box that the arguments ask for. If they ask
    # for none there is no polish, as training on under each axis's likeliest beta does worse.
    polish_share: float = 0.2
    learning_rates: tuple[float, float] = 2e-2, 3e-3  # for the subspace, and for the polish
    # Adam moves each weight alike, so with more inputs than this the rates fall as a square root.
    # Otherwise the first steps undo the start, and a thousand place cells end up twisted.
    many_inputs: int = 256
    weight_decay: float = 0.1
    # Of the nonlinear path's last layer. A network loses to PCA by bending where later rows will
    # not follow, so it stays near a linear map unless the data insist.
    decay_of_bends: float = 3.0
    channel_dropout: float = 0.125
    noise: float = 0.4  # in deviations of a channel
    groups: int = 4  # in a batch, each with its own negatives
    stretch: float = 0.2  # the share of the time that a group comes from
    # More keeps the factors on the strongest signals, and less lets them follow weak, slow ones.
    decoder_weight: float = 1.0
    rebuilt_directions: int = 24
    choices: int = 8  # of those directions for each factor, among which the encoder starts
    longer: int = 4  # the lag that shows time scales, as a multiple of the one that shows shapes
    axes: NoisyAxes = field(default_factory=NoisyAxes)

    def solve(self, problem: Problem, budget: int | None) -> Solution:
        settings, plan, context = problem.settings, problem.plan, problem.context
        scaling = problem.sides[0].steps.scaling
        assert plan is not None
        assert isinstance(scaling, Scaling)
        count, shortest = settings.n_components, settings.rows_of_a_pair
        data = pairing.multiscale_rows(problem.recordings, shortest)
        if plan.kind == "levels":  # any other encoder is linear, or expects the channels
            knee = self.knee if settings.preset == "fast" else None
            filters = filter_of_levels(plan.windows, data, scaling, knee)
        else:
            filters = filter_of_counts_or_power(plan.windows, data, scaling, plan.kind == "counts")
        channels, multiscale = _ranks.from_first_rank(filters)
        blocks = pairing.held_out_blocks(data, multiscale.margin, shortest)
        table = table_of(channels, multiscale, data, plan.gap, blocks, context)

        batch_size = settings.batch_size or power_of_two(len(problem.pairs) / 8, 256)
        objective = Objective(
            [table.inputs], (table.training, table.held_out), batch_size, context.rng
        )
        steps = budget or round(self.steps * max(1, count / 6) ** 0.5)
        trainer = Trainer(steps, context.callbacks, objective)
        generator, every = new_generator(context.rng), max(100, steps // 2)
        session = Session(settings, objective, trainer, generator, every, steps // 25)
        architecture = self._architecture(settings.preset, table.inputs.width, count)
        seed = generator.initial_seed()
        with nullcontext() if settings.preset else private_torch_seed(seed, context.device):
            critic = self._train(session, table, architecture, multiscale.shape)

        width = _ranks.from_first_rank(_heaviest_width(objective, critic, plan))
        smoothed = fit_smoothed(data, scaling, plan.kind, width)
        parts = [smoothed], [architecture], critic, np.zeros(count), np.eye(count)
        embedding = MultiscaleEmbedding(*parts, channels, multiscale, plan.gap, shortest, blocks)
        return session.solution(embedding, data, self.weight_decay, settings.preset == "linear")

    def _architecture(self, preset: str | None, n_inputs: int, count: int) -> Architecture:
        """Ours is shallower than for clean data, which it has to unmix exactly."""
        chosen = choose_architecture(preset, [n_inputs], count)
        return chosen | {"hidden": max(64, 4 * count), "depth": 2} if preset == "fast" else chosen

    def _train(
        self, session: Session, table: Table, architecture: Architecture, shape: tuple[int, int]
    ) -> Critic:
        settings, objective, traits = session.settings, session.objective, traits_of(architecture)
        critic, rebuilding = self._start(session, table, architecture)
        both = nn.ModuleList([critic, rebuilding.decoder])
        bends = [critic.encoders[0].get_parameter("last.weight")] if traits.starts_linear else []

        def train(name: str, steps: int, rate: float) -> None:
            """Without early stopping, since held-out bits would reward following a drift."""
            rate *= 1 if traits.has_linear_path else traits.slowdown
            rate *= min(1, self.many_inputs / table.inputs.width) ** 0.5
            stage = Stage(name, steps, rate, session.check_every, self.weight_decay, warm_up=30)
            session.trainer.run(
                replace(stage, cool_down=0.7, tolerance=math.inf),
                both,
                Decayed(Soap(both.parameters(), rotate=False), bends, self.decay_of_bends),
                self._losses(objective, critic, rebuilding, shape),
                partial(objective.evaluate, critic),
            )
            self._turn(session, table, critic)

        steps = session.trainer.total - session.tuning_steps
        is_asked = settings.loss != "infonce" or settings.box or settings.betas is not None
        polishing = int(self.polish_share * steps) if is_asked else 0
        train("subspace", steps - polishing, self.learning_rates[0])
        if polishing:
            train("polish", polishing, self.learning_rates[1])
        session.tune_criterion(critic, "polish" if polishing else "axes", is_last=True)
        return critic

    def _start(
        self, session: Session, table: Table, architecture: Architecture
    ) -> tuple[Critic, _Rebuilding]:
        """The decoder's targets are the principal components, and the encoder begins as the slow
        features among those. From the strongest alone, place cells can stay folded."""
        objective, count = session.objective, session.settings.n_components
        (encoder,) = session.encoders([architecture])
        stride = -(-len(objective.sample.first) // 4096)
        pasts, futures = (table.inputs(rows[::stride]).cpu().numpy() for rows in objective.sample)
        axes = moments.leading_axes(pasts - pasts.mean(0), max(self.rebuilt_directions, count))
        variances, directions = _ranks.from_first_rank(axes)
        if traits_of(architecture).has_linear_path and len(variances) >= count:
            basis = moments.whitened_axes(variances, directions, 1e-4)[:, : self.choices * count]
            slowest = moments.slow_directions(pasts @ basis, futures @ basis)
            set_linear_path(encoder, basis @ _ranks.from_first_rank(slowest))
        # Partly whitened, or the one direction in which all channels rise would be all that counts.
        white = moments.whitened_axes(variances, directions, 1.0)
        white /= np.sqrt(np.square(white).sum(0) @ variances + 1e-12)
        targets = table.inputs.stored @ table.inputs.stored.new_tensor(white)
        decoder = FastEncoder(count, len(variances), 32, 64, 1, session.generator)
        # InfoNCE at beta = 2 is the same after any rotation, so it has no minima with wrong axes.
        critic = Critic([encoder], DeltaLoss(count, beta=2.0, offsets="none", learn_scale=True), 1)
        return critic.to(objective.device), _Rebuilding(decoder.to(objective.device), targets)

    def _losses(
        self, objective: Objective, critic: Critic, rebuilding: _Rebuilding, shape: tuple[int, int]
    ) -> Iterator[Tensor]:
        total = min(objective.batch_size, len(objective.training))
        n_groups = self.groups if total >= 16 * self.groups else 1
        size, (inputs,), encoder = total // n_groups, objective.sides, critic.train().encoders[0]
        noise = self.noise * (2 / shape[0]) ** 0.5  # the blocks have been scaled down as much
        corrupt = Corruption((2 * n_groups * size, *shape), self.channel_dropout, noise, objective)
        equation, places = STEADY[critic.criterion.loss], np.arange(2 * n_groups * size)

        def loss_of(batch: Batch) -> Tensor:
            rows = np.concatenate(batch)
            lines = corrupt(inputs(rows))
            codes = _ranks.in_shares(lambda own: encoder(lines[own[0] : own[-1] + 1]), places)
            delta = learned_contrast(critic.criterion, *critic.head(0)(codes).chunk(2))
            delta = delta._replace(on_all_ranks=_ranks.are_together())
            errors = (rebuilding.decoder(codes) - rebuilding.targets[rows]).view(
                2 * n_groups, size, -1
            )
            # The decoder need not rebuild what stays the same throughout a stretch.
            error = (errors - errors.mean(1, keepdim=True)).square().sum() / len(rows)
            return equation(within_groups(delta, n_groups)) + self.decoder_weight * error

        return map(loss_of, batches_nearby_in_time(objective, n_groups, size, self.stretch))

    def _turn(self, session: Session, table: Table, critic: Critic) -> None:
        """Rotate the embedding onto its axes, and give it the chosen loss."""
        objective, count = session.objective, int(table.starts[-1])
        if not critic.box:  # nothing linear passes a sigmoid
            places = np.arange(count)
            factors = np.mean(objective.halves(critic, Batch(places, count + places)), 0)
            rows, lag = long_steps(factors, table.starts, objective.sample.first)
            if len(rows) > 1:
                first, second = factors[rows], factors[rows + lag]
                long = steps_over(factors, table.starts, rows, self.longer * lag)
            else:  # each recording is a single pair
                (first, second), long = objective.halves(critic), None
            turn = self.axes(first, second, int(objective.rng.integers(2**31)), long)
            critic.follow_with(first.mean(0), _ranks.from_first_rank(turn))
        session.choose_exponents(critic, session.settings.loss)


@torch.no_grad()
def _heaviest_width(objective: Objective, critic: Critic, plan: Plan) -> int:
    """The middle width of the block without which the factors change most."""
    lines, changes = objective.sides[0](objective.seen.first[::4]), []
    n_blocks, whole = plan.windows[-1].block + 1, critic.eval()(lines, 0)
    for block in range(n_blocks):
        without = lines.clone()
        without.view(len(lines), n_blocks, -1)[:, block] = 0
        changes.append(float((critic(without, 0) - whole).square().sum()))
    widths = [one.width for one in plan.windows if one.block == np.argmax(changes)]
    return widths[len(widths) // 2]
