"""Pairs of factors that form a circle, as those of a heading or a phase do."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.spatial.distance import cdist

from unbraid.stats.moments import whitening

FEWEST_ROWS, MOST_ROWS = 200, 4000
# The share of the rows within half the usual radius. A disc has 0.125, a Gaussian 0.16, and a ring
# whose radius varies by three tenths 0.05.
HOLE = 0.06
ROUGH_HOLE = 0.1  # before the ellipse is fitted; low enough to spare a filled square that work
# On a circle, one coordinate is large where the other is small. The rank correlation of their sizes
# is 0 for independent factors, even if those avoid the middle, and about -0.35 for a thick ring.
TRADE_OFF, ROUGH_TRADE_OFF = -0.25, -0.08
SECTORS, EMPTIEST = 16, 0.15  # each must hold this much of its share, or the ring is an arc
# A network thickens a ring at the angles that are visited most, which puts the hole off centre.
# Such a ring may miss the limits above by a little, if a spot near its middle is all but empty.
LOPSIDED_HOLE, LOPSIDED_TRADE_OFF = 0.08, -0.2
SPOT, FARTHEST_SPOT = 0.25, 0.4  # its radius and its distance from the centre, in usual radii
EMPTY_SPOT, ROUGH_SPOT = 0.005, 0.015  # the share of the rows in it; a disc has 0.03


class Ring(NamedTuple):
    factors: list[int]  # the two
    centre: list[float]
    matrix: list[list[float]]  # takes the ellipse about the centre to the unit circle

    def angles(self, factors: np.ndarray) -> np.ndarray:
        """From -pi to pi."""
        x, y = ((factors[:, self.factors] - self.centre) @ np.array(self.matrix)).T
        return np.arctan2(y, x)


def find_rings(factors: np.ndarray) -> list[Ring]:
    """The clearest go first in taking their factors. They are returned in the order of those."""
    sample = np.array(factors[:: -(-len(factors) // MOST_ROWS)], np.float64, order="F")
    pairs = combinations(range(sample.shape[1]), 2) if len(sample) >= FEWEST_ROWS else ()
    found = [one for pair in pairs if (one := _ring(sample, list(pair)))]
    rings: list[Ring] = []
    for _, ring in sorted(found):
        if not any(set(ring.factors) & set(other.factors) for other in rings):
            rings.append(ring)
    return sorted(rings)


def _ring(sample: np.ndarray, pair: list[int]) -> tuple[float, Ring] | None:
    """With the spread of its radius."""
    mean, white = (own := sample[:, pair]).mean(0), whitening(own)
    points = (white.T @ (own - mean).T).T  # a column at a time in memory, which is quicker below
    if np.linalg.cond(white) > 10:
        return None
    rough = points - _circle_centre(points)
    if min(np.corrcoef(np.abs(one.T))[0, 1] for one in (points, rough)) > ROUGH_TRADE_OFF:
        return None
    if _hole(rough) > ROUGH_HOLE and _emptiest_spot(rough) > ROUGH_SPOT:
        return None
    centre, shape = _ellipse(points)
    x, y = circle = ((points - centre) @ shape).T
    radii, sizes = np.hypot(x, y), np.abs(circle).argsort().argsort()
    on_rim = np.arctan2(y, x)[radii > np.median(radii) / 2]
    emptiest = np.histogram(on_rim, SECTORS, (-np.pi, np.pi))[0].min() * SECTORS / len(radii)
    hole, trade_off = _hole(circle.T), np.corrcoef(sizes)[0, 1]
    has_empty_spot = _emptiest_spot(circle.T) <= EMPTY_SPOT
    limits = (LOPSIDED_HOLE, LOPSIDED_TRADE_OFF) if has_empty_spot else (HOLE, TRADE_OFF)
    if hole > limits[0] or trade_off > limits[1] or emptiest < EMPTIEST:
        return None
    centre = mean + np.linalg.solve(white, centre)
    return float(radii.std()), Ring(pair, centre.tolist(), (white @ shape).tolist())


def _hole(points: np.ndarray) -> float:
    radii = np.hypot(*points.T)
    return float(np.mean(radii <= np.median(radii) / 2))


def _emptiest_spot(points: np.ndarray) -> float:
    """The least share of the points in any of a grid of spots near the origin."""
    radii = np.hypot(*points.T)
    usual, line = np.median(radii), np.linspace(-FARTHEST_SPOT, FARTHEST_SPOT, 9)
    spots = np.dstack(np.meshgrid(line, line)).reshape(-1, 2)
    spots = usual * spots[np.hypot(*spots.T) <= FARTHEST_SPOT]
    inner = points[radii <= (FARTHEST_SPOT + SPOT) * usual]
    return float((cdist(spots, inner) <= SPOT * usual).sum(1).min() / len(points))


def _circle_centre(points: np.ndarray) -> np.ndarray:
    """Kåsa's algebraic fit, which is this simple for white points. The mean is off centre wherever
    some angles are visited more."""
    return np.square(points).sum(1) @ points / (2 * np.square(points).sum(0))


def _ellipse(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the symmetric matrix under which the distances from it are most alike."""

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stretch, shear = values[2:4]  # at constant area, or a flat ellipse would win
        diagonal = np.sqrt(1 + stretch**2 + shear**2)
        return values[:2], np.array([[diagonal + stretch, shear], [shear, diagonal - stretch]])

    def errors(values: np.ndarray) -> np.ndarray:
        centre, shape = parts(values)
        return np.hypot(*((points - centre) @ shape).T) - values[4]

    start = np.r_[_circle_centre(points), 0, 0, np.sqrt(2)]
    best = optimize.least_squares(errors, start, loss="soft_l1", f_scale=0.3, max_nfev=20).x
    centre, shape = parts(best)
    return centre, shape / best[4]
