"""Whether other seeds find the same factors."""

import numpy as np
from scipy.stats import rankdata

from unbraid.diagnosis._evidence import Evidence
from unbraid.ica import ContrastiveICA
from unbraid.metrics._identifiability import match


def agreement(evidence: Evidence, other: ContrastiveICA) -> np.ndarray:
    """Each factor's correlation with its match, one to one, among the other's.

    By ranks, or a rare state that two runs have put at opposite ends would outweigh all others.
    """
    rows = evidence.spread.first
    ours = evidence.factors[rows]
    theirs = other._model.embedding.factors(evidence.channels[0])[rows]
    varies, correlations = np.ptp(ours, axis=0) > 0, np.zeros(ours.shape[1])
    if varies.any():
        both = ours[:, varies], theirs
        correlations[varies] = np.abs(match(*(rankdata(one, axis=0) for one in both))[1])
    return correlations
