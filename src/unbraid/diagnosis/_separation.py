"""Whether the data can tell two axes from a mix of them.

If turning two axes in their plane costs nothing, any other angle would have done as well.
"""

from itertools import combinations

import numpy as np

from unbraid.diagnosis._dynamics import Autocorrelation
from unbraid.ica._axes import BETAS, Halves, log_likelihoods
from unbraid.sampling.batches import split_into_cells

# Nats a pair that a turn by 45 degrees must cost. An encoder's errors make steps sparse, but never
# flat-topped, so sparse ones must show more. Two Laplace axes give about 0.04.
CLEAR_SPARSE, CLEAR_FLAT, CLEAR_WALLS = 0.012, 0.006, 0.08
CHANCE = 0.25  # on top of that, over the root of the pairs
MOST_STEPS, NEIGHBOURHOOD = 16_000, 100
TRIMMED = 0.02  # of the steps, the longest
# Rates of decay must differ by this factor, and by so many standard errors on top:
CLEAR_PACE, STANDARD_ERRORS = 1.15, 2.5
_TURNS = [(np.cos(angle), np.sin(angle)) for angle in np.radians([0, 45, 22.5, -22.5])]


def evened_steps(seen: Halves, held_out: Halves) -> np.ndarray:
    """The held-out steps and then others, each over the usual size of a step in its neighbourhood.

    An encoder that has not undone the mixing stretches some places more than others, which makes
    even Gaussian steps look sparse along its axes.
    """
    first, second = (np.concatenate(half)[:MOST_STEPS] for half in zip(held_out, seen, strict=True))
    steps, n_cells = second - first, max(1, len(first) // NEIGHBOURHOOD)
    for cell in split_into_cells(first + second, n_cells, np.random.default_rng(0)):
        steps[cell] /= np.sqrt(np.square(steps[cell]).mean(0)).clip(min=1e-12)
    return steps


def by_steps(steps: np.ndarray, n_held_out: int) -> tuple[np.ndarray, np.ndarray]:
    """For each two columns: whether they are clearly best as they are, and whether clearly not.

    A shape takes many steps to measure, so all count. But overfitting sharpens it, so the held-out
    ones must bear it out: for the two, or, as they are few, for each against all the others.
    """
    cost, gain, flat = _turning(steps)
    clear, chance = np.where(flat, CLEAR_FLAT, CLEAR_SPARSE), CHANCE / np.sqrt(len(steps))
    unseen = _turning(steps[:n_held_out])[0]
    usual = unseen.sum(1) / max(1, len(unseen) - 1)
    borne_out = np.maximum(unseen, np.minimum.outer(usual, usual)) > np.maximum(
        clear / 2, CHANCE / np.sqrt(n_held_out)
    )
    return (cost > clear + chance) & (gain < 0) & borne_out, gain > CLEAR_SPARSE + chance


def by_walls(positions: np.ndarray, n_independent: float) -> np.ndarray:
    cost, gain, flat = _turning(positions)
    return flat & (cost > CLEAR_WALLS + 1 / np.sqrt(max(n_independent, 1))) & (gain < 0)


def is_gaussian(steps: np.ndarray) -> np.ndarray:
    likelihoods = log_likelihoods(steps)
    margin = 2 * (CLEAR_SPARSE + CHANCE / np.sqrt(len(steps)))
    return likelihoods.max(0) - likelihoods[BETAS == 2][0] < margin


def _turning(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each two columns, as independent axes with the exponents and scales that suit them: the
    likelihood lost by a turn of 45 degrees, the most gained by any, and whether neither is sparse.
    """
    count = samples.shape[1]
    standard = (samples - samples.mean(0)) / samples.std(0).clip(min=1e-12)
    found = np.zeros((3, count, count))
    for i, j in combinations(range(count), 2):
        lengths = standard[:, i] ** 2 + standard[:, j] ** 2
        x, y = standard[:, [i, j]][lengths <= np.quantile(lengths, 1 - TRIMMED)].T
        tables = [log_likelihoods(np.stack([c * x + s * y, c * y - s * x]).T) for c, s in _TURNS]
        here, *turned = (table.max(0).sum() for table in tables)
        flat = BETAS[tables[0].argmax(0)].min() >= 2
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
    rates = -np.log(rho)
    squared_errors = (1 - rho**2) / n_independent + 2 * (1 - rho) ** 2 / len(first)
    errors = squared_errors / (rho * rates) ** 2
    # The fit picks the slowest and the fastest directions, which spreads equal rates apart.
    widths = (STANDARD_ERRORS + np.sqrt(len(rho)) / 2) * np.sqrt(errors[:, None] + errors)
    faster = np.log(rates[:, None] / rates) > np.log(CLEAR_PACE) + widths
    if later is not None:
        faster &= later[:, None] > CLEAR_PACE * later
    return faster | faster.T


def later_decay(autocorrelation: Autocorrelation, lag: int) -> np.ndarray | None:
    near, far = (autocorrelation.at(one).clip(min=1e-3) for one in (lag, 2 * lag))
    return None if np.isnan(far).any() else np.log(near / far)
