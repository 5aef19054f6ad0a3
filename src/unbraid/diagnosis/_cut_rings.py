"""Factors that stand alone for a circle, which a single number can only fold or cut open."""

import numpy as np

from unbraid.diagnosis._evidence import Baseline, Evidence
from unbraid.stats.probes import Probe
from unbraid.stats.rings import find_rings

EXPLAINED = 0.5  # a factor belongs to a ring whose angle explains so much of it


def is_alone_on_a_ring(evidence: Evidence, baseline: Baseline) -> np.ndarray:
    """For each factor, whether it alone follows a ring of the slowest linear signals.

    A network can lay the pieces of a circle end to end. Such a factor explains all of the channels,
    so no signal is left out that would give it away.
    """
    signals, factors = baseline.seen[0], evidence.halves(evidence.seen)[0]
    is_alone = np.zeros(factors.shape[1], dtype=bool)
    for ring in find_rings(signals):
        angles = ring.angles(signals)
        circle = np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)])
        probe = Probe(circle, factors, n_independent=evidence.independent(len(circle)))
        left = factors - probe(circle)
        follows = left.var(0) < (1 - EXPLAINED) * factors.var(0)
        is_alone |= follows & (follows.sum() == 1)
    return is_alone
