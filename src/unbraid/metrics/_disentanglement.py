"""DCI, MIG and SAP: how far each true factor is held by one estimated column alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import mutual_info_score, recall_score
from sklearn.tree import DecisionTreeClassifier

from unbraid._errors import InputError
from unbraid.metrics._tables import (
    Discrete,
    check_tables,
    class_numbers,
    unit_columns,
    which_discrete,
)

BINS = 20
FEWEST_ROWS, MOST_ROWS = 20, 10_000  # for the scores that fit a model
TREES = 10
BLOCKS, SCORED_BLOCKS = 10, (2, 7)


class DCI(NamedTuple):
    disentanglement: float
    completeness: float
    informativeness: float


def dci(true: ArrayLike, estimated: ArrayLike, *, discrete: Discrete = "auto") -> DCI:
    """Eastwood and Williams's three scores, from a random forest for each true factor.

    The forests are fitted on eight of ten blocks of rows, up to 10,000 in all, and scored on the
    other two. Among shuffled rows, those of a time series would each have a near copy in training.

    Parameters
    ----------
    true : array of shape (rows, n)
    estimated : array of shape (rows, m)
    discrete : "auto", bool, or one bool per true factor
        Which true factors are classes. "auto" takes those with at most 20 different values.

    Returns
    -------
    A named tuple, in which 1 is perfect: ``disentanglement`` (a column matters to one factor),
    ``completeness`` (a factor needs one column) and ``informativeness`` (the forests' R², or their
    accuracy for classes, on the held-out blocks).

    Examples
    --------
    >>> true = np.random.default_rng(0).uniform(size=(1000, 2))
    >>> [round(score, 2) for score in dci(true, -true[:, ::-1])]
    [1.0, 1.0, 1.0]
    """
    factors, columns = check_tables(true, estimated)
    fitted, scored = _split(len(factors))
    columns, importances, scores = _for_trees(columns), [], []
    for factor, is_discrete in zip(factors.T, which_discrete(factors, discrete), strict=True):
        target = class_numbers(factor) if is_discrete else _for_trees(factor[:, None])[:, 0]
        kind = RandomForestClassifier if is_discrete else RandomForestRegressor
        forest = kind(TREES, max_features=None, min_samples_leaf=5, random_state=0)
        importances.append(forest.fit(columns[fitted], target[fitted]).feature_importances_)
        scores.append(forest.score(columns[scored], target[scored]))
    matrix = np.array(importances)
    return DCI(_concentration(matrix.T), _concentration(matrix), float(np.mean(scores)))


def mig(true: ArrayLike, estimated: ArrayLike, *, discrete: Discrete = "auto") -> float:
    """The mutual information gap.

    For each true factor: the information in its best column less that in the next best, as a share
    of its entropy. Columns and continuous factors are cut into 20 bins of equal width.

    Parameters
    ----------
    true, estimated, discrete
        As for `dci`.

    Returns
    -------
    float
        The mean over the factors; 1 is perfect.

    References
    ----------
    Chen et al. 2018, "Isolating Sources of Disentanglement in Variational Autoencoders".

    Examples
    --------
    >>> true = np.random.default_rng(0).integers(4, size=(5000, 2))
    >>> round(mig(true, true), 2), round(mig(true, true[:, [0, 0]]), 2)
    (1.0, 0.0)
    """
    factors, columns = check_tables(true, estimated)
    binned, shares = [_bins(column) for column in columns.T], []
    for factor, is_discrete in zip(factors.T, which_discrete(factors, discrete), strict=True):
        classes = class_numbers(factor) if is_discrete else _bins(factor)
        entropy = entr(np.bincount(classes) / len(classes)).sum()
        shares.append([mutual_info_score(classes, column) / entropy for column in binned])
    return _mean_gap(np.array(shares))


def sap(true: ArrayLike, estimated: ArrayLike, *, discrete: Discrete = "auto") -> float:
    """The separated attribute predictability.

    For each true factor: how well its best column alone predicts it, less how well the next best
    does. That is the squared correlation or, for k classes, the balanced accuracy of k - 1
    thresholds on held-out blocks of rows.

    Parameters
    ----------
    true, estimated, discrete
        As for `dci`.

    Returns
    -------
    float
        The mean over the factors. 1 is perfect for continuous factors, and 1 - 1/k for classes.

    References
    ----------
    Kumar et al. 2018, "Variational Inference of Disentangled Latent Concepts from Unlabeled
    Observations".

    Examples
    --------
    >>> true = np.random.default_rng(0).normal(size=(5000, 2))
    >>> round(sap(true, true), 2), round(sap(true, true[:, [0, 0]]), 2)
    (1.0, 0.0)
    """
    factors, columns = check_tables(true, estimated)
    scores = np.square(unit_columns(factors).T @ unit_columns(columns))
    for place in np.flatnonzero(which_discrete(factors, discrete)):
        classes = class_numbers(factors[:, place])
        scores[place] = [_threshold_accuracy(classes, one) for one in _for_trees(columns).T]
    return _mean_gap(scores)


def _split(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if n_rows < FEWEST_ROWS:
        raise InputError(f"This score fits a model, so needs {FEWEST_ROWS} rows; not {n_rows}.")
    rows = np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS]
    is_scored = np.isin(rows * BLOCKS // n_rows, SCORED_BLOCKS)
    return rows[~is_scored], rows[is_scored]


def _for_trees(table: np.ndarray) -> np.ndarray:
    """Standardised: trees work in float32, and take values within 1e-7 for equal."""
    return unit_columns(table) * np.sqrt(len(table))


def _bins(values: np.ndarray) -> np.ndarray:
    shares = (values - values.min()) / (np.ptp(values) or 1)
    return np.minimum(shares * BINS, BINS - 1).astype(np.int64)


def _threshold_accuracy(classes: np.ndarray, column: np.ndarray) -> float:
    fitted, scored = _split(len(classes))
    tree = DecisionTreeClassifier(
        max_leaf_nodes=classes.max() + 1, class_weight="balanced", random_state=0
    )
    guesses = tree.fit(column[fitted, None], classes[fitted]).predict(column[scored, None])
    present = np.unique(classes[scored])
    return recall_score(classes[scored], guesses, labels=present, average="macro")


def _concentration(weights: np.ndarray) -> float:
    """One less each row's entropy, as a share of the most possible; averaged by the rows' sums."""
    totals = weights.sum(1)
    if totals.sum() == 0:
        return 0.0
    if weights.shape[1] == 1:
        return 1.0
    entropies = entr(weights / np.where(totals > 0, totals, 1)[:, None]).sum(1)
    return float(np.average(1 - entropies / np.log(weights.shape[1]), weights=totals))


def _mean_gap(scores: np.ndarray) -> float:
    """Of each row's best over its next best, which is 0 if there is none."""
    ranked = np.sort(np.hstack([np.zeros((len(scores), 1)), scores]), axis=1)
    return float((ranked[:, -1] - ranked[:, -2]).mean())
