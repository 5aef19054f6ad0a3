"""The distance d of Eq. 1, with a way to draw steps from ``exp(-d)``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from unbraid._checks import check_positive
from unbraid._errors import InputError


@runtime_checkable
class Distance(Protocol):
    """What a `Process` needs of a distance, which must depend on the difference alone."""

    def steps(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Rows with density proportional to ``exp(-d(0, row))``."""


@dataclass(frozen=True)
class PowerDistance:
    """Eq. 9: ``d = sum(abs((s - s_tilde) / sigma) ** beta)``.

    Parameters
    ----------
    beta : float, or one for each factor
        The exponent, above 0. 1 gives Laplace steps, and 2 Gaussian ones.
    sigma : float, or one for each factor
        The size of the steps, above 0, in the factors' units.

    Examples
    --------
    >>> float(PowerDistance(beta=2, sigma=0.5)(np.zeros(2), np.array([0.5, 1.0])))
    5.0
    """

    beta: float | Sequence[float]
    sigma: float | Sequence[float]

    def __post_init__(self) -> None:
        for name, values in (("beta", self.beta), ("sigma", self.sigma)):
            for value in values if np.ndim(values) == 1 else [values]:  # type: ignore[union-attr]
                check_positive(name, value)

    def __call__(self, s: np.ndarray, s_tilde: np.ndarray) -> np.ndarray:
        return (np.abs((s - s_tilde) / self.sigma) ** self.beta).sum(-1)

    def steps(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Draw steps whose density is proportional to ``exp(-d)``.

        Parameters
        ----------
        shape : (int, int)
            The number of steps, and of factors.
        rng : numpy.random.Generator

        Returns
        -------
        array of that shape
        """
        for name, values in (("beta", self.beta), ("sigma", self.sigma)):
            if np.shape(values) not in ((), shape[1:]):
                raise InputError(
                    f"{name} has {np.size(values)} entries for {shape[1]} factors. Give one "
                    "number, or one per factor."
                )
        # The density is a mixture of uniform ones. A gamma variable of shape 1 / beta would give
        # the size directly, but is slower to draw, and underflows for a large beta.
        power = 1 / np.asarray(self.beta, dtype=np.float64)
        with np.errstate(over="ignore"):  # such a step leaves the space, and is drawn again
            reach = rng.standard_gamma(1 + power, shape) ** power
        return reach * rng.uniform(-1, 1, shape) * self.sigma
