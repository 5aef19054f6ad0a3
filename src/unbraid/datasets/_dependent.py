"""Pairs of variables that are not Gaussian, and whose mutual information is known.

The first two follow Czyż et al. 2023, "Beyond Normal". For the tests and the benchmarks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, logsumexp, ndtr

_DRAWS = 1_000_000  # for a mean log-ratio of known densities; its error is about 0.001


class Dependent(NamedTuple):
    x: np.ndarray  # (rows, width)
    y: np.ndarray
    nats: float


def correlated_gaussians(
    n_rows: int, width: int, nats: float, rng: np.random.Generator
) -> np.ndarray:
    """Both sides, stacked."""
    rho, (x, noise) = np.sqrt(1 - np.exp(-2 * nats / width)), rng.normal(size=(2, n_rows, width))
    return np.stack([x, rho * x + np.sqrt(1 - rho**2) * noise])


def heavy_tails(n_rows: int, width: int, rng: np.random.Generator) -> Dependent:
    """Student's t with two degrees of freedom, which has no variance. The common scale adds to the
    information of its Gaussians."""
    freedom, of_gaussians = 2, 0.3 * width

    def term(degrees: int) -> float:
        return gammaln(degrees / 2) - degrees / 2 * digamma(degrees / 2)

    scales = np.sqrt(freedom / rng.chisquare(freedom, (n_rows, 1)))
    x, y = scales * correlated_gaussians(n_rows, width, of_gaussians, rng)
    of_scale = term(freedom) + term(freedom + 2 * width) - 2 * term(freedom + width)
    return Dependent(x, y, of_gaussians + of_scale)


def spirals(n_rows: int, width: int, rng: np.random.Generator) -> Dependent:
    """Gaussians with two columns of each side turned by an angle that grows with the radius. That
    can be undone, so the information stays. The width is at least 2."""
    sides = correlated_gaussians(n_rows, width, 0.3 * width, rng)
    for side, columns in zip(sides, ([0, 1], [-1, -2]), strict=True):
        angles = np.square(side).sum(1) / width
        turned = side[:, columns] @ [1, 1j] * np.exp(1j * angles)
        side[:, columns] = np.column_stack([turned.real, turned.imag])
    return Dependent(sides[0], sides[1], 0.3 * width)


def mixture(n_rows: int, width: int, rng: np.random.Generator) -> Dependent:
    """Each couple of columns is a cross: correlated by 0.9 or by -0.9, and so not on the whole."""
    rho = 0.9

    def draw(*shape: int) -> tuple[np.ndarray, np.ndarray]:
        x, noise = rng.normal(size=(2, *shape))
        return x, rho * rng.choice([-1, 1], shape) * x + np.sqrt(1 - rho**2) * noise

    x, y = draw(_DRAWS)
    arms = [-np.square(y - sign * rho * x) / (2 * (1 - rho**2)) for sign in (-1, 1)]
    log_ratios = np.logaddexp(*arms) - np.log(2 * np.sqrt(1 - rho**2)) + y**2 / 2
    return Dependent(*draw(n_rows, width), width * float(log_ratios.mean()))


def discrete_side(n_rows: int, width: int, rng: np.random.Generator) -> Dependent:
    """The number of one of eight classes, and a Gaussian around the centre of that class."""
    centres = 2 / width**0.25 * rng.normal(size=(8, width))

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        classes = rng.integers(len(centres), size=count)
        return classes, centres[classes] + rng.normal(size=(count, width))

    classes, y = draw(_DRAWS)
    scores = y @ centres.T - np.square(centres).sum(1) / 2
    log_ratios = scores[np.arange(_DRAWS), classes] - logsumexp(scores, 1, b=1 / len(centres))
    classes, y = draw(n_rows)
    return Dependent(classes[:, None], y, float(log_ratios.mean()))


def sawtooth(n_rows: int, width: int, rng: np.random.Generator) -> Dependent:
    """Each column of y is ten teeth over its column of x, plus a little Gaussian noise."""
    teeth, noise = 10, 0.05
    x, y = rng.random((n_rows, width)), rng.random(_DRAWS) + noise * rng.normal(size=_DRAWS)
    entropy = -np.log(ndtr(y / noise) - ndtr((y - 1) / noise)).mean()
    nats = width * (entropy - np.log(2 * np.pi * np.e * noise**2) / 2)
    return Dependent(x, teeth * x % 1 + noise * rng.normal(size=x.shape), float(nats))


CASES: dict[str, Callable[[int, int, np.random.Generator], Dependent]] = {
    "heavy tails": heavy_tails,
    "spirals": spirals,
    "mixture": mixture,
    "discrete side": discrete_side,
    "sawtooth": sawtooth,
}
