"""Whether the data can tell two axes from a mix of them.

If turning two axes in their plane costs nothing, any other angle would have done as well.
"""

from itertools import combinations

import numpy as np
from scipy.special import gammaln

from unbraid.diagnosis._dynamics import Autocorrelation
from unbraid.ica._axes import BETAS, Halves

# Nats a pair that a turn by 45 degrees must cost: this much, for an encoder's small errors shape
# the steps too, and the second over the root of the pairs, for chance.
CLEAR_STEPS, CHANCE = 0.008, 0.5
CLEAR_WALLS = 0.08
TRIMMED = 0.02  # of the steps, the longest
# Rates of decay must differ by this factor, and by so many standard errors on top:
CLEAR_PACE, STANDARD_ERRORS = 1.15, 2.5
_TURNS = [(np.cos(angle), np.sin(angle)) for angle in np.radians([0, 45, 22.5, -22.5])]


def by_shape(samples: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """For each two columns: whether they are clearly best as they are, and whether clearly not."""
    count = samples.shape[1]
    best, worse = np.zeros((2, count, count), dtype=bool)
    for i, j in combinations(range(count), 2):
        here, *turned = _likelihoods_by_angle(samples[:, [i, j]])
        worse[i, j] = worse[j, i] = max(turned) > here + margin
        best[i, j] = best[j, i] = here > turned[0] + margin and here > max(turned)
    return best, worse


def step_margin(n_pairs: int) -> float:
    return CLEAR_STEPS + CHANCE / np.sqrt(n_pairs)


def is_gaussian(steps: np.ndarray) -> np.ndarray:
    likelihoods = _likelihoods(steps.T / steps.std(0).clip(min=1e-12)[:, None])
    return likelihoods.max(0) - likelihoods[BETAS == 2][0] < 2 * step_margin(len(steps))


def _likelihoods_by_angle(plane: np.ndarray) -> list[float]:
    """Of independent axes, each with the exponent and the scale that suit it."""
    plane = plane - plane.mean(0)
    plane = plane / plane.std(0).clip(min=1e-12)
    lengths = np.square(plane).sum(1)
    x, y = plane[lengths <= np.quantile(lengths, 1 - TRIMMED)].T
    turns = (np.stack([c * x + s * y, c * y - s * x]) for c, s in _TURNS)
    return [float(_likelihoods(axes).max(0).sum()) for axes in turns]


def _likelihoods(axes: np.ndarray) -> np.ndarray:
    """For each exponent in BETAS and each row of ``axes``, whose values are near 1 in size."""
    sizes = np.abs(axes).astype(np.float32)
    root, power, moments = np.sqrt(sizes), np.ones_like(sizes), {}
    for halves in range(1, int(2 * BETAS.max()) + 1):
        power *= root
        moments[halves / 2] = power.mean(1, dtype=np.float64).clip(min=1e-30)
    return np.array([np.log(b) - gammaln(1 / b) - (1 + np.log(b * moments[b])) / b for b in BETAS])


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
