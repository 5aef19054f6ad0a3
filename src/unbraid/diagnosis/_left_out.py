"""The signals that a model left out: the strongest ones that its factors do not explain."""

import numpy as np

from unbraid.data import Batch
from unbraid.diagnosis._evidence import Baseline, Evidence
from unbraid.stats.moments import Halves, correlations, leading_axes
from unbraid.stats.probes import Probe
from unbraid.stats.time_scales import SELDOM, drifting_share

MOST_SIGNALS = 3
FLEETING = 0.2  # the correlation of a pair's halves, below which a signal is gone after one lag
FAINTEST = 0.1  # a left-out signal's variance in the features, as a share of the mean factor's


class LeftOutSignals:
    """The principal components of what the factors cannot predict of the features.

    Drifts do not count: a factor that has one mixed in drifts itself. Two modalities have none,
    since what is left of one says nothing of the other.
    """

    def __init__(self, evidence: Evidence, baseline: Baseline, own: np.ndarray) -> None:
        self.evidence, self.baseline, self.own, self.count = evidence, baseline, own, 0
        if not own.any() or not evidence.model.critic.shared:
            return
        rows = evidence.spread.first
        components, worth = baseline.components(rows), evidence.independent(len(rows))
        self.probe = Probe(evidence.values, components, n_independent=min(worth, 1500))
        left = components - self.probe(evidence.values)
        variances, directions = leading_axes(left, left.shape[1])
        explained = max(components.var(0).sum() - variances.sum(), 1e-12)
        is_strong = variances > FAINTEST * explained / own.sum()
        recurs = (drifting_share(left @ directions) < SELDOM) | (not evidence.pairs.ordered)
        if evidence.model.steps[0].smoothing > 1:  # what is then gone after one lag is noise
            later = self._left(evidence.halves(evidence.spread)[1], evidence.spread.second)
            recurs &= correlations(left @ directions, later @ directions) > FLEETING
        kept = np.flatnonzero(is_strong & recurs)[:MOST_SIGNALS]
        self.count, self.directions = len(kept), directions[:, kept] / np.sqrt(variances[kept])

    def beside_factors(self, batch: Batch) -> Halves:
        """The ``own`` factors, which are neither dead nor duplicates, and then the left-out
        signals."""

        def widened(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
            if self.count == 0:
                return factors[:, self.own]
            return np.hstack([factors[:, self.own], self._left(factors, rows) @ self.directions])

        first, second = self.evidence.halves(batch)
        return widened(first, batch.first), widened(second, batch.second)

    def _left(self, factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.baseline.components(rows) - self.probe(factors)
