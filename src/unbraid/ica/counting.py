"""n_components="auto": counting the factors, without training.

A direction counts if it is strong, if the halves of held-out pairs agree in it, and if the slower
directions that count cannot predict it, linearly or not. Tuned cells on a ring share many
harmonics, and a bent mixing gives squares and products, but those are all functions of the factors.
"""

from collections.abc import Sequence

import numpy as np

from unbraid.data import Batch, Pairs
from unbraid.ica.solvers.problem import Side
from unbraid.stats import moments
from unbraid.stats.novelty import novelty

MOST_FACTORS, MOST_DIRECTIONS, MOST_PAIRS, HELD_OUT_SHARE = 32, 64, 8000, 0.25
FAR_LAGS = 32  # what lasts so many lags is drift, if it is weak too
# The least variance of a direction that the halves share, as a share of the strongest's: under
# noise, where each channel has some slow signal of its own, and without.
WEAKEST_UNDER_NOISE, WEAKEST = 0.1, 0.01


def count_factors(sides: Sequence[Side], pairs: Pairs, is_clean: bool) -> int:
    """At least 1, so that even noise has a model to diagnose."""
    training, held_out = pairs.split(HELD_OUT_SHARE)
    if min(len(training), len(held_out)) < 2:
        return 1
    rng, before = np.random.default_rng(0), len(pairs) * (len(sides) - 1)
    near, unseen = training.sample(MOST_PAIRS, rng), held_out.sample(MOST_PAIRS, rng)

    def components(side: Side, rows: np.ndarray) -> np.ndarray:
        lines = side.lines(rows[:: -(-len(rows) * side.steps.width // 2**23)], np.asarray)
        variances, directions = moments.leading_axes(lines - lines.mean(0), MOST_DIRECTIONS)
        return directions[:, variances >= 1e-8 * variances[0]]

    bases = [components(side, near.first) for side in sides]

    def halves(batch: Batch) -> moments.Halves:
        first = sides[0].lines(batch.first, lambda lines: lines @ bases[0])
        return first, sides[-1].lines(batch.second - before, lambda lines: lines @ bases[-1])

    seen, new = halves(near), halves(unseen)
    if len(sides) == 2:  # the second modality's estimate of the first stands in for a second half
        weights = moments.least_squares(seen[1] - seen[1].mean(0), seen[0], 1e-6)
        seen, new = ((first, second @ weights) for first, second in (seen, new))
    shared = moments.covariances(*seen)[1]
    far = training.repeated(near, FAR_LAGS) if pairs.ordered and not is_clean else None
    if far and len(far.first) > len(near.first) / 4:
        shared = shared - moments.covariances(*halves(far))[1]
    variances, directions = moments.principal_axes(shared)
    weakest = WEAKEST if is_clean else WEAKEST_UNDER_NOISE
    strong = directions[:, : max(1, int(np.sum(variances > weakest * variances[0])))]
    slow = strong @ moments.slow_directions(seen[0] @ strong, seen[1] @ strong)
    worth = sides[0].steps.independent(len(held_out))
    found = novelty(seen[0] @ slow, (new[0] @ slow, new[1] @ slow), n_independent=worth)
    return int(np.clip(found.is_factor.sum(), 1, MOST_FACTORS))
