"""n_components="auto": counting the factors.

A direction counts if the halves of held-out pairs agree in it, if it is not weak, and if the slower
directions that count cannot predict it, linearly or not. Tuned cells on a ring share many
harmonics, and a bent mixing gives squares and products, but those are all functions of the factors.
The diagnosis has the same tests for dead factors and duplicates.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from unbraid._errors import warn
from unbraid._ranks import from_first_rank
from unbraid.data import Batch, Pairs
from unbraid.ica import pairing
from unbraid.ica.choice import measure
from unbraid.ica.smoothed import fit_smoothed
from unbraid.ica.solvers.exact.solver import Exact
from unbraid.ica.solvers.problem import Problem, Side, rank_of
from unbraid.preprocessing import Scaling
from unbraid.stats import moments
from unbraid.stats.novelty import NEW, novelty

WIDTHS, SPARE = (12, 32), 2  # of an embedding to count in; the next is tried if fewer are left over
MOST_DIRECTIONS, MOST_PAIRS = 64, 8000
FAR_LAGS = 32  # what lasts so many lags is taken for drift
# The least variance that the halves share along a direction, as a share of the strongest's. Real
# recordings have a long tail of weak ones. Chosen on the lifelike worlds and head-direction cells.
WEAKEST = 0.1
NEW_UNDER_NOISE = 0.7  # in place of `NEW`, as noisy directions predict each other less well


def count_factors(problem: Problem, exact: Exact) -> int:
    """At least 1, so that even noise has a model to diagnose. It draws on a copy of the generator,
    so the fit that follows is the same as if that number had been given."""
    settings, plan = replace(problem.settings, n_components=1), problem.plan
    problem = problem._replace(settings=settings)
    found = plan and from_first_rank(measure(problem))
    if not plan or not found or (found.is_random_walk and not settings.asks_for_filters):
        return _in_a_wide_embedding(problem, exact)
    ((name, data, steps),), pairs, width = problem.sides, problem.pairs, plan.best_width
    if found.has_memory and (width > 1 or plan.kind != "levels"):
        assert isinstance(steps.scaling, Scaling)
        steps = fit_smoothed(data, steps.scaling, plan.kind, width)
        data, pairs = pairing.pairs_in_time(data, (width, width), 1, width, steps.per_channel)
    return from_first_rank(_in_the_features(Side(name, steps.features(data), steps), pairs))


def _in_a_wide_embedding(problem: Problem, exact: Exact) -> int:
    """For clean rows, whose mixing may be too bent for linear directions to show the factors."""
    settings = replace(problem.settings, encoder="fast", loss="infonce", betas=None, box=False)
    rank = min(rank_of(side, settings) for side in problem.sides)
    if rank <= 1:
        return 1
    _, rng, callbacks = problem.context
    context = problem.context._replace(
        rng=deepcopy(rng), callbacks=callbacks.under_stage_name("count")
    )
    split, sides = problem.pairs.split(pairing.HELD_OUT_SHARE), [one.data for one in problem.sides]
    for width in (min(width, rank) for width in WIDTHS):
        wide = problem._replace(settings=replace(settings, n_components=width), context=context)
        embedding = exact.survey(wide, settings.max_steps).embedding

        def halves(batch: Batch) -> moments.Halves:
            first, second = embedding.halves(sides, batch)  # noqa: B023
            return first.double().numpy(), second.double().numpy()

        seen, new = (halves(part.sample(MOST_PAIRS, np.random.default_rng(0))) for part in split)
        if (
            count := from_first_rank(_count(seen, new, NEW, math.inf))
        ) <= width - SPARE or width == rank:
            return count
    warn(f"{count} factors were found among {width} tried; there may be more.")
    return count


def _in_the_features(side: Side, pairs: Pairs) -> int:
    """Among the strong directions. Nearly every noisy channel has some slow signal of its own."""
    training, held_out = pairs.split(0.25)
    if min(len(training), len(held_out)) < 2:
        return 1
    near, unseen = (
        one.sample(MOST_PAIRS, np.random.default_rng(0)) for one in (training, held_out)
    )
    lines = side.lines(near.first[:: -(-len(near.first) * side.steps.width // 2**23)], np.asarray)
    basis = moments.leading_axes(lines - lines.mean(0), MOST_DIRECTIONS)[1]
    halves: Callable[[Batch], moments.Halves] = partial(side.halves, reduced=lambda x: x @ basis)
    seen, far = halves(near), training.repeated(near, FAR_LAGS)
    shared = moments.covariances(*seen)[1]
    if len(far.first) > len(near.first) / 4:
        shared = shared - moments.covariances(*halves(far))[1]
    variances, directions = moments.principal_axes(shared)
    strong = directions[
        :, : int(np.clip(np.sum(variances > WEAKEST * variances[0]), 1, WIDTHS[-1]))
    ]
    seen, new = ((first @ strong, second @ strong) for first, second in (seen, halves(unseen)))
    return _count(seen, new, NEW_UNDER_NOISE, side.steps.independent(len(held_out)))


def _count(seen: moments.Halves, new: moments.Halves, least: float, n_independent: float) -> int:
    slow = moments.slow_directions(*seen)
    found = novelty(seen[0] @ slow, (new[0] @ slow, new[1] @ slow), None, least, n_independent)
    return max(1, int(np.sum(found.alive & (found.share > least))))
