"""Is a factor one true factor? The data must tell its axis from a mix with any other.

If rotating two axes in their plane costs no likelihood, any other angle would have done as well.
Each kind of evidence is a multiple of the least that counts, with the error that chance gives it.
"""

from itertools import combinations, takewhile
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from unbraid.data import Batch
from unbraid.data.batches import split_into_cells
from unbraid.data.recordings import windows
from unbraid.diagnosis._evidence import Evidence, Measure
from unbraid.diagnosis._left_out import FLEETING, LeftOutSignals
from unbraid.stats.axes import BETAS, DEPENDENT, SAME_PACE, are_usual, log_likelihoods
from unbraid.stats.moments import Halves, correlations

# Nats a pair that a turn by 45 degrees must cost. An encoder's errors make steps sparse, but never
# flat-topped, so sparse ones must show more. Two Laplace axes give about 0.04.
CLEAR_SPARSE, CLEAR_FLAT, CLEAR_WALLS = 0.012, 0.006, 0.04
CHANCE = 0.25  # on top of that, over the root of the pairs
WALLS_BY_CHANCE = 2.0  # or for walls, over the visits
MOST_STEPS, NEIGHBOURHOOD = 16_000, 100
STANDARD_ERRORS = 2.5  # by which two time scales must differ, on top of SAME_PACE
# A network with too few factors can curve them through one that it lacks. What it then leaves out
# is a harmonic, about four times as fast, which no rotation shows. Only a faster one is harmless.
FOLDED = 6.0
TRIMMED_OF_TWO = 0.02  # the share of the longest steps that is put down to the encoder's errors
HELD, MOST_DOUBLINGS = 0.03, 8  # the share of readings that may stay as they are over a step
_CERTAIN = 99.0
_ROTATIONS = [(np.cos(angle), np.sin(angle)) for angle in np.radians([0, 45, 22.5, -22.5])]


class Separation(NamedTuple):
    """With an entry for each factor. Those that are noise or duplicates take no part."""

    measure: Measure  # of its weakest pairing, mapped so that 0.5 is the least that counts
    tied: np.ndarray  # for each two factors, whether nothing fixes their axes
    with_left_out: np.ndarray  # whether nothing fixes its axis against a left-out signal
    misaligned: np.ndarray  # whether other axes suit its steps clearly better
    gaussian: np.ndarray  # whether its steps and its values are


def separation(evidence: Evidence, left_out: LeftOutSignals, is_linear: bool) -> Separation:
    own, n = left_out.own, len(left_out.own)
    found = Separation(
        Measure(*np.full((3, n), np.nan)), np.zeros((n, n), bool), *np.zeros((3, n), bool)
    )
    if not (count := own.sum()):
        return found
    ends, misaligned, gaussian = _pairwise(evidence, left_out, is_linear)
    ends[:, np.arange(len(gaussian)), np.arange(len(gaussian))] = _CERTAIN
    is_fixed = ends[0] > 1
    weakest = np.take_along_axis(ends, ends[0].argmin(1)[None, :, None], 2)[:, :count, 0].clip(
        min=0
    )
    for column, ratio in zip(found.measure, (weakest.mean(0), *weakest), strict=True):
        column[own] = ratio / (1 + ratio)
    found.tied[np.ix_(own, own)] = ~is_fixed[:count, :count]
    found.with_left_out[own] = ~is_fixed[:count, count:].all(1)
    found.misaligned[own], found.gaussian[own] = misaligned[:count, :count].any(1), gaussian[:count]
    return found


def _pairwise(
    evidence: Evidence, left_out: LeftOutSignals, is_linear: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the factors followed by the left-out signals. For each two: the lower and upper end of
    the best evidence for their axes, and whether other axes are clearly better. For each, whether
    it is Gaussian."""
    pairs, batches = evidence.pairs, [evidence.seen, evidence.held_out]
    lag = round(float(np.mean(batches[1].second - batches[1].first)))
    if pairs.ordered and (renewed := _lag_that_renews_readings(evidence, lag)) > lag:
        batches, lag = [evidence.at_lag(batch, renewed) for batch in batches], renewed
    seen, held_out = map(left_out.beside_factors, batches)
    n_independent = len(pairs) / lag if pairs.ordered else min(len(pairs), len(seen[0]))
    worth = min(evidence.independent(len(pairs)), n_independent)
    evened = evened_steps(seen, held_out, worth)
    shapes, misaligned = by_steps(
        evened, len(held_out[0]), worth, worth * evidence.n_held_out / len(pairs)
    )
    later = _later_decay(evidence, left_out, lag) if pairs.ordered else None
    kinds = [shapes, by_pace(held_out, seen[0].var(0).clip(min=1e-24), n_independent, later)]
    is_noisy = evidence.fitted.solver != "exact"
    if is_noisy or evidence.model.critic.box:  # the fit has then used the shape of the values too
        paces = (1 - correlations(*seen)).clip(0, 1) if pairs.ordered else np.ones(len(misaligned))
        kinds.append(by_values(seen[0], np.maximum.outer(paces, paces) * n_independent, is_linear))
        # Noise hides the shape of steps, so that the values have the last word.
        misaligned &= ~((kinds[-1][0] > 1) & is_noisy)
    best = np.array(kinds)[:, 0].argmax(0)
    ends = np.take_along_axis(np.array(kinds), best[None, None], 0)[0] * ~misaligned
    if not is_linear:
        decays = -np.log(correlations(*seen).clip(1e-3, 1 - 1e-9)) if later is None else later
        count = left_out.own.sum()
        # A signal that is gone after one lag has no later decay to measure.
        is_fleeting = correlations(*seen)[count:] < FLEETING
        ends[:, :count, count:] *= is_fleeting | (decays[count:] > FOLDED * decays[:count, None])
    return ends, misaligned, is_gaussian(evened) & ~has_shape(seen[0])


def _lag_that_renews_readings(evidence: Evidence, lag: int) -> int:
    """The first of this lag, twice it and so on, over which nearly all readings have changed.

    A deadband, a slow sensor and coarse rounding each hold a reading and then let it jump. Over
    fewer rows, the steps are sparse along the channels' own axes, whatever the factors do.
    """
    steps, data = evidence.model.steps[0], evidence.channels[0]
    if steps.kind == "counts" or data.arrays[0].ndim > 2:
        return lag
    some = Batch(*(rows[:: 1 + len(rows) * steps.width // 2**20] for rows in evidence.spread))

    def held(rows: int) -> float:
        first, second = (windows(data, one, 1)[:, 0] for one in evidence.at_lag(some, rows))
        return float(np.mean(first == second))

    def has_room(rows: int) -> bool:
        both = evidence.seen, evidence.held_out, some
        return all(len(evidence.at_lag(one, rows).first) > len(one.first) / 2 for one in both)

    # Constant and saturated channels repeat themselves at any lag.
    lags = [*takewhile(has_room, (lag * 2**power for power in range(MOST_DOUBLINGS + 1)))] or [lag]
    shares = [held(one) for one in lags] if lags[1:] else [0.0]
    return next(one for one, share in zip(lags, shares, strict=True) if share <= shares[-1] + HELD)


def evened_steps(seen: Halves, held_out: Halves, worth: float) -> np.ndarray:
    """The held-out steps and then others, each divided by the usual size of the steps near it.

    An encoder that has not undone the mixing stretches some places more than others, which makes
    even Gaussian steps look sparse along its axes. ``worth`` is the effective number of steps: a
    cell with only a few independent ones would make them look flat-topped.
    """
    first, second = (np.concatenate(half)[:MOST_STEPS] for half in zip(held_out, seen, strict=True))
    steps, n_cells = second - first, max(1, int(min(len(first), worth)) // NEIGHBOURHOOD)
    for cell in split_into_cells(first + second, n_cells, np.random.default_rng(0)):
        steps[cell] /= np.sqrt(np.square(steps[cell]).mean(0)).clip(min=1e-12)
    return steps


def by_steps(
    steps: np.ndarray, n_held_out: int, worth: float, held_out_worth: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each two axes: the ends of the evidence from the shape of the steps, and whether that
    clearly favours another angle.

    A shape takes many steps to measure, so all are used. But overfitting sharpens it, so the
    held-out ones must confirm it: for the two axes, or, as they are few, for each against all the
    others. ``worth`` and ``held_out_worth`` are the effective numbers of pairs.
    """
    cost, gain, flat = _rotation_costs(steps)
    clear, chance = (
        np.where(flat, CLEAR_FLAT, CLEAR_SPARSE),
        CHANCE / np.sqrt(min(len(steps), worth)),
    )
    unseen = _rotation_costs(steps[:n_held_out])[0]
    usual = unseen.sum(1) / max(1, len(unseen) - 1)
    borne_out = np.maximum(unseen, np.minimum.outer(usual, usual)) > np.maximum(
        clear / 2, CHANCE / np.sqrt(min(n_held_out, held_out_worth))
    )
    return _ends(cost, chance, clear) * ((gain < 0) & borne_out), gain > CLEAR_SPARSE + chance


def by_values(values: np.ndarray, n_visits: np.ndarray, is_linear: bool) -> np.ndarray:
    """For each two axes, the ends of the evidence that their values fill a rectangle. ``n_visits``
    is the effective sample size.

    A network can make anything sparse. In a linear model, sparse values count too if their sizes
    are independent, which they are not while some mixing is left.
    """
    values = values[:: -(-len(values) // MOST_STEPS)]
    (cost, gain, flat), chance = _rotation_costs(values), WALLS_BY_CHANCE / n_visits.clip(min=1)
    ranks = rankdata(np.abs(values - np.median(values, axis=0)), axis=0) / len(values) - 0.5
    is_independent = np.abs(12 * ranks.T @ ranks / len(ranks)) < DEPENDENT
    is_sparse = is_linear & is_independent
    ends = _ends(cost, chance, np.where(is_sparse, CLEAR_SPARSE, CLEAR_WALLS))
    return ends * ((is_sparse | flat) & (gain < 0))


def _ends(found: np.ndarray, chance: np.ndarray | float, least: np.ndarray | float) -> np.ndarray:
    return np.array([found - chance, found + chance]) / least


def has_shape(values: np.ndarray) -> np.ndarray:
    """For each column, whether its values are clearly not Gaussian."""
    return ~is_gaussian(values - values.mean(0))


def is_gaussian(steps: np.ndarray) -> np.ndarray:
    likelihoods = log_likelihoods(steps)
    margin = 2 * (CLEAR_SPARSE + CHANCE / np.sqrt(len(steps)))
    return likelihoods.max(0) - likelihoods[BETAS == 2][0] < margin


def _rotation_costs(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each two columns, as independent axes with the exponents and scales that suit them: the
    likelihood lost by a turn of 45 degrees, the most gained by any, and whether neither is sparse.
    """
    count = samples.shape[1]
    standard = (samples - samples.mean(0)) / samples.std(0).clip(min=1e-12)
    found = np.zeros((3, count, count))
    for i, j in combinations(range(count), 2):
        x, y = standard[:, [i, j]][are_usual(standard[:, [i, j]], TRIMMED_OF_TWO)].T
        likelihoods = [
            log_likelihoods(np.stack([c * x + s * y, c * y - s * x]).T) for c, s in _ROTATIONS
        ]
        here, *turned = (each.max(0).sum() for each in likelihoods)
        flat = BETAS[likelihoods[0].argmax(0)].min() >= 2
        found[:, i, j] = found[:, j, i] = here - turned[0], max(turned) - here, flat
    return found[0], found[1], found[2] > 0


def by_pace(
    held_out: Halves, variance: np.ndarray, n_independent: float, later: np.ndarray | None
) -> np.ndarray:
    """For each two columns, the ends of the evidence that their time scales differ.

    ``later`` is the decay from one lag to two. Sensor noise does not change that, while it makes
    one direction of equally slow factors look faster than another.
    """
    first, second = held_out
    rho = (1 - np.square(first - second).mean(0) / (2 * variance)).clip(1e-3, 1 - 1e-9)
    decays = -np.log(rho)
    squared_errors = (1 - rho**2) / n_independent + 2 * (1 - rho) ** 2 / len(first)
    errors = squared_errors / (rho * decays) ** 2
    # The fit picks the slowest and the fastest directions, which spreads equal rates apart.
    widths = (STANDARD_ERRORS + np.sqrt(len(rho)) / 2) * np.sqrt(errors[:, None] + errors)
    is_faster = decays[:, None] > decays
    if later is not None:
        is_faster &= later[:, None] > SAME_PACE * later
    ratios = np.abs(np.log(decays[:, None] / decays))
    return _ends(ratios, widths, np.log(SAME_PACE)) * (is_faster | is_faster.T)


def _later_decay(evidence: Evidence, left_out: LeftOutSignals, lag: int) -> np.ndarray | None:
    """None if hardly any recording is that long."""
    lag, rows = max(lag, evidence.pairs.window), evidence.spread.first
    ends = evidence.starts[np.searchsorted(evidence.starts, rows, side="right")]
    has_room = rows + 2 * lag < ends
    if has_room.mean() < 0.1:
        return None
    near, far = (
        correlations(*left_out.beside_factors(Batch(rows[has_room], rows[has_room] + one)))
        for one in (lag, 2 * lag)
    )
    return np.log(near.clip(min=1e-3) / far.clip(min=1e-3))
