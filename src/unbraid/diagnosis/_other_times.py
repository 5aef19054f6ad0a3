"""Whether a factor comes back from other stretches of time.

The axes are sought anew in each stretch, among the factors and the left-out signals. A factor that
blends two of those has no match among the axes found. Nor has one that was found by chance.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group

from unbraid.data import Batch
from unbraid.diagnosis._evidence import Evidence
from unbraid.diagnosis._left_out import LeftOutSignals
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._noisy_axes import find_noisy_axes
from unbraid.ica.fit.stages.axes import FAR_LAGS, FEWEST_FAR

STRETCHES, FEWEST_PAIRS = 3, 100


def from_other_times(evidence: Evidence, left_out: LeftOutSignals, is_noisy: bool) -> np.ndarray:
    """Each own factor's mean correlation with its match, by the search for axes that the fit used.
    NaN if the pairs are too few."""
    spread, count = evidence.spread, int(left_out.own.sum())
    if count == 0 or len(spread.first) < STRETCHES * FEWEST_PAIRS:
        return np.full(count, np.nan)
    first, second = left_out.beside_factors(spread)
    white, correlations = _axes.whitening(first), []
    for seed, part in enumerate(np.array_split(np.arange(len(first)), STRETCHES)):
        # From a random start, so that a search that finds nothing does not return the factors.
        start = white @ ortho_group.rvs(len(white), random_state=seed) if len(white) > 1 else white
        near = first[part] @ start, second[part] @ start
        if is_noisy:
            pairs = Batch(spread.first[part], spread.second[part])
            far = evidence.pairs.repeated(pairs, FAR_LAGS)
            far = far if len(far.first) >= FEWEST_FAR else pairs
            span = len(evidence.pairs) / STRETCHES / float(np.mean(far.second - far.first))
            before, after = left_out.beside_factors(far)
            axes = find_noisy_axes(near, (before @ start, after @ start), span, seed)
        else:
            axes = _axes.find_axes(*near, evidence.model.critic.box, seed)
        matches = _correlations(first[:, :count], first @ start @ axes)
        correlations.append(matches[linear_sum_assignment(matches, maximize=True)])
    return np.mean(correlations, axis=0)


def _correlations(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Without their signs, for each column of the first with each of the second."""
    ones, others = ((one - one.mean(0)) / one.std(0).clip(min=1e-12) for one in (ones, others))
    return np.abs(ones.T @ others / len(ones))
