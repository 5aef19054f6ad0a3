"""The paper's two scores: MCC for the axes, R² for the subspace."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from unbraid._checks import as_real_array, check_choice, check_finite
from unbraid._errors import InputError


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

    Examples
    --------
    >>> true = np.random.default_rng(0).normal(size=(500, 2))
    >>> round(r2(true, true @ [[1, 2], [3, 4]] + 5), 6)
    1.0
    """
    factors, columns = map(_unit_columns, _check(true, estimated))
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
    check_choice("method", method, ("pearson", "spearman"))
    factors, columns = _check(true, estimated)
    if columns.shape[1] < factors.shape[1]:
        raise InputError(
            f"{factors.shape[1]} true factors need as many estimated columns, but there are "
            f"{columns.shape[1]}. The truth is the first argument."
        )
    if method == "spearman":
        factors, columns = rankdata(factors, axis=0), rankdata(columns, axis=0)
    correlations = (_unit_columns(factors).T @ _unit_columns(columns)).clip(-1, 1)
    rows, matched = linear_sum_assignment(np.abs(correlations), maximize=True)
    return matched, correlations[rows, matched]


def _check(true: ArrayLike, estimated: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    factors, columns = _table(true, "true"), _table(estimated, "estimated")
    if len(factors) != len(columns):
        raise InputError(
            f"true has {len(factors)} rows and estimated has {len(columns)}. Row i of one must "
            "belong with row i of the other."
        )
    constant = np.flatnonzero(np.ptp(factors, axis=0) == 0)
    if len(constant):
        raise InputError(f"Column {constant[0]} of true is constant, so has no score. Drop it.")
    return factors, columns


def _table(data: ArrayLike, name: str) -> np.ndarray:
    array = as_real_array(data, name).astype(np.float64)
    if array.ndim not in (1, 2) or len(array) < 2 or array.size == 0:
        raise InputError(
            f"{name} must have shape (rows, columns) with at least 2 rows, but has {array.shape}."
        )
    array = array.reshape(len(array), -1)
    check_finite(array, name)
    return array


def _unit_columns(table: np.ndarray) -> np.ndarray:
    """Centred and of length 1; all zeros where constant."""
    span = np.ptp(table, axis=0)
    centred = (table - table.mean(0)) / np.where(span > 0, span, np.inf)
    return centred / np.where(span > 0, np.linalg.norm(centred, axis=0), 1)
