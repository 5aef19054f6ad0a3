"""The paper's two scores: MCC for the axes, R² for the subspace."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from unbraid._checks import check_choice
from unbraid._errors import InputError
from unbraid.metrics._tables import check_tables, unit_columns


def mcc(true: ArrayLike, estimated: ArrayLike, method: str = "pearson") -> float:
    """Mean absolute correlation of each true factor with an estimated column of its own.

    Columns are matched one to one so that the mean is largest. Order, sign and scale do not
    matter, and 1 is perfect.

    Parameters
    ----------
    true : array of shape (rows, n)
    estimated : array of shape (rows, m), with m >= n
        Columns left over are ignored. A constant column correlates with nothing.
    method : "pearson" or "spearman"
        Spearman's rank correlation also forgives a monotone distortion of each factor.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> true = np.random.default_rng(0).normal(size=(500, 2))
    >>> round(mcc(true, -3 * true[:, ::-1]), 6)
    1.0
    """
    return float(np.abs(match(true, estimated, method)[1]).mean())


def r2(true: ArrayLike, estimated: ArrayLike) -> float:
    """Share of each true factor's variance that an affine map of the estimates explains, averaged.

    The map is fitted on the same rows, so give many more rows than columns. 1 is perfect.

    Parameters
    ----------
    true : array of shape (rows, n)
    estimated : array of shape (rows, m)

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> true = np.random.default_rng(0).normal(size=(500, 2))
    >>> round(r2(true, true @ [[1, 2], [3, 4]] + 5), 6)
    1.0
    """
    factors, columns = map(unit_columns, check_tables(true, estimated))
    if len(columns) <= columns.shape[1] + 1:
        raise InputError(
            f"{columns.shape[1]} columns fit any {len(columns)} rows exactly. Score more rows."
        )
    residuals = factors - columns @ np.linalg.lstsq(columns, factors, rcond=None)[0]
    return float(1 - np.square(residuals).sum(0).mean())


def match(
    true: ArrayLike, estimated: ArrayLike, method: str = "pearson"
) -> tuple[np.ndarray, np.ndarray]:
    """For each true factor, its estimated column and the signed correlation with it."""
    correlations = correlation_matrix(*check_tables(true, estimated), method)
    n_factors, n_columns = correlations.shape
    if n_columns < n_factors:
        raise InputError(
            f"{n_factors} true factors need as many estimated columns, but there are "
            f"{n_columns}. The truth is the first argument."
        )
    rows, matched = linear_sum_assignment(np.abs(correlations), maximize=True)
    return matched, correlations[rows, matched]


def correlation_matrix(factors: np.ndarray, columns: np.ndarray, method: str) -> np.ndarray:
    if check_choice("method", method, ("pearson", "spearman")) == "spearman":
        factors, columns = rankdata(factors, axis=0), rankdata(columns, axis=0)
    return (unit_columns(factors).T @ unit_columns(columns)).clip(-1, 1)
