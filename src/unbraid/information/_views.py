"""Invertible maps of one side, which leave the information as it is and may make it easy to see."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import ndtri
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from unbraid.stats.moments import leading_axes, whitened_axes

View = Callable[[np.ndarray], np.ndarray]

KNOTS = 200
MOST_DIRECTIONS = 256
WIDEST_UNMIXED = 64


def views(table: np.ndarray, seed: int) -> Iterator[View]:
    """Each gives white columns: of the table as it is; of its normal scores, which undo any warp of
    single columns; and for both, of the normal scores of their independent components."""
    for white in (_whitening(table), _then(_normal_scores(table), _whitening, table)):
        yield white
        if 1 < white(table[:1]).shape[1] <= WIDEST_UNMIXED:
            unmixed = _then(white, partial(_unmixing, seed), table)
            yield _then(_then(unmixed, _normal_scores, table), _whitening, table)


def _unmixing(seed: int, white: np.ndarray) -> View:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Gaussians have no axes to find
        ica = FastICA(whiten=False, max_iter=60, random_state=seed).fit(white[:20_000])
    return lambda rows: rows @ ica.components_.T


def _then(first: View, fit: Callable[[np.ndarray], View], table: np.ndarray) -> View:
    second = fit(first(table))
    return lambda rows: second(first(rows))


def _whitening(table: np.ndarray) -> View:
    """Rows are first clipped to the range of these, and constant directions are left out."""
    low, high = table.min(0).astype(np.float64), table.max(0).astype(np.float64)
    middle, reach = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, np.inf)

    def bounded(rows: np.ndarray) -> np.ndarray:
        return (rows.clip(low, high) - middle) / reach

    points = bounded(table)
    mean, deviation = points.mean(0), points.std(0).clip(min=1e-12)
    variances, directions = leading_axes((points - mean) / deviation, MOST_DIRECTIONS)
    count = int(np.clip((variances > 1e-12 * variances[0]).sum(), 1, len(table) // 4))
    matrix = whitened_axes(variances[:count].clip(min=1e-18), directions[:, :count], 0.0)
    matrix = matrix / deviation[:, None]
    return lambda rows: (bounded(rows) - mean) @ matrix


def _normal_scores(table: np.ndarray) -> View:
    """Piecewise linear, with knots that are evenly spaced in the scores."""
    size = len(table)
    scores = ndtri((np.arange(size) + 0.5) / size)
    ranks = np.unique(
        np.searchsorted(scores, np.linspace(scores[0], scores[-1], KNOTS)).clip(max=size - 1)
    )
    knots = []
    for column in np.sort(table, axis=0).T:
        values = np.unique(column[ranks])
        below, up_to = (np.searchsorted(column, values, side) for side in ("left", "right"))
        knots.append((values.astype(np.float64), ndtri((below + up_to) / (2 * size))))
    return lambda rows: np.column_stack(
        [np.interp(c, *k) for c, k in zip(rows.T, knots, strict=True)]
    )
