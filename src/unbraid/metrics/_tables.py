"""Checking the true and estimated factors that every score takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from unbraid._checks import as_real_array, check_finite
from unbraid._errors import InputError

Discrete = str | bool | Sequence[bool] | np.ndarray
MOST_CLASSES = 20  # for "auto"
ROWS_PER_CLASS = 5


def check_tables(true: ArrayLike, estimated: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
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


def which_discrete(factors: np.ndarray, discrete: Discrete) -> np.ndarray:
    """For each true factor, whether its values are classes."""
    if isinstance(discrete, str) and discrete == "auto":
        most = min(MOST_CLASSES, len(factors) // ROWS_PER_CLASS)
        return np.array([len(np.unique(factor)) <= most for factor in factors.T])
    mask = np.asarray(discrete)
    if mask.dtype != bool or mask.shape not in ((), factors.shape[1:]):
        raise InputError(
            f"discrete must be 'auto', True, False, or one of the last two for each of the "
            f"{factors.shape[1]} true factors; not {discrete!r}."
        )
    return np.broadcast_to(mask, factors.shape[1:])


def class_numbers(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def unit_columns(table: np.ndarray) -> np.ndarray:
    """Centred and of length 1; all zeros where constant."""
    span = np.ptp(table, axis=0)
    centred = (table - table.mean(0)) / np.where(span > 0, span, np.inf)
    return centred / np.where(span > 0, np.linalg.norm(centred, axis=0), 1)


def _table(data: ArrayLike, name: str) -> np.ndarray:
    array = as_real_array(data, name).astype(np.float64)
    if array.ndim not in (1, 2) or len(array) < 2 or array.size == 0:
        raise InputError(
            f"{name} must have shape (rows, columns) with at least 2 rows, but has {array.shape}."
        )
    array = array.reshape(len(array), -1)
    check_finite(array, name)
    return array
