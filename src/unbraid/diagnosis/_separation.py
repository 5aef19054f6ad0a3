"""Whether the data can tell two axes from a mix of them.

If rotating two axes in their plane costs no likelihood, any other angle would have done as well.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from unbraid.data import Batch
from unbraid.data.batches import split_into_cells
from unbraid.diagnosis._evidence import Evidence
from unbraid.diagnosis._left_out import FLEETING, LeftOutSignals
from unbraid.stats.axes import BETAS, DEPENDENT, SAME_PACE, are_usual, log_likelihoods
from unbraid.stats.moments import Halves, correlations

# Nats a pair that a turn by 45 degrees must cost. An encoder's errors make steps sparse, but never
# flat-topped, so sparse ones must show more. Two Laplace axes give about 0.04.
CLEAR_SPARSE, CLEAR_FLAT, CLEAR_WALLS = 0.012, 0.006, 0.08
CHANCE = 0.25  # on top of that, over the root of the pairs
WALLS_BY_CHANCE = 2.0  # or for walls, over the visits
MOST_STEPS, NEIGHBOURHOOD = 16_000, 100
STANDARD_ERRORS = 2.5  # by which two time scales must differ, on top of SAME_PACE
# A network with too few factors can curve them through one that it lacks. What it then leaves out
# is a harmonic, about four times as fast, which no rotation shows. Only a faster one is harmless.
FOLDED = 6.0
TRIMMED_OF_TWO = 0.02  # the share of the longest steps that is put down to the encoder's errors
_ROTATIONS = [(np.cos(angle), np.sin(angle)) for angle in np.radians([0, 45, 22.5, -22.5])]


class Separation(NamedTuple):
    """Over the factors that are neither dead nor duplicates, followed by the left-out signals."""

    fixed: np.ndarray  # for each two, whether something fixes their axes
    misaligned: np.ndarray  # for each two, whether other axes suit their steps clearly better
    gaussian: np.ndarray  # for each, whether its steps are


def separation(
    evidence: Evidence, left_out: LeftOutSignals, is_noisy: bool, is_linear: bool
) -> Separation:
    """Under noise, as in a box, the fit has also used the shape of the factors' values."""
    if not left_out.own.any():
        empty = np.zeros((0, 0), dtype=bool)
        return Separation(empty, empty, empty.diagonal())
    pairs, batch = evidence.pairs, evidence.held_out
    seen, held_out = map(left_out.beside_factors, (evidence.seen, batch))
    worth = evidence.independent(len(pairs))
    evened = evened_steps(seen, held_out, worth)
    fixed, misaligned = by_steps(
        evened, len(batch.first), worth, evidence.independent(evidence.n_held_out)
    )
    lag = round(float(np.mean(batch.second - batch.first)))
    n_independent = len(pairs) / lag if pairs.ordered else min(len(pairs), len(seen[0]))
    later = _later_decay(evidence, left_out, lag) if pairs.ordered else None
    fixed |= by_pace(held_out, seen[0].var(0).clip(min=1e-24), n_independent, later)
    if is_noisy or evidence.model.critic.box:
        paces = (1 - correlations(*seen)).clip(0, 1) if pairs.ordered else np.ones(len(fixed))
        shaped = by_values(seen[0], np.maximum.outer(paces, paces) * n_independent, is_linear)
        # Noise hides the shape of steps, so that the values have the last word.
        misaligned &= ~(shaped & is_noisy)
        fixed |= shaped
    if not is_linear:
        decays = -np.log(correlations(*seen).clip(1e-3, 1 - 1e-9)) if later is None else later
        count = left_out.own.sum()
        # A signal that is gone after one lag has no later decay to measure.
        is_fleeting = correlations(*seen)[count:] < FLEETING
        fixed[:count, count:] &= is_fleeting | (decays[count:] > FOLDED * decays[:count, None])
    np.fill_diagonal(fixed, True)
    return Separation(fixed & ~misaligned, misaligned, is_gaussian(evened) & ~has_shape(seen[0]))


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
    """For each two axes: whether the shape of the steps clearly fixes them, and whether it clearly
    favours another angle.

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
    return (cost > clear + chance) & (gain < 0) & borne_out, gain > CLEAR_SPARSE + chance


def by_values(values: np.ndarray, n_visits: np.ndarray, is_linear: bool) -> np.ndarray:
    """For each two axes, whether their values fill a rectangle. ``n_visits`` is the effective
    sample size.

    A network can make anything sparse. In a linear model, sparse values count too if their sizes
    are independent, which they are not while some mixing is left.
    """
    values = values[:: -(-len(values) // MOST_STEPS)]
    (cost, gain, flat), chance = _rotation_costs(values), WALLS_BY_CHANCE / n_visits.clip(min=1)
    ranks = rankdata(np.abs(values - np.median(values, axis=0)), axis=0) / len(values) - 0.5
    is_independent = np.abs(12 * ranks.T @ ranks / len(ranks)) < DEPENDENT
    is_sparse = is_linear & is_independent & (cost > CLEAR_SPARSE + chance)
    return (is_sparse | (flat & (cost > CLEAR_WALLS + chance))) & (gain < 0)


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
    """For each two columns, whether their time scales clearly differ.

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
    faster = np.log(decays[:, None] / decays) > np.log(SAME_PACE) + widths
    if later is not None:
        faster &= later[:, None] > SAME_PACE * later
    return faster | faster.T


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
