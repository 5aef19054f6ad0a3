"""Each factor's status: the first check that it fails, or "identified"."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from unbraid.data.recordings import origins
from unbraid.diagnosis import _other_channels, _other_times, _separation
from unbraid.diagnosis._cut_rings import is_alone_on_a_ring
from unbraid.diagnosis._evidence import Baseline, Evidence
from unbraid.diagnosis._left_out import LeftOutSignals
from unbraid.ica import ContrastiveICA
from unbraid.ica.order import scaled_sample
from unbraid.stats import moments
from unbraid.stats.memory import CHANCE, evidence_of_order
from unbraid.stats.novelty import Novelty, is_alive, novelty
from unbraid.stats.rings import find_rings
from unbraid.stats.time_scales import SELDOM, drifting_share

FEWEST_PAIRS = 100  # held out, for a factor to be called identified
# The least correlation with other stretches of time, other runs and other channels:
RECURS, STABLE, SHARED = 0.95, 0.9, 0.8
DRIFTING = 0.55  # the share of a factor's variance between long stretches of time
BETWEEN_RECORDINGS = 0.5  # the share of a factor's variance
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
    between_recordings: np.ndarray  # most of its variance lies between the recordings' means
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
    fitted, values = evidence.fitted, evidence.values
    n_held_out = int(min(len(evidence.held_out.first), evidence.independent(evidence.n_held_out)))
    new, paces = _novelty(evidence, baseline, is_short=n_held_out < FEWEST_PAIRS)
    recurs = drifting_share(baseline.seen[0]) < SELDOM
    has_memory, lacking = new.alive[:n], paces[n:][new.is_factor[n:] & recurs]
    # Linear ICA identifies a source by the shape of its values, and needs no memory for that.
    is_source = ~has_memory & _separation.has_shape(values) & (model.linear_ and has_memory.any())
    is_duplicate = has_memory & ~new.is_factor[:n]
    own = (has_memory | is_source) & ~is_duplicate

    rings = [
        ring.factors for ring in (find_rings(values) if fitted.rings is None else fitted.rings)
    ]
    is_noisy = fitted.solver != "exact"
    left_out = LeftOutSignals(evidence, baseline, own)
    recurrence = _other_times.from_other_times(evidence, left_out)
    axes = _separation.separation(evidence, left_out, is_noisy, model.linear_)
    other_times, other_channels = np.full(n, np.nan), _other_channels.from_other_channels(evidence)
    other_times[own] = recurrence

    count, misaligned = own.sum(), np.zeros(n, dtype=bool)
    tied, with_left_out = np.zeros((n, n), dtype=bool), np.zeros(n, dtype=bool)
    tied[np.ix_(own, own)] = ~axes.fixed[:count, :count]
    if is_noisy and not model.linear_ and is_duplicate.any():
        # Given too many outputs, it spreads the true factors over all, which no rotation shows.
        tied |= np.outer(own, own)
    tied[is_source] = tied[:, is_source] = False
    misaligned[own] = axes.misaligned[:count, :count].any(1)
    is_as_slow = AS_SLOW * paces[:n][own] > lacking.min(initial=np.inf)
    with_left_out[own] = ~axes.fixed[:count, count:].all(1) | (axes.gaussian[:count] & is_as_slow)
    alone_on_a_ring = is_alone_on_a_ring(evidence, baseline)
    groups = connected_components(tied, directed=False)[1]
    drifting = drifting_share(values) * evidence.pairs.ordered

    checks = {
        "dead": ~has_memory & ~is_source,
        "duplicate": is_duplicate,
        "drift": drifting > DRIFTING,
        "private": _other_channels.is_private(attribution) & (model.frame_shape_ is None),
        "ring": np.isin(np.arange(n), rings),
        "mixed": (np.bincount(groups)[groups] > 1) | with_left_out | alone_on_a_ring,
        "unstable": (other_times < RECURS) | (stability < STABLE) | (other_channels < SHARED),
        "untested": (n_held_out < FEWEST_PAIRS) | (is_noisy & (drifting > SELDOM)),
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
        between_recordings=_share_between_recordings(evidence) > BETWEEN_RECORDINGS,
        lacks_factors=len(lacking) > 0,
        n_held_out=n_held_out,
    )


def _share_between_recordings(evidence: Evidence) -> np.ndarray:
    """Of each factor's variance. The pieces of a recording between its gaps count as one."""
    values, rows = evidence.values, evidence.spread.first
    homes = origins(evidence.channels[0])[evidence.starts.searchsorted(rows, side="right") - 1]
    if not evidence.pairs.ordered or np.ptp(homes) == 0:
        return np.zeros(values.shape[1])
    means = pd.DataFrame(values).groupby(homes).transform("mean").to_numpy()
    return means.var(0) / values.var(0).clip(min=1e-12)


def _novelty(evidence: Evidence, baseline: Baseline, is_short: bool) -> tuple[Novelty, np.ndarray]:
    """The novelty of the factors, followed by that of the slowest linear signals, which the factors
    ought to explain. Also the pace of each: 1 less the correlation of its halves."""
    n, apart = evidence.factors.shape[1], evidence.apart(evidence.held_out)
    first, second = map(
        np.hstack, zip(evidence.disjoint_halves(apart), baseline.halves(apart), strict=True)
    )
    seen = np.hstack([evidence.halves(evidence.seen)[0], baseline.seen[0]])
    worth = evidence.model.steps[0].independent(evidence.n_held_out)
    new = novelty(seen, (first, second), n, n_independent=worth)
    # After wide smoothing, the held-out pairs can be too few to show a memory that is there. If the
    # rows themselves show one, a factor whose halves agree at all is untested rather than dead.
    if is_short and evidence.model.steps[0].filters and (decoder := evidence.fitted.decoder):
        has_memory = (
            evidence_of_order(scaled_sample(evidence.channels[0], decoder.channels)) > CHANCE
        )
        new.alive[:n] |= has_memory & is_alive(first[:, :n], second[:, :n])
    return new, 1 - moments.correlations(first, second)
