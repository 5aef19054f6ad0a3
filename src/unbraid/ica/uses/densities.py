"""The two densities behind `score_samples`: of the factors, and of what they leave unexplained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from unbraid._checks import row_chunks
from unbraid.preprocessing.step import Step
from unbraid.stats.moments import leading_axes

# Up to so many columns have their whole covariance, as a Hotelling chart has. More keep only their
# strongest directions.
MOST_COLUMNS, MOST_DIRECTIONS = 128, 32
POINTS, NARROWEST = 512, 0.25  # of the kernel density; its least width, in deviations
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class ResidualDensity(Step):
    """A Gaussian, as in probabilistic PCA: residuals that move together count as one."""

    deviations: np.ndarray  # of each column
    directions: np.ndarray  # (directions, columns): the strongest, once those are divided out
    variances: np.ndarray  # along each of them, and then along any other
    usual: np.ndarray  # one number: the mean log density in training

    @classmethod
    def fit(cls, residuals: np.ndarray, apart: int) -> Self:
        """From rows in the order of time, which share nothing by construction if they are so far
        ``apart``. The fewer independent rows there are for each direction, the more is added to
        every variance, as the weak ones are underestimated. No column may be 0 throughout."""
        deviations, width = np.sqrt(np.square(residuals).mean(0)), residuals.shape[1]
        standard = np.divide(residuals, deviations, dtype=np.float32)
        count = width if width <= MOST_COLUMNS else MOST_DIRECTIONS
        # Bartlett's formula, for a correlation that falls exponentially.
        lasting = np.square((standard[apart:] * standard[:-apart]).sum(0) / len(standard)).mean()
        n_independent = len(standard) / apart * (1 - lasting) / (1 + lasting)
        strong, directions = leading_axes(standard, count)
        rest = (width - strong.sum()) / (width - len(strong)) if len(strong) < width else 1.0
        least = np.clip((count / n_independent) ** 2, _LEAST_VARIANCE, 1)
        variances = np.r_[strong, max(rest, 0)] + least
        usual = -np.r_[strong, rest * (width - len(strong))] @ (0.5 / variances)
        return cls(deviations, directions.T.copy(), variances, np.array([usual]))

    def parts(self, residuals: np.ndarray) -> np.ndarray:
        """Each column's part in minus the log density. A row's add up to half of its T²."""
        standard = residuals / self.deviations
        return standard * self._times_precision(standard) / 2

    def alone(self, residuals: np.ndarray) -> np.ndarray:
        """For each column: the log density that would be gained, if only it were put right."""
        return np.square(self._times_precision(residuals / self.deviations)) * self._half_variances

    def _times_precision(self, standard: np.ndarray) -> np.ndarray:
        strong = standard @ self.directions.T * self._gains
        return standard / self.variances[-1] + strong @ self.directions

    @cached_property
    def _gains(self) -> np.ndarray:
        return 1 / self.variances[:-1] - 1 / self.variances[-1]

    @cached_property
    def _half_variances(self) -> np.ndarray:
        """Of each column, given the others."""
        return 0.5 / (1 / self.variances[-1] + self._gains @ np.square(self.directions))


@dataclass(frozen=True)
class KernelDensity(Step):
    """Gaussians around some rows' factors. Unlike one Gaussian, it knows the hole in a ring."""

    points: np.ndarray  # (points, factors)
    width: np.ndarray  # one number

    @classmethod
    def fit(cls, factors: np.ndarray, is_held_out: np.ndarray) -> Self:
        """As wide as held-out time lies from the rest. Neighbouring rows would make it narrow."""
        points, seen, unseen = (
            np.array(some[:: -(-len(some) // POINTS)], np.float64)
            for some in (factors, factors[~is_held_out], factors[is_held_out])
        )
        nearest = cdist(unseen, seen, "sqeuclidean").min(1)
        return cls(points, np.sqrt([nearest.mean() / points.shape[1] + NARROWEST**2]))

    def log_density(self, factors: np.ndarray) -> np.ndarray:
        """Up to a constant, so that it is never above 0."""
        found = np.empty(len(factors))
        for rows in row_chunks(len(factors), 8 * len(self.points)):
            exponents = cdist(factors[rows], self.points, "sqeuclidean")
            exponents *= -0.5 / self.width**2
            found[rows] = log_mean_exp(exponents)
        return found


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along each row, which it overwrites. SciPy's takes longer than a whole step of a stream."""
    top = values.max(1, keepdims=True)
    values -= top
    # Underflow is slow, and what lies this far below the top adds nothing.
    return top[:, 0] + np.log(
        np.exp(np.maximum(values, -60, out=values), out=values).sum(1) / values.shape[1]
    )
