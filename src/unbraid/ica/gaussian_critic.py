"""Slow feature analysis with a Gaussian critic: a score in bits that needs no training."""

from typing import NamedTuple, Self

import numpy as np
import torch

from unbraid.data import Batch
from unbraid.ica.critic import bits_of_each, within
from unbraid.losses._contrast import contrast
from unbraid.stats.moments import Halves, canonical_directions, correlations, slow_directions


class SlowFeatures(NamedTuple):
    centres: Halves  # of each half
    directions: Halves  # for each half, as columns of unit variance, slowest first
    rho: np.ndarray  # the correlation of the halves along each

    @classmethod
    def fit(cls, halves: Halves, shared: bool = True) -> Self:
        """Halves with different channels (not ``shared``) take canonical correlation."""
        if shared:
            centre, slow = halves[0].mean(0), slow_directions(*halves)
            found = cls((centre, centre), (slow, slow), np.empty(0))
        else:
            centres = halves[0].mean(0), halves[1].mean(0)
            found = cls(centres, canonical_directions(*halves), np.empty(0))
        return found._replace(rho=correlations(*found.project(halves)))

    def slowest(self, count: int) -> Self:
        first, second = (one[:, :count] for one in self.directions)
        return self._replace(directions=(first, second), rho=self.rho[:count])

    def project(self, halves: Halves) -> Halves:
        first, second = ((halves[at] - self.centres[at]) @ self.directions[at] for at in (0, 1))
        return first, second

    def bits_of_pairs(self, halves: Halves, batch: Batch, window: int) -> np.ndarray:
        """Under the best critic for standard Gaussians with these correlations."""
        (first, second), rho = self.project(halves), self.rho.clip(0, 1 - 1e-9)
        scale = (2 * (1 - rho**2)) ** -0.5
        parts = first * rho * scale, second * scale, -np.square(second).sum(1) / 2
        z, z_tilde, offsets = (torch.from_numpy(part).float() for part in parts)
        delta = contrast(z, z_tilde, 2.0, None, offsets, "second", None, "distance", 1.0)
        return bits_of_each(within(delta, batch, window))
