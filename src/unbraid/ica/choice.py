"""Which solver a table in time gets: a few measures, and one rule."""

from typing import NamedTuple

import numpy as np

from unbraid.data.recordings import n_rows
from unbraid.ica.order import scaled_sample
from unbraid.ica.pairing import HELD_OUT_SHARE
from unbraid.ica.solvers.problem import Problem
from unbraid.preprocessing import Scaling
from unbraid.stats import moments
from unbraid.stats.memory import CHANCE, evidence_of_order
from unbraid.stats.probes import Probe
from unbraid.stats.time_scales import SELDOM, drifting_share

_MOST_PAIRS, _MOST_CELLS = 4096, 2**21


class Measures(NamedTuple):
    """What is fitted to get these is fitted on the training pairs, and judged on the held-out
    ones."""

    has_memory: bool  # whether rows depend on their neighbours at all
    in_power: bool  # whether band power lasts clearly better than the levels do
    noise: float  # the median channel's share of variance that is new in each row
    inertia: float  # the size of the correlation of a step with the next, in nearly all channels
    recurs: bool  # whether the strongest directions come back to their values
    slowest: float  # the correlation from row to row along the slowest of those
    linear: float  # the share of the channels' variance that they rebuild by a linear map
    nonlinear: float  # and by any map

    @property
    def is_clean(self) -> bool:
        return abs(self.noise) < 0.05

    @property
    def is_random_walk(self) -> bool:
        """As the paper assumes."""
        return self.is_clean and self.inertia < 0.25 and not self.in_power

    @property
    def is_curved(self) -> bool:
        """Whether the channels are all but a function of the factors, and clearly no linear one."""
        return 1 - self.nonlinear < min(0.1, (1 - self.linear) / 2 - 0.001)


def choose(found: Measures) -> str:
    """The thresholds were chosen on planted factors and on the benchmark's tuning recordings."""
    if not found.has_memory:
        return "linear"
    if found.is_random_walk or (found.is_clean and found.recurs and found.is_curved):
        return "exact"
    if found.in_power:
        return "multiscale"
    return "linear" if found.linear > 0.98 and found.slowest > 0.9 else "multiscale"


def measure(problem: Problem) -> Measures:
    (side,), pairs, count = problem.sides, problem.pairs, problem.settings.n_components
    scaling = side.steps.scaling
    assert isinstance(scaling, Scaling)
    rng, most = np.random.default_rng(0), min(_MOST_PAIRS, _MOST_CELLS // side.steps.width + 256)
    seen, unseen = (part.sample(most, rng) for part in pairs.split(HELD_OUT_SHARE))
    known, new = (side.lines(batch.second, np.asarray) for batch in (seen, unseen))
    known, new = known - known.mean(0), new - known.mean(0)
    variances, directions = moments.leading_axes(known, count)
    white = moments.whitened_axes(variances, directions, 1e-9)
    total = np.square(new).sum() + 1e-12
    left_by_map = new - new @ directions @ directions.T
    left_by_probe = new - Probe(known @ white, known, 1e-4)(new @ white)

    rows = seen.second[seen.second + 1 < n_rows(side.data)]
    now, before, after = (side.lines(rows + shift, np.asarray) for shift in (0, -1, 1))
    varies = now.std(0) > 0
    near, far = (moments.correlations(before, later)[varies] for later in (now, after))
    # What the autocorrelation lacks of 1 when it is carried back from lags 1 and 2 exponentially.
    noise = 1 - near.clip(min=0) ** 2 / far.clip(min=0.01)
    inertia = np.abs((1 - far) / (2 * (1 - near) + 1e-12) - 1)
    halves = before @ white, now @ white
    slowest = moments.slow_directions(*halves)[:, :1]
    return Measures(
        has_memory=evidence_of_order(scaled_sample(side.data, scaling)) > CHANCE + 1,
        in_power=problem.plan is not None and problem.plan.kind == "power",
        noise=float(np.median(noise)) if varies.any() else 1.0,
        inertia=float(np.quantile(inertia, 0.9)) if varies.any() else 1.0,
        recurs=bool(drifting_share(known @ white).max() < SELDOM),
        slowest=float(moments.correlations(*(half @ slowest for half in halves))[0]),
        linear=float(1 - np.square(left_by_map).sum() / total),
        nonlinear=float(1 - np.square(left_by_probe).sum() / total),
    )
