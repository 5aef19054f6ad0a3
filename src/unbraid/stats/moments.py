"""What follows from second moments: principal axes, whitening, slow features, canonical
correlation, least squares, and the bits that Gaussians share."""

import numpy as np
import scipy.linalg
from sklearn.utils.extmath import randomized_svd

from unbraid._checks import row_chunks

Halves = tuple[np.ndarray, np.ndarray]
_WIDEST_EXACT = 512  # columns; of more, only the leading axes are computed


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column with its other half, about their common mean: 1 is slowest."""
    variance = np.concatenate([first, second]).var(0)
    change = np.square(first - second).mean(0) / np.where(variance, 2 * variance, 1)
    return 1 - change - (variance == 0)


def gaussian_information(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per column, the bits that its halves would share if they were Gaussian."""
    return -np.log2(1 - correlations(first, second).clip(0, 1 - 1e-12) ** 2) / 2


def covariances(first: np.ndarray, second: np.ndarray) -> Halves:
    """Of the columns within a half, and from one half to the other."""
    centre = (first.mean(0) + second.mean(0)) / 2
    within, of_steps = np.zeros((2, len(centre), len(centre)))
    for rows in row_chunks(*first.shape):
        within += gram(first[rows] - centre) + gram(second[rows] - centre)
        of_steps += gram(first[rows] - second[rows])
    covariance = within / (2 * len(first) - 1)
    return covariance, covariance - of_steps / (2 * len(first))


def gram(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances, largest first, and their directions as columns."""
    variances, directions = np.linalg.eigh(covariance)
    return variances[::-1].copy(), directions[:, ::-1].copy()


def leading_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first ``count`` of these samples' `principal_axes`, or as many as there are."""
    if centred.shape[1] <= _WIDEST_EXACT:
        variances, directions = principal_axes(gram(centred.astype(np.float64)) / len(centred))
        return variances[:count].clip(min=0), directions[:, :count]
    _, sizes, right = randomized_svd(centred, count, n_iter=3, random_state=0)
    return sizes.astype(np.float64) ** 2 / len(centred), right.T.astype(np.float64)


def whitened_axes(variances: np.ndarray, directions: np.ndarray, damping: float) -> np.ndarray:
    """The directions, scaled to give unit variance. ``damping`` times the mean variance is first
    added to each, so that weak directions stay weak."""
    return directions / np.sqrt(variances.clip(min=0) + damping * variances.mean() + 1e-30)


def whitening(samples: np.ndarray) -> np.ndarray:
    """The symmetric matrix that gives the samples the identity as covariance."""
    variances, directions = principal_axes(np.atleast_2d(np.cov(samples.T)))
    return whitened_axes(variances, directions, 1e-9) @ directions.T


def slow_directions(
    first: np.ndarray, second: np.ndarray, damping: float = 1e-9, credit: float = 0.0
) -> np.ndarray:
    """Slow feature analysis: columns are directions of unit variance, slowest first.

    They maximise (covariance of the halves + credit * variance) / (variance + damping * mean
    variance). With damping, strong directions are preferred; with credit too, even those that have
    no memory.
    """
    covariance, shared = covariances(first, second)
    floor = (damping * covariance.diagonal().mean() + 1e-30) * np.eye(len(covariance))
    directions = scipy.linalg.eigh(shared + credit * covariance, covariance + floor)[1][:, ::-1]
    variances = np.einsum("ij,ij->j", directions, covariance @ directions)
    return directions / np.sqrt(variances.clip(min=1e-12))


def canonical_axes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, Halves]:
    """For halves that are centred and white: the correlations, largest first, and each half's
    directions as columns."""
    left, rho, right = np.linalg.svd(first.T @ second / len(first), full_matrices=False)
    return rho, (left, right.T)


def canonical_directions(first: np.ndarray, second: np.ndarray) -> Halves:
    """For halves with different columns: each one's directions, most correlated first."""
    white = whitening(first), whitening(second)
    left, right = canonical_axes((first - first.mean(0)) @ white[0], second @ white[1])[1]
    return white[0] @ left, white[1] @ right


def least_squares(
    design: np.ndarray, targets: np.ndarray, penalty: float | np.ndarray = 0.0
) -> np.ndarray:
    """The coefficients of ridge regression, in float64. The penalty is for each row, and can differ
    from column to column. Without one, columns that repeat each other share their weight."""
    design = np.asarray(design, np.float64)
    products = gram(design) + penalty * len(design) * np.eye(design.shape[1])
    if np.all(penalty):
        return np.linalg.solve(products, design.T @ targets)
    return np.linalg.pinv(products, 1e-12, hermitian=True) @ (design.T @ targets)
