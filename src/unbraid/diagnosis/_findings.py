"""Each factor's status: the first check that it fails, or "identified"."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from unbraid.diagnosis import _dynamics, _other_channels, _other_times, _separation
from unbraid.diagnosis._cut_rings import is_alone_on_a_ring
from unbraid.diagnosis._evidence import Baseline, Evidence
from unbraid.diagnosis._left_out import LeftOutSignals
from unbraid.ica import ContrastiveICA
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._novelty import Novelty, is_alive, novelty
from unbraid.ica.analysis._rings import find_rings
from unbraid.ica.fit.settings import LINEAR, Method

FEWEST_PAIRS = 100  # held out, for a factor to be called identified
# The least correlation with other stretches of time, other runs and other channels:
RECURS, STABLE, SHARED = 0.95, 0.9, 0.8
AS_SLOW = 2.0  # a lacking factor that is at most this much faster may be mixed into a Gaussian one


@dataclass(frozen=True)
class Findings:
    """The arrays have an entry for each factor."""

    names: np.ndarray
    status: np.ndarray
    mixed: list[list[str]]
    rings: list[list[str]]
    new_share: np.ndarray  # of its slow variance that slower factors do not predict
    other_times: np.ndarray
    other_channels: np.ndarray
    misaligned: np.ndarray  # other axes suit its steps better
    with_left_out: np.ndarray  # it may be mixed with a signal that the model lacks
    alone_on_a_ring: np.ndarray  # it folds a circle, or cuts it open
    lacks_factors: bool
    n_held_out: int  # pairs; with smoothing, the independent ones that they are worth

    def having(self, *statuses: str) -> list[str]:
        return self.names[np.isin(self.status, statuses)].tolist()


def find(
    model: ContrastiveICA,
    evidence: Evidence,
    baseline: Baseline,
    attribution: np.ndarray,
    stability: np.ndarray,
) -> Findings:
    names, n = model.get_feature_names_out(), model.n_components_
    method, values = model.candidates_.query("chosen")["method"].item(), evidence.values
    new, paces = _novelty(evidence, baseline, method)
    recurs = _dynamics.drifting_share(baseline.seen[0]) < _dynamics.SELDOM
    has_memory, lacking = new.alive[:n], paces[n:][new.is_factor[n:] & recurs]
    # Linear ICA identifies a source by the shape of its values, and needs no memory for that.
    is_source = ~has_memory & _separation.has_shape(values) & (model.linear_ and has_memory.any())
    is_duplicate = has_memory & ~new.is_factor[:n]
    own = (has_memory | is_source) & ~is_duplicate

    rings = [
        ring.factors for ring in (find_rings(values) if model._rings is None else model._rings)
    ]
    is_noisy = method == Method.DENOISING or method in LINEAR
    left_out = LeftOutSignals(evidence, baseline, own)
    recurrence = _other_times.from_other_times(evidence, left_out, is_noisy)
    axes = _separation.separation(evidence, left_out, is_noisy, model.linear_)
    other_times, other_channels = np.full(n, np.nan), _other_channels.from_other_channels(evidence)
    other_times[own] = recurrence

    count, misaligned = own.sum(), np.zeros(n, dtype=bool)
    tied, with_left_out = np.zeros((n, n), dtype=bool), np.zeros(n, dtype=bool)
    tied[np.ix_(own, own)] = ~axes.fixed[:count, :count]
    if method == Method.DENOISING and is_duplicate.any():
        # Given too many outputs, it spreads the true factors over all, which no rotation shows.
        tied |= np.outer(own, own)
    tied[is_source] = tied[:, is_source] = False
    misaligned[own] = axes.misaligned[:count, :count].any(1)
    is_as_slow = AS_SLOW * paces[:n][own] > lacking.min(initial=np.inf)
    with_left_out[own] = ~axes.fixed[:count, count:].all(1) | (axes.gaussian[:count] & is_as_slow)
    alone_on_a_ring = is_alone_on_a_ring(evidence, baseline)
    groups = connected_components(tied, directed=False)[1]
    n_held_out = int(min(len(evidence.held_out.first), evidence.independent(evidence.n_held_out)))
    drifting = _dynamics.drifting_share(values) * evidence.pairs.ordered

    checks = {
        "dead": ~has_memory & ~is_source,
        "duplicate": is_duplicate,
        "drift": drifting > _dynamics.DRIFTING,
        "private": _other_channels.is_private(attribution) & (model.frame_shape_ is None),
        "ring": np.isin(np.arange(n), rings),
        "mixed": (np.bincount(groups)[groups] > 1) | with_left_out | alone_on_a_ring,
        "unstable": (other_times < RECURS) | (stability < STABLE) | (other_channels < SHARED),
        "untested": (n_held_out < FEWEST_PAIRS) | (is_noisy & (drifting > _dynamics.SELDOM)),
    }
    status = np.select(list(checks.values()), list(checks), "identified").astype(object)
    return Findings(
        names=names,
        status=status,
        mixed=[names[groups == k].tolist() for k in dict.fromkeys(groups[status == "mixed"])],
        rings=[names[pair].tolist() for pair in rings],
        new_share=new.share[:n] * has_memory,
        other_times=other_times,
        other_channels=other_channels,
        misaligned=misaligned & (status == "mixed"),
        with_left_out=with_left_out & (status == "mixed"),
        alone_on_a_ring=alone_on_a_ring & (status == "mixed"),
        lacks_factors=len(lacking) > 0,
        n_held_out=n_held_out,
    )


def _novelty(evidence: Evidence, baseline: Baseline, method: str) -> tuple[Novelty, np.ndarray]:
    """The novelty of the factors, followed by that of the slowest linear signals, which the factors
    ought to explain. Also the pace of each: 1 less the correlation of its halves."""
    n, apart = evidence.factors.shape[1], evidence.apart(evidence.held_out)
    first, second = map(np.hstack, zip(evidence.halves(apart), baseline.halves(apart), strict=True))
    seen = np.hstack([evidence.halves(evidence.seen)[0], baseline.seen[0]])
    worth = evidence.model.steps[0].independent(evidence.n_held_out)
    new = novelty(seen, (first, second), n, n_independent=worth)
    # After wide smoothing, the held-out pairs can be too few to show a memory that is there. PCA
    # never looks at pairs, so for it those of training are evidence too.
    if method == Method.PCA:
        worth = evidence.independent(len(evidence.pairs) - evidence.n_held_out)
        new.alive[:n] |= is_alive(*evidence.halves(evidence.apart(evidence.seen)), worth)
    return new, 1 - _axes.correlations(first, second)
