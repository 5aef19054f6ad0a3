"""The axes along which steps are independent, and the exponents of the steps along them."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from unbraid.stats.moments import gram, slow_directions, whitening

# The exponents that beta="auto" chooses among; each has a kernel without logarithms.
BETAS = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0])
CLEAR_SHAPE = 0.01  # nats an axis; a smaller difference in likelihood is no evidence of a shape
# These were chosen on planted factors.
SAME_PACE = 1.15  # autocorrelations that decay within this ratio count as having one time scale
DEPENDENT = 0.1  # the rank correlation of two sizes above which they depend on each other
TRIMMED = 0.1  # the share of the longest steps that is put down to a rough encoder's errors


def step_scales(steps: np.ndarray, betas: np.ndarray | float) -> np.ndarray:
    """Per column, the most likely sigma of the density ``exp(-|step / sigma| ** beta)``."""
    unit = np.abs(steps).max(0).clip(min=1e-12)  # no power of a number up to 1 overflows
    moments = (np.abs(steps / unit) ** betas).mean(0).clip(min=1e-12)
    return unit * (betas * moments) ** (1 / betas)


def log_likelihoods(steps: np.ndarray, betas: np.ndarray = BETAS) -> np.ndarray:
    """Per step, for each exponent and each column, at the sigma of `step_scales`."""
    sizes = np.abs(steps.T, order="C")
    unit = sizes.max(1).clip(min=1e-12)
    powers = _powers((sizes / unit[:, None]).astype(np.float32), betas)
    moments = np.array([power.mean(1, dtype=np.float64) for power in powers]).clip(min=1e-12)
    b = betas[:, None]
    return np.log(b / 2 / unit) - gammaln(1 / b) - (1 + np.log(b * moments)) / b


def _powers(sizes: np.ndarray, betas: np.ndarray) -> Iterator[np.ndarray]:
    """For rising exponents. Multiples of a half take only products, which are much faster."""
    root, power, reached = np.sqrt(sizes), np.ones_like(sizes), 0.0
    for beta in betas.tolist():
        while reached + 0.5 <= beta:
            power, reached = power * root, reached + 0.5
        yield power if reached == beta else sizes**beta


def likeliest_betas(steps: np.ndarray) -> np.ndarray:
    """Per column; 2 unless another exponent fits better than chance would make it."""
    likelihoods = log_likelihoods(steps)
    likelihoods[BETAS == 2] += np.log(len(steps)) / len(steps)
    return BETAS[likelihoods.argmax(0)]


def step_betas(steps: np.ndarray) -> np.ndarray:
    """Per column, the likeliest exponent on a fine grid."""
    grid = np.geomspace(0.25, 8, 31)
    return grid[log_likelihoods(steps, grid).argmax(0)]


def inner_steps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per column, the third of the steps that start nearest its middle, away from any walls."""
    nearest = np.argsort(np.abs(first - np.median(first, axis=0)), axis=0, kind="stable")
    return np.take_along_axis(first - second, nearest[: max(len(first) // 3, 1000)], axis=0)


def find_axes(first: np.ndarray, second: np.ndarray, box: bool, seed: int) -> np.ndarray:
    """The matrix that turns a subspace onto its factors' axes, each with unit variance.

    Steps that are independent and not Gaussian fix their axes (Theorem 2). Gaussian ones look the
    same from every side, and are told apart by their time scales or, failing that, by walls.
    """
    steps = first - second

    likelihood, axes = _by_shape(steps, seed)

    def unless_less_likely(which: np.ndarray, transform: np.ndarray) -> np.ndarray:
        turned = axes.copy()
        turned[:, which] = axes[:, which] @ transform
        lost = likelihood(axes) - likelihood(turned)
        return turned if lost < CLEAR_SHAPE * which.sum() else axes

    gaussian = likeliest_betas(steps @ axes) == 2
    if gaussian.sum() > 1:
        halves = first @ axes[:, gaussian], second @ axes[:, gaussian]
        axes = unless_less_likely(gaussian, _gaussian_axes(*halves, seed))
    if box:  # all axes, since a rough encoder can make Gaussian steps look slightly sparse
        axes = unless_less_likely(
            np.ones_like(gaussian), independent_directions(first @ axes, seed)
        )
    return axes / (first @ axes).std(0).clip(min=1e-12)


def gain_of_turning(first: np.ndarray, second: np.ndarray) -> float:
    """The nats a pair by which the steps are likelier along the best axes than the present ones."""
    likelihood, axes = _by_shape(first - second, seed=0)
    return likelihood(axes) - likelihood(np.eye(len(axes)))


def step_dependence(first: np.ndarray, second: np.ndarray) -> float:
    """The mean rank correlation between the sizes of steps, on the axes that suit them best."""
    steps, width = first - second, first.shape[1]
    ranks = rankdata(np.abs(steps @ _by_shape(steps, seed=0)[1]), axis=0)
    ranks = (ranks - ranks.mean(0)) / ranks.std(0).clip(min=1e-12)
    products = gram(ranks) / len(ranks)
    return float(products.sum() - products.trace()) / max(1, width * (width - 1))


def are_usual(steps: np.ndarray, trimmed: float) -> np.ndarray:
    """A mask of all but this share of the steps, the longest."""
    lengths = np.square(steps).sum(1)
    return lengths <= np.quantile(lengths, 1 - trimmed)


def _by_shape(steps: np.ndarray, seed: int) -> tuple[Callable[[np.ndarray], float], np.ndarray]:
    """The steps' log-likelihood as a function of the axes, and the likeliest that ICA finds."""
    # Where the encoder is still wrong it gives large steps, which can hide a flat-topped shape. So
    # the steps count once as they are, and once without the largest.
    versions = steps, steps[are_usual(steps @ whitening(steps), TRIMMED)]

    def likelihood(matrix: np.ndarray) -> float:
        shapes = [log_likelihoods(version @ matrix).max(0).sum() for version in versions]
        return np.mean(shapes) + np.linalg.slogdet(matrix)[1]

    proposals = (independent_directions(version, seed) for version in versions)
    return likelihood, max(np.eye(steps.shape[1]), *proposals, key=likelihood)


def _gaussian_axes(first: np.ndarray, second: np.ndarray, seed: int) -> np.ndarray:
    """The slow directions; those of one time scale are turned to independent positions, if any."""
    axes = slow_directions(first, second)
    paces = ((first - second) @ axes).var(0)
    gaps = np.flatnonzero(paces[1:] > SAME_PACE * paces[:-1]) + 1
    for group in np.split(np.arange(len(paces)), gaps):
        positions = (first - first.mean(0)) @ axes[:, group]
        transform = independent_directions(positions, seed)
        before, after = (
            log_likelihoods(p).max(0).mean() for p in (positions, positions @ transform)
        )
        if after > before + CLEAR_SHAPE:
            axes[:, group] = axes[:, group] @ transform
    return axes


def independent_directions(samples: np.ndarray, seed: int, iterations: int = 100) -> np.ndarray:
    """Linear ICA; no change where the samples span too few directions for it."""
    from sklearn.decomposition import FastICA  # slow to import, and `transform` has no use for it

    width = samples.shape[1]
    if width == 1 or len(samples) <= width or np.linalg.cond(samples - samples.mean(0)) > 1e6:
        return np.eye(width)
    with warnings.catch_warnings():
        # It cannot converge among Gaussian axes, which the caller sorts out.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return FastICA(random_state=seed, max_iter=iterations).fit(samples).components_.T
