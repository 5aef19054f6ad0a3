"""Linear algebra on the two halves of pairs: slow directions, independent axes and exponents.

All arrays here are float64 with one row per pair; ``first`` and ``second`` are the two halves.
"""

import warnings

import numpy as np
import scipy.linalg
from scipy.special import gammaln
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

# The exponents that beta="auto" chooses among; each has a kernel without logarithms.
BETAS = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0])

Halves = tuple[np.ndarray, np.ndarray]


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column with its other half, about their common mean: 1 is slowest."""
    variance = np.concatenate([first, second]).var(0)
    return 1 - np.square(first - second).mean(0) / (2 * variance + 1e-300) - (variance == 0)


def slow_directions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Slow feature analysis: columns are directions of unit variance, slowest first."""
    covariance, steps = np.atleast_2d(np.cov(np.concatenate([first, second]).T)), first - second
    shared = covariance - steps.T @ steps / (2 * len(steps))
    floor = (1e-9 * covariance.diagonal().mean() + 1e-30) * np.eye(len(covariance))
    directions = scipy.linalg.eigh(shared, covariance + floor)[1][:, ::-1]
    variances = np.einsum("ij,ij->j", directions, covariance @ directions)
    return directions / np.sqrt(variances.clip(min=1e-12))


def step_scales(steps: np.ndarray, betas: np.ndarray | float) -> np.ndarray:
    """Per column, the most likely sigma of the density ``exp(-|step / sigma| ** beta)``."""
    unit = np.abs(steps).max(0).clip(min=1e-12)  # no power of a number up to 1 overflows
    moments = (np.abs(steps / unit) ** betas).mean(0).clip(min=1e-12)
    return unit * (betas * moments) ** (1 / betas)


def _log_likelihoods(steps: np.ndarray) -> np.ndarray:
    """Per step, for each exponent in BETAS and each column."""
    return np.array([np.log(b / 2 / step_scales(steps, b)) - gammaln(1 / b) - 1 / b for b in BETAS])


def likeliest_betas(steps: np.ndarray) -> np.ndarray:
    """Per column; 2 unless another exponent fits better than chance would make it."""
    likelihoods = _log_likelihoods(steps)
    likelihoods[BETAS == 2] += np.log(len(steps)) / len(steps)
    return BETAS[likelihoods.argmax(0)]


def inner_steps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per column, the third of the steps that start nearest its middle, away from any walls."""
    nearest = np.argsort(np.abs(first - np.median(first, axis=0)), axis=0, kind="stable")
    return np.take_along_axis(first - second, nearest[: max(len(first) // 3, 1000)], axis=0)


def find_axes(first: np.ndarray, second: np.ndarray, box: bool, seed: int) -> np.ndarray:
    """The matrix that turns a subspace onto its factors' axes, each with unit variance.

    Steps that are independent and not Gaussian fix their axes (Theorem 2). Gaussian ones look the
    same from every side, and are told apart by their time scales or, in a box, by its walls.
    """
    steps = first - second

    def likelihood(matrix: np.ndarray) -> float:
        return _log_likelihoods(steps @ matrix).max(0).sum() + np.linalg.slogdet(matrix)[1]

    axes = max(np.eye(steps.shape[1]), _independent_directions(steps, seed), key=likelihood)
    gaussian = likeliest_betas(steps @ axes) == 2
    if gaussian.sum() > 1:
        part = axes[:, gaussian]
        if box:
            axes[:, gaussian] = part @ _independent_directions(first @ part, seed)
        else:
            axes[:, gaussian] = part @ slow_directions(first @ part, second @ part)
    return axes / (first @ axes).std(0).clip(min=1e-12)


def _independent_directions(samples: np.ndarray, seed: int) -> np.ndarray:
    """Linear ICA; no change where the samples span too few directions for it."""
    width = samples.shape[1]
    if width == 1 or len(samples) <= width or np.linalg.cond(samples - samples.mean(0)) > 1e6:
        return np.eye(width)
    with warnings.catch_warnings():
        # It cannot converge among Gaussian axes, which the caller sorts out.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return FastICA(random_state=seed, max_iter=100).fit(samples).components_.T
