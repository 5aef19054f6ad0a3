"""The four scenarios of the paper's section 4.1. It gives no constants, so these are ours."""

from dataclasses import dataclass

import numpy as np

from unbraid._checks import check_choice, check_positive
from unbraid._errors import InputError
from unbraid.datasets._distances import PowerDistance
from unbraid.datasets._process import Process
from unbraid.datasets._spaces import Box, CubeGrid, HollowBall

_USUAL = {0.5: 0.01, 1: 0.05, 3: 0.15, 5: 0.2}
SIGMAS: dict[str, dict[float, float]] = {
    "simple-box": _USUAL,
    "complex-box": _USUAL,
    "hollow-ball": _USUAL,
    "cube-grid": {1: 0.1, 5: 0.3},
}
MEAN, DEVIATION, CORRELATION = 0.5, 0.25, 0.7
SQUARES, BLACK = 4, 0.1


def scenario(
    name: str, n_factors: int = 10, *, beta: float = 1.0, sigma: float | None = None
) -> Process:
    """One of the paper's four processes.

    Parameters
    ----------
    name : "simple-box", "complex-box", "hollow-ball" or "cube-grid"
    n_factors : int
    beta, sigma : float
        Of the `PowerDistance`. The exponents of the paper's Table 1 have a default sigma.

    Returns
    -------
    Process

    Examples
    --------
    >>> scenario("hollow-ball", beta=3).distance
    PowerDistance(beta=3, sigma=0.15)
    """
    usual = SIGMAS[check_choice("The scenario", name, SIGMAS)]
    if sigma is None:
        if check_positive("beta", beta) not in usual:
            raise InputError(
                f"{name} has a default sigma only for beta {', '.join(map(str, usual))}. "
                f"Give sigma as well as beta = {beta}."
            )
        sigma = usual[beta]
    distance = PowerDistance(beta, sigma)
    if name == "complex-box":
        return Process(Box(n_factors), distance, CoupledNormal(n_factors), checkerboard)
    space = {"simple-box": Box, "hollow-ball": HollowBall, "cube-grid": CubeGrid}[name]
    return Process(space(n_factors), distance)


@dataclass(frozen=True)
class CoupledNormal:
    """Normal, with factors 1 and 2 correlated, 3 and 4, and so on; cut to the unit box."""

    n_factors: int

    def __call__(self, count: int, rng: np.random.Generator) -> np.ndarray:
        # Couples are independent of each other, so each is cut to the box on its own.
        n_couples = self.n_factors // 2
        couples = Process(Box(2), PowerDistance(1, 1), _couples)
        single = Process(Box(1), PowerDistance(1, 1), _singles)
        parts = [couples.sample(count, rng) for _ in range(n_couples)]
        return np.hstack(parts + [single.sample(count, rng) for _ in range(self.n_factors % 2)])


def _couples(count: int, rng: np.random.Generator) -> np.ndarray:
    covariance = DEVIATION**2 * np.array([[1, CORRELATION], [CORRELATION, 1]])
    return rng.multivariate_normal([MEAN, MEAN], covariance, count, method="cholesky")


def _singles(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(MEAN, DEVIATION, (count, 1))


def relative_density(name: str, points: np.ndarray) -> np.ndarray:
    """A scenario's marginal at points of its space, up to a constant factor."""
    n_factors = points.shape[-1]
    if name == "hollow-ball":
        return np.linalg.norm(points, axis=-1) ** (1 - n_factors)
    if name != "complex-box":
        return np.ones(points.shape[:-1])
    standard = (points - MEAN) / DEVIATION
    leaders, followers = standard[..., ::2], standard[..., 1::2]
    surprises = followers - CORRELATION * leaders[..., : n_factors // 2]
    squares = np.square(leaders).sum(-1) + np.square(surprises).sum(-1) / (1 - CORRELATION**2)
    return np.exp(-squares / 2)


def checkerboard(points: np.ndarray) -> np.ndarray:
    """Q of the complex box: 1 on the white squares, of which the one at 0 is one."""
    squares = np.minimum(points * SQUARES, SQUARES - 1).astype(np.int64)
    return np.where(squares.sum(-1) % 2, BLACK, 1.0)
