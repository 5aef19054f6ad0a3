"""The generative process of Eq. 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unbraid._checks import RandomState, check_count, make_generator
from unbraid._errors import InputError
from unbraid.datasets._distances import Distance, PowerDistance
from unbraid.datasets._rejection import first_accepted
from unbraid.datasets._spaces import Box, CubeGrid, Space

_TRIES_PER_ROW = 16  # of a series, drawn ahead
_ROWS_AHEAD = 1024
_AXIS_ROUNDS = 30


@dataclass(frozen=True)
class Process:
    """Factors s from a marginal, and partners from ``Q(s_tilde) exp(-d(s, s_tilde)) / Z(s)``.

    Both are drawn exactly, by rejection. A process that accepts under a thousandth of its
    proposals raises `unbraid.InputError`.

    Parameters
    ----------
    space : `Box`, `HollowBall`, `CubeGrid`, or your own
        Your own needs ``n_factors``, ``contains(points)`` and ``sample(count, rng)``.
    distance : `PowerDistance`, or your own
        Your own needs ``steps(shape, rng)``, which draws rows from ``exp(-d(0, row))``.
    marginal : function from (count, rng) to points of shape (count, n_factors), optional
        It is cut to the space. By default the space's own ``sample``.
    q : function from points to one number from 0 to 1 for each, optional
        Q, divided by its largest value. By default constant.

    Examples
    --------
    >>> process = Process(Box(3), PowerDistance(1, 0.05), q=lambda points: points[:, 0])
    >>> s, s_tilde = process.pairs(1000, random_state=0)
    >>> s.shape, process.series(50, random_state=0).shape
    ((1000, 3), (50, 3))
    """

    space: Space
    distance: Distance
    marginal: Callable[[int, np.random.Generator], np.ndarray] | None = None
    q: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space):
            raise InputError("space needs n_factors, contains and sample, as Box has.")
        if not isinstance(self.distance, Distance):
            raise InputError("distance needs a method steps(shape, rng), as PowerDistance has.")
        for name, part in (("marginal", self.marginal), ("q", self.q)):
            if part is not None and not callable(part):
                raise InputError(f"{name} must be a function or None, but is {part!r}.")
        self._steps(1, np.random.default_rng(0))  # fails now if it suits another number of factors

    def sample(self, count: int, random_state: RandomState = None) -> np.ndarray:
        """Draw factors from the marginal.

        Parameters
        ----------
        count : int
        random_state : int, numpy Generator or RandomState, or None

        Returns
        -------
        array of shape (count, n_factors)
        """
        rng, draw = make_generator(random_state), self.marginal or self.space.sample

        def propose(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points = self._checked("The marginal", draw(len(rows), rng), len(rows))
            return points, self._contains(points)

        shape = check_count("count", count), self.space.n_factors
        remedy = "Choose a marginal with more of its mass inside the space."
        return first_accepted(propose, shape, "draws from the marginal", remedy)

    def pairs(self, count: int, random_state: RandomState = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw independent pairs.

        Parameters
        ----------
        count : int
        random_state : int, numpy Generator or RandomState, or None

        Returns
        -------
        s, s_tilde : arrays of shape (count, n_factors)
        """
        rng = make_generator(random_state)
        s = self.sample(count, rng)
        return s, self._partners(s, rng)

    def series(self, length: int, random_state: RandomState = None) -> np.ndarray:
        """Draw a time series, in which each row is the last one's partner.

        Only the first row follows the marginal. The rest settle to a density proportional to Q Z.

        Parameters
        ----------
        length : int
        random_state : int, numpy Generator or RandomState, or None

        Returns
        -------
        array of shape (length, n_factors)
        """
        rng, width = make_generator(random_state), self.space.n_factors
        series = np.empty((check_count("length", length), width))
        # Many pairs, since one row at a time would never show that too few are accepted.
        series[0] = self.pairs(_ROWS_AHEAD, rng)[0][0]
        for start in range(1, length, _ROWS_AHEAD):
            rows = range(start, min(start + _ROWS_AHEAD, length))
            steps = self._steps(len(rows) * _TRIES_PER_ROW, rng).reshape(len(rows), -1, width)
            for row, tries in zip(rows, steps, strict=True):
                proposals = series[row - 1] + tries
                accepted = self._accepts(proposals, rng)
                first = accepted.argmax()
                if accepted[first]:
                    series[row] = proposals[first]
                else:
                    series[row] = self._partners(series[row - 1 : row], rng)
        return series

    def _partners(self, s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def propose(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            proposals = self._propose(s[rows], rng)
            return proposals, self._accepts(proposals, rng)

        remedy = "Lower sigma or widen the space, and scale Q so that its largest value is 1."
        return first_accepted(propose, (len(s), s.shape[1]), "proposed steps", remedy)

    def _propose(self, s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        proposals = s + self._steps(len(s), rng)
        if type(self.space) in (Box, CubeGrid) and type(self.distance) is PowerDistance:
            # Here the axes are independent, so each can be drawn again alone. Whole rows would be
            # accepted ever more rarely as the factors grow in number.
            assert isinstance(self.space, Box | CubeGrid)
            rows = np.arange(len(s))
            for _ in range(_AXIS_ROUNDS):
                inside = self.space._admits(proposals[rows])
                whole = inside.all(1)
                rows, inside = rows[~whole], inside[~whole]
                if len(rows) == 0:
                    break
                again = s[rows] + self._steps(len(rows), rng)
                proposals[rows] = np.where(inside, proposals[rows], again)
        return proposals

    def _accepts(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        accepted = self._contains(points)
        if self.q is not None and accepted.any():
            inside = points[accepted]
            weights = np.asarray(self.q(inside))
            if weights.shape != (len(inside),) or not 0 <= weights.min() <= weights.max() <= 1:
                raise InputError(
                    "q must give one number from 0 to 1 for each row of points. Divide Q by its "
                    "largest value, which leaves the process as it is."
                )
            accepted[accepted] = rng.random(len(inside)) < weights
        return accepted

    def _contains(self, points: np.ndarray) -> np.ndarray:
        inside = np.array(self.space.contains(points), dtype=bool)
        if inside.shape != (len(points),):
            raise InputError(
                f"The space's contains must give one answer for each of {len(points)} points, but "
                f"gave shape {inside.shape}."
            )
        return inside

    def _steps(self, count: int, rng: np.random.Generator) -> np.ndarray:
        steps = self.distance.steps((count, self.space.n_factors), rng)
        return self._checked("The distance's steps", steps, count)

    def _checked(self, source: str, points: np.ndarray, count: int) -> np.ndarray:
        if np.shape(points) != (count, self.space.n_factors):
            raise InputError(
                f"{source} must give shape {(count, self.space.n_factors)}, a row for each point, "
                f"but gave {np.shape(points)}."
            )
        return np.asarray(points, dtype=np.float64)
