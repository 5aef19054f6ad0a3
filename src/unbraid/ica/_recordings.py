"""Checking what users pass as recordings, before any training."""

import hashlib
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from unbraid._checks import check_finite, check_lengths, row_chunks
from unbraid._errors import InputError, UnbraidWarning
from unbraid._frames import Frames, Recording, check_finite_frames
from unbraid._limits import check_channels, check_window
from unbraid.ica import _frame_checks, _gaps
from unbraid.ica._frontend import MOST_DIRECTIONS, Frontend
from unbraid.sampling import Pairs

FEWEST_PAIRS = 8
FEW_PAIRS = 200
MOST_ROWS, MOST_CELLS = 2**21, 2**26  # that are trained on; cells of the encoder's input
EXCERPT_BLOCKS = 64
_FILL_IN = 'Fill such values in; or, with missing="gap", a NaN breaks the recording there.'
_CALLER = 5  # the stack level of the code that called `fit`


def is_several(X: Any) -> bool:
    """A list of tables is several recordings, while a list of rows is one."""
    if not isinstance(X, list | tuple) or len(X) == 0:
        return False
    try:
        return (X[0].ndim if hasattr(X[0], "ndim") else np.ndim(X[0])) >= 2
    except ValueError:  # ragged, so no row of numbers
        return True


def label_parts(X: Any, lengths: Any) -> dict[str, Any]:
    """The tables in X, under the names that messages call them by."""
    if not is_several(X):
        return {"X": X}
    if lengths is not None:
        raise InputError("lengths splits one array, but X is a list of recordings. Leave it out.")
    return {f"X[{number}]": part for number, part in enumerate(X)}


def as_tables(
    parts: dict[str, Any], estimator: BaseEstimator, reset: bool, gaps: bool
) -> list[Recording]:
    """With the estimator's channels or shape of frame, which ``reset`` takes from the first."""
    tables = [_as_table(data, name) for name, data in parts.items()]
    if reset:
        estimator.frame_shape_ = getattr(tables[0], "frame_shape", None)
    whose = f"{next(iter(parts))} has" if reset else "the model was fitted on"
    for name, table in zip(parts, tables, strict=True):
        _frame_checks.check_like(name, table, estimator.frame_shape_, whose)
        if isinstance(table, Frames):
            estimator.n_features_in_ = math.prod(table.frame_shape)
            check_finite_frames(table, name, gaps, _FILL_IN)
    if estimator.frame_shape_ is None:
        _check_tables(parts, cast(list[np.ndarray], tables), estimator, reset, gaps)
    return tables


def _check_tables(
    parts: dict[str, Any],
    tables: list[np.ndarray],
    estimator: BaseEstimator,
    reset: bool,
    gaps: bool,
) -> None:
    if reset:
        _check_orientation(tables)
    for number, (name, data) in enumerate(parts.items()):
        named = data if hasattr(data, "columns") else tables[number]
        try:
            validate_data(estimator, named, reset=reset and number == 0, skip_check_array=True)
        except ValueError as error:
            if reset:
                cause = f"{name} has other channels than {next(iter(parts))}"
            else:
                cause = f"{name} has other channels than the model was fitted on"
            raise InputError(
                f"{cause}. Give the same ones in the same order, with time down the rows. {error}"
            ) from None
        columns = [str(column) for column in getattr(data, "columns", ())]
        check_finite(tables[number], name, columns or None, gaps, _FILL_IN)


def _as_table(data: Any, name: str) -> Recording:
    """An array of shape (time, channels), or frames."""
    array = _frame_checks.as_recording(data, name)
    if isinstance(array, Frames):
        return array
    if array.ndim < 2:
        raise InputError(
            f"{name} must have shape (time, channels), but has {array.shape}. Reshape your data: "
            "x.reshape(-1, 1) makes a single channel a column."
        )
    if array.size == 0:
        kind = "sample" if len(array) == 0 else "feature"
        raise InputError(
            f"{name} has 0 {kind}(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    check_channels(name, array.shape[1])
    return array


def split(tables: list[Recording], lengths: Any) -> list[Recording]:
    if lengths is None:
        return tables
    (joined,) = tables
    edges = np.cumsum([0, *check_lengths(lengths, len(joined))])
    return [joined[start:stop] for start, stop in pairwise(edges)]


def _check_orientation(tables: Sequence[np.ndarray]) -> None:
    n_rows, n_channels = sum(map(len, tables)), min(table.shape[1] for table in tables)
    if n_rows < n_channels:
        raise InputError(
            f"The data looks transposed: it has fewer rows (n_samples = {n_rows}) than channels "
            f"({n_channels}). Time must run down the rows, so transpose it. If it does already, "
            "record for longer or reduce the channels first, as with PCA."
        )


def pairs_in_time(
    recordings: list[Recording], lag: tuple[int, int], window: int, gaps: bool
) -> tuple[list[Recording], Pairs]:
    """The recordings, or their pieces between gaps, and the pairs in them."""
    check_window(window, recordings[0].shape[1])
    for number, recording in enumerate(recordings):
        if len(recording) < lag[0] + window:
            which = f"Recording {number} (counting from 0)" if recordings[1:] else "The recording"
            raise InputError(
                f"{which} is too short (n_samples = {len(recording)}): one pair at lag {lag[0]} "
                f"and window {window} takes {lag[0] + window} rows. Lower them, or leave it out."
            )
    if gaps and not (recordings := _gaps.pieces(recordings, lag[0] + window)):
        raise InputError(
            f"No {lag[0] + window} rows in a row are free of missing values, and a pair takes that "
            "many. Leave out the channels that have the most, or lower lag and window."
        )
    if recordings[0].ndim == 2:
        width = min(window * recordings[0].shape[1], MOST_DIRECTIONS)
        recordings = excerpt(recordings, min(MOST_ROWS, MOST_CELLS // width), lag[1] + window)
    return recordings, Pairs.in_time([len(recording) for recording in recordings], lag, window)


def excerpt(recordings: list[Recording], most: int, reach: int) -> list[Recording]:
    """About ``most`` rows, in evenly spaced blocks. No more would be drawn in a usual fit, and so
    neither its memory nor the cost of a step grows with the data."""
    starts = np.cumsum([0, *map(len, recordings)])
    size = max(most // EXCERPT_BLOCKS, 16 * reach)
    if starts[-1] <= max(most, size):
        return recordings
    pieces = []
    for first in np.linspace(0, starts[-1] - size, max(1, most // size)).astype(int):
        for home in range(*np.searchsorted(starts, [first + 1, first + size]) - [1, 0]):
            own = first - starts[home]
            pieces.append(recordings[home][max(0, own) : own + size])
    return [piece for piece in pieces if len(piece) >= reach] or recordings


def given_pairs(first: Recording, second: Recording, gaps: bool) -> tuple[list[Recording], Pairs]:
    if len(first) != len(second):
        raise InputError(
            f"X has {len(first)} rows and X_tilde has {len(second)}. Row i of one must belong "
            "with row i of the other."
        )
    if gaps and not (whole := _gaps.complete_rows(first) & _gaps.complete_rows(second)).all():
        if not whole.any():
            raise InputError("Every pair has a missing value. Leave out the channels with most.")
        first, second = first[whole], second[whole]
    return [first, second], Pairs.given(len(first))


def check_enough(pairs: Pairs, n_training: int) -> None:
    if len(pairs) < FEWEST_PAIRS or n_training < FEWEST_PAIRS // 2:
        raise InputError(
            f"The data is too short: it has {len(pairs)} pairs, and {n_training} to train on once "
            "some are held out. Record for longer, or lower lag and window."
        )
    if len(pairs) < FEW_PAIRS:
        warn(f"Only {len(pairs)} pairs are in the data, so the factors may be due to chance.")
    if pairs.ordered and pairs.shortest_lag < pairs.window:
        warn(
            f"At lag {pairs.shortest_lag}, a pair's two windows of {pairs.window} rows overlap, so "
            f"even noise will look slow and score well. Use a lag of at least {pairs.window}."
        )


def warn_if_turned(recordings: Sequence[Recording]) -> None:
    """Many transposed trials add up to enough rows; but so do short trials of many channels."""
    if doubt := _frame_checks.doubt_about(recordings):
        warn(doubt)
    if all(one.ndim == 2 and len(one) < one.shape[1] for one in recordings):
        sample = [np.asarray(recording, np.float64) for recording in recordings[:20]]
        down, across = (
            sum(np.abs(np.diff(x, axis=axis)).mean() for x in sample) for axis in (0, 1)
        )
        if across < down / 2:
            warn(
                "The recordings look transposed: they are wider than long, and smoother across "
                "than down. Time must run down the rows."
            )


def warn_of_odd_channels(
    recordings: Sequence[Recording], frontend: Frontend, names: Sequence[str], where: str
) -> None:
    constant, clipped = frontend.deviation == 0, np.isfinite(frontend.limits[0])
    labels = [repr(name) for name in names] or [str(at) for at in range(len(constant))]
    counting = where + ("" if names else " (counting from 0)")
    for which, what in (
        (constant, "Constant channels are ignored"),
        (clipped, "Channels with a few extreme outliers are clipped to their usual range"),
    ):
        if which.any():
            warn(f"{what}{counting}: {', '.join(labels[at] for at in np.flatnonzero(which))}.")
    digests = [hashlib.sha256() for _ in labels]
    for recording in recordings:
        for rows in row_chunks(*recording.shape):
            columns = np.array(recording[rows].T, np.float64, order="C") + 0.0  # -0.0 becomes 0.0
            for digest, column in zip(digests, columns, strict=True):
                digest.update(column.data)
    alike = defaultdict(list)
    for at in np.flatnonzero(~constant):
        alike[digests[at].digest()].append(labels[at])
    if groups := [" = ".join(group) for group in alike.values() if len(group) > 1]:
        warn(f"Duplicate channels add nothing{counting}: {'; '.join(groups)}.")


def warn(message: str, depth: int = 0) -> None:
    warnings.warn(message, UnbraidWarning, stacklevel=_CALLER + depth)
