"""How far to stretch the steps of close pairs, so that negatives can compete with them.

Neighbourhoods among N pairs cannot see much more than log2(N) bits. Past that, every anchor finds
its partner and the gradient dies (the paper's section 4.5). Stretching each embedded step by k
gives pairs with k times the sigma and the same beta, and log2(k) bits less on each axis.
"""

import math

import numpy as np

# The bits that pairs may have beyond log2 of the pool's size, as tempering widens the critic too.
# SCL and NWJ can take fewer: they average the ratios themselves, which the closest pairs dominate.
BITS_OVER_POOL = {"infonce": 4, "nce": 4, "scl": -4, "nwj": -4}
# Stretching is exact only far from walls and gaps, so it stops while the steps are still small.
FEWEST_BITS = 1.4  # for an axis
MOST_FACTORS = 20  # more than these must share their bits all the same, or no negative is near


def stretch_factors(first: np.ndarray, second: np.ndarray, pool_size: int, loss: str) -> np.ndarray:
    """For each axis, the factor by which to lengthen its steps; at least 1.

    The bits of each axis are capped at one common level, chosen so that their sum is about what
    ``pool_size`` pairs can resolve. Axes with fewer bits are left as they are.
    """
    ratios = first.var(0) / np.square(first - second).mean(0).clip(min=1e-24)
    bits = np.log2(1 + ratios) / 2
    budget = math.log2(pool_size) + BITS_OVER_POOL[loss]
    rising = np.sort(bits)
    # If the axes from each one up are cut, they share what those below it leave of the budget.
    level = ((budget - (rising.cumsum() - rising)) / np.arange(len(bits), 0, -1)).max()
    fewest = FEWEST_BITS * min(1, MOST_FACTORS / len(bits))
    return np.sqrt(ratios / (4 ** max(level, fewest) - 1)).clip(min=1)
