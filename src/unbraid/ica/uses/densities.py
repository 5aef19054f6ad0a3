"""The two densities behind `score_samples`: of the factors, and of what they leave unexplained."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.spatial.distance import cdist

from unbraid._checks import row_chunks
from unbraid.preprocessing.step import Step
from unbraid.stats.moments import leading_axes

# Added to each residual's variance, as a share of its channel's. Without it, the smallest error in
# a channel that is rebuilt exactly would outweigh a gross fault in any other.
VARIANCE_FLOOR = 1e-3
MOST_DIRECTIONS, SHRINKAGE = 32, 0.05
POINTS, NARROWEST = 512, 0.25  # of the kernel density; its least width, in deviations


@dataclass(frozen=True)
class ResidualDensity(Step):
    """A Gaussian, as in probabilistic PCA: residuals that move together count as one."""

    deviations: np.ndarray  # of each column
    directions: np.ndarray  # (directions, columns): the strongest, once those are divided out
    variances: np.ndarray  # along each of them, and then along any other
    usual: np.ndarray  # one number: the mean log density in training

    @classmethod
    def fit(cls, residuals: np.ndarray) -> Self:
        deviations = np.sqrt(np.square(residuals).mean(0, dtype=np.float64) + VARIANCE_FLOOR)
        standard, count = residuals / deviations, min(MOST_DIRECTIONS, *residuals.shape)
        strong, directions = leading_axes(standard, count)
        rest = (np.square(standard).mean(0).sum() - strong.sum()) / max(1, len(deviations) - count)
        variances = (1 - SHRINKAGE) * np.r_[strong, max(rest, 0)] + SHRINKAGE
        found = cls(deviations, directions.T.copy(), variances, np.zeros(1))
        return replace(found, usual=found.log_density(residuals).mean(keepdims=True))

    def log_density(self, residuals: np.ndarray) -> np.ndarray:
        """Less its mean in training, so that it compares across numbers of columns."""
        standard = residuals / self.deviations
        strong = np.square(standard @ self.directions.T)
        rest = (np.square(standard).sum(1) - strong.sum(1)).clip(min=0)
        squares = (strong / self.variances[:-1]).sum(1) + rest / self.variances[-1]
        return -squares / 2 - self.usual


@dataclass(frozen=True)
class KernelDensity(Step):
    """Gaussians around some rows' factors. Unlike one Gaussian, it knows the hole in a ring."""

    points: np.ndarray  # (points, factors)
    width: np.ndarray  # one number

    @classmethod
    def fit(cls, factors: np.ndarray) -> Self:
        points = np.array(factors[:: -(-len(factors) // POINTS)], np.float64)
        nearest = cdist(factors[1::2], points, "sqeuclidean").min(1)
        return cls(points, np.sqrt([nearest.mean() / points.shape[1] + NARROWEST**2]))

    def log_density(self, factors: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        found = np.empty(len(factors))
        for rows in row_chunks(len(factors), len(self.points)):
            exponents = cdist(factors[rows], self.points, "sqeuclidean")
            exponents *= -0.5 / self.width**2
            # This runs for every row of a file, and SciPy's logsumexp is much slower than torch's.
            found[rows] = torch.from_numpy(exponents).logsumexp(1).numpy()
        return found - np.log(len(self.points))
