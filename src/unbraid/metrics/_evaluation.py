"""All the scores at once, also for classes that have no order."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from unbraid.metrics._disentanglement import dci, mig, sap
from unbraid.metrics._identifiability import correlation_matrix, r2
from unbraid.metrics._tables import check_tables, class_numbers, unit_columns


class Evaluation(NamedTuple):
    scores: dict[str, float | None]
    correlations: np.ndarray  # (true factors, estimated columns)
    matches: dict[int, int]  # the column of each factor, as far as there are columns


def evaluate(
    true: np.ndarray,
    estimated: np.ndarray,
    discrete: np.ndarray,
    unordered: np.ndarray,
    method: str,
) -> Evaluation:
    """An ``unordered`` factor's correlations are correlation ratios, and R² leaves it out.

    A factor that is left without a column counts as 0 in the MCC.
    """
    factors, columns = check_tables(true, estimated)
    correlations = correlation_matrix(factors, columns, method)
    compared = rankdata(columns, axis=0) if method == "spearman" else columns
    for place in np.flatnonzero(unordered):
        correlations[place] = _correlation_ratios(class_numbers(factors[:, place]), compared)
    rows, matched = linear_sum_assignment(np.abs(correlations), maximize=True)
    scores = {
        "mcc": float(np.abs(correlations[rows, matched]).sum() / len(correlations)),
        "r2": None if unordered.all() else r2(factors[:, ~unordered], columns),
        **{f"dci_{k}": v for k, v in dci(factors, columns, discrete=discrete)._asdict().items()},
        "mig": mig(factors, columns, discrete=discrete),
        "sap": sap(factors, columns, discrete=discrete),
    }
    return Evaluation(scores, correlations, dict(zip(rows.tolist(), matched.tolist(), strict=True)))


def _correlation_ratios(classes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The highest correlation with each column that any numbering of the classes has."""
    sums = np.array([np.bincount(classes, column) for column in unit_columns(columns).T])
    return np.sqrt((np.square(sums) / np.bincount(classes)).sum(1)).clip(max=1)
