"""Sets of possible factors. Each also knows a marginal: its own even way of filling itself."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np

from unbraid._checks import check_count, check_positive
from unbraid._errors import InputError


@runtime_checkable
class Space(Protocol):
    """What a `Process` needs of a space."""

    @property
    def n_factors(self) -> int: ...

    def contains(self, points: np.ndarray) -> np.ndarray:
        """For points of shape (rows, n_factors), whether each lies inside."""

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points inside, of shape (count, n_factors)."""


@dataclass(frozen=True)
class Box:
    """The box ``[low, high] ** n_factors``, filled uniformly.

    Parameters
    ----------
    n_factors : int
    low, high : float
        The walls, which are the same for all factors.

    Examples
    --------
    >>> Box(2).contains(np.array([[0.5, 0.5], [0.5, 1.5]])).tolist()
    [True, False]
    """

    n_factors: int
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        check_count("n_factors", self.n_factors)
        numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not numbers or not -math.inf < self.low < self.high < math.inf:
            raise InputError(
                f"A box needs finite numbers with low < high, but low = {self.low!r} and "
                f"high = {self.high!r}."
            )

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie inside.

        Parameters
        ----------
        points : array of shape (rows, n_factors)

        Returns
        -------
        bool array of shape (rows,)
        """
        return np.asarray(self._admits(points).all(-1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw points from the space's own marginal.

        Parameters
        ----------
        count : int
        rng : numpy.random.Generator

        Returns
        -------
        array of shape (count, n_factors)
        """
        return rng.uniform(self.low, self.high, (count, self.n_factors))

    def _admits(self, values: np.ndarray) -> np.ndarray:
        return (self.low <= values) & (values <= self.high)


@dataclass(frozen=True)
class CubeGrid:
    """``[-1, 1] ** n_factors`` without the slabs where a factor lies within ``b`` of 0.

    That leaves ``2 ** n_factors`` separate cubes, which are filled uniformly.

    Parameters
    ----------
    n_factors : int
    b : float
        Half the width of the gaps, between 0 and 1.

    Examples
    --------
    >>> CubeGrid(2).contains(np.array([[0.5, -0.5], [0.5, 0.05]])).tolist()
    [True, False]
    """

    n_factors: int
    b: float = 0.1

    def __post_init__(self) -> None:
        check_count("n_factors", self.n_factors)
        if check_positive("b", self.b) >= 1:
            raise InputError(f"A cube grid with b = {self.b} is empty. Choose b below 1.")

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie inside.

        Parameters
        ----------
        points : array of shape (rows, n_factors)

        Returns
        -------
        bool array of shape (rows,)
        """
        return np.asarray(self._admits(points).all(-1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw points from the space's own marginal.

        Parameters
        ----------
        count : int
        rng : numpy.random.Generator

        Returns
        -------
        array of shape (count, n_factors)
        """
        shape = count, self.n_factors
        return rng.uniform(self.b, 1, shape) * rng.choice([-1, 1], shape)

    def _admits(self, values: np.ndarray) -> np.ndarray:
        sizes = np.abs(values)
        return (self.b <= sizes) & (sizes <= 1)


@dataclass(frozen=True)
class HollowBall:
    """The points at a distance of ``r`` to ``R`` from 0, filled evenly in radius and direction.

    Parameters
    ----------
    n_factors : int
    r, R : float
        The inner and the outer radius.

    Examples
    --------
    >>> HollowBall(2).contains(np.array([[0.6, 0.6], [0.1, 0.1]])).tolist()
    [True, False]
    """

    n_factors: int
    r: float = 0.5
    R: float = 1.0

    def __post_init__(self) -> None:
        check_count("n_factors", self.n_factors)
        if check_positive("r", self.r) >= check_positive("R", self.R):
            raise InputError(
                f"A hollow ball with r = {self.r} and R = {self.R} is empty. Choose r below R."
            )

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie inside.

        Parameters
        ----------
        points : array of shape (rows, n_factors)

        Returns
        -------
        bool array of shape (rows,)
        """
        squares = np.square(points).sum(-1)
        return (self.r**2 <= squares) & (squares <= self.R**2)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw points from the space's own marginal.

        Parameters
        ----------
        count : int
        rng : numpy.random.Generator

        Returns
        -------
        array of shape (count, n_factors)
        """
        directions = rng.normal(size=(count, self.n_factors))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return directions * rng.uniform(self.r, self.R, (count, 1))
