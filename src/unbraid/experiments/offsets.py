"""The offsets at the optimum (Eqs. 7 and 8) for two factors, by quadrature."""

import numpy as np

from unbraid.datasets import PowerDistance, scenario
from unbraid.datasets._scenarios import relative_density
from unbraid.experiments.cells import Cell

NODES = 400  # a side; the walls, gaps and squares all fall between nodes


def grid(cell: Cell, size: int) -> np.ndarray:
    """The middles of the squares that tile the space's bounding box; shape (size, size, 2)."""
    low = 0 if cell.scenario.endswith("box") else -1
    ticks = low + (1 - low) * (np.arange(size) + 0.5) / size
    return np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1)


class ClosedForms:
    def __init__(self, cell: Cell) -> None:
        process = scenario(cell.scenario, 2, beta=cell.beta, sigma=cell.sigma)
        nodes = grid(cell, NODES)
        self._ticks, self._distance = nodes[:, 0, 0], PowerDistance(cell.beta, cell.width)
        inside = process.space.contains(nodes)
        area = (self._ticks[1] - self._ticks[0]) ** 2
        self._q = area * inside * (1 if process.q is None else process.q(nodes))
        marginal = inside * relative_density(cell.scenario, nodes)
        kernel = self._kernel(self._ticks)
        self._p_over_z = marginal / marginal.sum() / (kernel @ self._q @ kernel.T)

    def alpha(self, points: np.ndarray) -> np.ndarray:
        """Eq. 8: log Z."""
        return np.log(self._blurred(self._q, points))

    def alpha_tilde(self, points: np.ndarray) -> np.ndarray:
        """Eq. 7: log p - log Q, with the negatives' p, which is that of the second halves."""
        return np.log(self._blurred(self._p_over_z, points))

    def _blurred(self, masses: np.ndarray, points: np.ndarray) -> np.ndarray:
        """At each point, the sum over the nodes of their mass times exp(-d)."""
        return (self._kernel(points[:, 0]) @ masses * self._kernel(points[:, 1])).sum(1)

    def _kernel(self, values: np.ndarray) -> np.ndarray:
        return np.exp(-self._distance(values[:, None, None], self._ticks[:, None]))
