"""Each factor's three numbers, and the status that follows from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from unbraid.data.recordings import origins
from unbraid.diagnosis import _separation
from unbraid.diagnosis._attribution import is_private
from unbraid.diagnosis._cut_rings import is_alone_on_a_ring
from unbraid.diagnosis._evidence import Baseline, Evidence, Measure
from unbraid.diagnosis._left_out import LeftOutSignals
from unbraid.diagnosis._reliability import Reliability, reliability
from unbraid.diagnosis._replication import Replication, replicate
from unbraid.ica import ContrastiveICA
from unbraid.stats import moments
from unbraid.stats.novelty import NEW, Novelty, novelty
from unbraid.stats.rings import find_rings
from unbraid.stats.time_scales import SELDOM, drifting_share

# A factor is signal if the interval of its reliability lies above the first, and noise if it lies
# below the second.
SIGNAL, NOISE = 0.1, 0.3
FEWEST_ROWS = 500  # for a recording that shows no order to be called noise
FEWEST_PAIRS = 100  # held out and independent, for a factor to be called identified or dead
# The least correlation with a refit's column, with a mix of those, with other runs, and between
# halves of the channels. They were chosen on the lifelike worlds.
RECURS, RECURS_IN_A_MIX, STABLE, SHARED = 0.9, 0.8, 0.9, 0.8
DRIFTING = 0.55  # the share of a factor's variance between long stretches of time
BETWEEN_RECORDINGS = 0.5  # and between the recordings' means
AS_SLOW = 2.0  # a lacking factor that is at most this much faster may be mixed into a Gaussian one

# The tests in their order, each with the status of a factor that fails it first.
STATUS_OF = {
    "noise": "dead",
    "unshared": "untested",
    "unclear": "untested",
    "ring": "ring",
    "duplicate": "duplicate",
    "drift": "drift",
    "private": "private",
    "no refit": "untested",
    "circle": "mixed",
    "other times": "unstable",
    "only together": "mixed",
    "no axes": "mixed",
    "left out": "mixed",
    "other runs": "unstable",
    "other channels": "unstable",
    "few visits": "untested",
    "": "identified",
}


@dataclass(frozen=True)
class Findings:
    """The arrays have an entry for each factor."""

    names: np.ndarray
    failed: np.ndarray  # the first test that it fails, as a key of `STATUS_OF`
    reliability: Measure
    replication: Replication
    separation: Measure
    other_channels: np.ndarray
    mixed: list[list[str]]  # all that are "mixed", in their groups
    rings: list[list[str]]
    new_share: np.ndarray  # of its slow variance that slower factors do not predict
    misaligned: np.ndarray  # other axes suit its steps better
    with_left_out: np.ndarray  # it may be mixed with a signal that the model lacks
    between_recordings: np.ndarray  # most of its variance lies between the recordings' means
    lacks_factors: bool
    n_held_out: int  # pairs; with smoothing, the independent ones that they are worth

    @property
    def status(self) -> np.ndarray:
        return np.array([STATUS_OF[test] for test in self.failed], dtype=object)

    @property
    def groups(self) -> list[list[str]]:
        """The factors that come back only together."""
        rings = [pair for pair in self.rings if set(pair) <= set(self.having("ring"))]
        groups = rings + [group for group in self.mixed if len(group) > 1]
        return sorted(groups, key=lambda group: self.names.tolist().index(group[0]))

    def having(self, *statuses: str) -> list[str]:
        return self.names[np.isin(self.status, statuses)].tolist()

    def failing(self, test: str) -> list[str]:
        return self.names[self.failed == test].tolist()


def find(
    model: ContrastiveICA,
    evidence: Evidence,
    baseline: Baseline,
    attribution: np.ndarray,
    stability: np.ndarray,
) -> Findings:
    names, n, values = model.get_feature_names_out(), model.n_components_, evidence.values
    n_held_out = int(min(len(evidence.held_out.first), evidence.independent(evidence.n_held_out)))
    rings = find_rings(values) if evidence.fitted.rings is None else evidence.fitted.rings
    signal, again = reliability(evidence), replicate(model, evidence)
    reliable, is_source = _with_sources(signal, again, values, model.linear_)
    is_signal = reliable.low > SIGNAL

    new, paces = _novelty(evidence, baseline)
    is_duplicate = is_signal & ~is_source & new.alive[:n] & (new.share[:n] <= NEW)
    in_ring = np.isin(np.arange(n), [one.factors for one in rings if is_signal[one.factors].all()])
    own, is_noisy = is_signal & ~is_duplicate, evidence.fitted.solver != "exact"
    axes = _separation.separation(evidence, LeftOutSignals(evidence, baseline, own), model.linear_)
    tied = axes.tied & ~is_source & ~is_source[:, None]
    if is_noisy and not model.linear_ and is_duplicate.any():
        # Given too many outputs, it spreads the true factors over all, which no rotation shows.
        tied |= np.outer(own, own) & ~np.eye(n, dtype=bool)
    lacking = paces[n:][new.is_factor[n:] & (drifting_share(baseline.seen[0]) < SELDOM)]
    with_left_out = axes.with_left_out | (
        axes.gaussian & (AS_SLOW * paces[:n] > lacking.min(initial=np.inf))
    )
    drifting = drifting_share(values) * evidence.pairs.ordered
    is_sure = (signal.of_rows.high < NOISE) & (n_held_out >= FEWEST_PAIRS)

    fails = {
        "noise": ~is_signal
        & (is_sure | (not signal.has_order and len(evidence.factors) >= FEWEST_ROWS)),
        "unshared": ~is_signal & (signal.of_rows.low > SIGNAL),
        "unclear": ~is_signal,
        "ring": in_ring,
        "duplicate": is_duplicate,
        "drift": drifting > DRIFTING,
        "private": is_private(attribution) & (model.frame_shape_ is None),
        "no refit": np.isnan(again.together),
        "circle": is_alone_on_a_ring(evidence, baseline),
        "other times": again.together < RECURS_IN_A_MIX,
        "only together": again.alone.value < RECURS,
        "no axes": tied.any(1),
        "left out": with_left_out,
        "other runs": stability < STABLE,
        "other channels": signal.of_channels.value < SHARED,
        "few visits": (n_held_out < FEWEST_PAIRS) | (is_noisy & (drifting > SELDOM)),
    }
    failed = np.select(list(fails.values()), list(fails), "").astype(object)
    is_mixed = np.isin(failed, [test for test, status in STATUS_OF.items() if status == "mixed"])
    links = tied | (again.are_mixed & (failed == "only together"))
    groups = connected_components(links & np.outer(is_mixed, is_mixed), directed=False)[1]
    # A factor that comes back only in a mix, but with no other that does, does not come back.
    failed[(failed == "only together") & (np.bincount(groups)[groups] == 1)] = "other times"
    is_mixed &= failed != "other times"
    return Findings(
        names=names,
        failed=failed,
        reliability=reliable,
        replication=again,
        separation=axes.measure,
        other_channels=signal.of_channels.value,
        mixed=[names[groups == k].tolist() for k in dict.fromkeys(groups[is_mixed])],
        rings=[names[ring.factors].tolist() for ring in rings],
        new_share=new.share[:n] * is_signal,
        misaligned=axes.misaligned & is_mixed,
        with_left_out=with_left_out
        & np.isin(failed, ["other times", *np.unique(failed[is_mixed])]),
        between_recordings=_share_between_recordings(evidence) > BETWEEN_RECORDINGS,
        lacks_factors=len(lacking) > 0,
        n_held_out=n_held_out,
    )


def _with_sources(
    signal: Reliability, again: Replication, values: np.ndarray, is_linear: bool
) -> tuple[Measure, np.ndarray]:
    """Linear ICA tells a source by the shape of its values, and needs no memory for that. The views
    of such a source are the two refits, which share no row. Also which factors are such."""
    may_be = is_linear and signal.has_order and signal.is_shared
    is_source = may_be & (signal.of_rows.low <= SIGNAL) & _separation.has_shape(values)
    is_source &= again.alone.value > RECURS
    return Measure(*np.where(is_source, again.alone, signal.measure)), is_source


def _share_between_recordings(evidence: Evidence) -> np.ndarray:
    """Of each factor's variance. The pieces of a recording between its gaps count as one."""
    values, rows = evidence.values, evidence.spread.first
    homes = origins(evidence.channels[0])[evidence.starts.searchsorted(rows, side="right") - 1]
    if not evidence.pairs.ordered or np.ptp(homes) == 0:
        return np.zeros(values.shape[1])
    means = pd.DataFrame(values).groupby(homes).transform("mean").to_numpy()
    return means.var(0) / values.var(0).clip(min=1e-12)


def _novelty(evidence: Evidence, baseline: Baseline) -> tuple[Novelty, np.ndarray]:
    """The novelty of the factors, followed by that of the slowest linear signals, which the factors
    ought to explain. Also the rate of decay of each: 1 less the correlation of its halves."""
    n, apart = evidence.factors.shape[1], evidence.apart(evidence.held_out)
    first, second = map(
        np.hstack, zip(evidence.disjoint_halves(apart), baseline.halves(apart), strict=True)
    )
    seen = np.hstack([evidence.halves(evidence.seen)[0], baseline.seen[0]])
    worth = evidence.model.steps[0].independent(evidence.n_held_out)
    return novelty(seen, (first, second), n, n_independent=worth), 1 - moments.correlations(
        first, second
    )
