"""Whether other seeds find the same factors."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from sklearn.base import clone

from unbraid.diagnosis._evidence import Evidence
from unbraid.ica import ContrastiveICA
from unbraid.metrics._identifiability import match


def further_runs(model: ContrastiveICA, runs: int) -> Iterator[ContrastiveICA]:
    """Unfitted, with the seeds after the model's own and its number of factors."""
    seed = int(model.random_state) if isinstance(model.random_state, Integral) else 0
    for other in range(seed + 1, seed + runs):
        yield clone(model).set_params(n_components=model.n_components_, random_state=other)


def agreement(evidence: Evidence, other: ContrastiveICA) -> np.ndarray:
    """Each factor's correlation with its match, one to one, among the other's, on held-out rows."""
    rows, model = evidence.held_out.first, other._model
    theirs = model.embed(evidence.data, rows, 0).double().numpy() @ model.readout
    ours = evidence.factors[rows]
    varies, correlations = np.ptp(ours, axis=0) > 0, np.zeros(ours.shape[1])
    if varies.any():
        correlations[varies] = np.abs(match(ours[:, varies], theirs)[1])
    return correlations
