"""Whether a factor comes back from other stretches of time.

The axes are sought anew in each stretch, among the factors and the left-out signals. A factor that
blends two of those has no match among the axes found. Nor has one that was found by chance.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group

from unbraid.diagnosis._evidence import Evidence
from unbraid.diagnosis._left_out import LeftOutSignals
from unbraid.ica.solvers import Solvers
from unbraid.stats import axes, moments

STRETCHES, FEWEST_PAIRS = 3, 100


def from_other_times(evidence: Evidence, left_out: LeftOutSignals) -> np.ndarray:
    """Each own factor's mean correlation with its match, by the search for axes that the fit used.
    NaN if the pairs are too few."""
    count, solver = int(left_out.own.sum()), evidence.fitted.solver
    is_ordered = evidence.pairs.ordered
    pairs = evidence.far_apart(evidence.spread.first) if solver == "multiscale" else evidence.spread
    if count == 0 or len(pairs.first) < STRETCHES * FEWEST_PAIRS:
        return np.full(count, np.nan)
    first, second = left_out.beside_factors(pairs)
    white, correlations = moments.whitening(first), []
    for seed, part in enumerate(np.array_split(np.arange(len(first)), STRETCHES)):
        # From a random start, so that a search that finds nothing does not return the factors.
        start = white @ ortho_group.rvs(len(white), random_state=seed) if len(white) > 1 else white
        halves = first[part] @ start, second[part] @ start
        if solver != "exact" and is_ordered:
            found = getattr(Solvers(), solver).axes(*halves, seed)
        else:
            found = axes.find_axes(*halves, evidence.model.critic.box, seed)
        matches = _correlations(first[:, :count], first @ start @ found)
        correlations.append(matches[linear_sum_assignment(matches, maximize=True)])
    return np.mean(correlations, axis=0)


def _correlations(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Without their signs, for each column of the first with each of the second."""
    ones, others = ((one - one.mean(0)) / one.std(0).clip(min=1e-12) for one in (ones, others))
    return np.abs(ones.T @ others / len(ones))
