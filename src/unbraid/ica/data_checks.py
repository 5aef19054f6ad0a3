"""Checking what users pass as recordings, before any training."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from unbraid._checks import (
    as_real_array,
    check_finite,
    check_lengths,
    check_weights,
    quoted,
    row_chunks,
)
from unbraid._errors import InputError, warn
from unbraid._frames import Frames, Recording, check_finite_frames
from unbraid.data import mne_objects
from unbraid.data.arrays import (
    are_traces,
    as_recording,
    check_labels,
    column_labels,
    column_names,
    index_period,
    is_several,
    labelled_parts,
    split_at,
    warn_if_unsorted,
)
from unbraid.data.recordings import Recordings, n_rows, unchecked, windows, with_weights
from unbraid.data.sentinels import sentinels
from unbraid.ica.frames import checks as frame_checks
from unbraid.preprocessing import Scaling

_FILL_IN = 'Fill such values in; or, with missing="gap", a NaN breaks the recording there.'
_IN_FOLDS = (
    " Cross-validation, as in GridSearchCV, splits the rows but not lengths. Give it a list of "
    "recordings as X, which it splits by recording."
)
_COUNTERS = (
    "Channels that only rise or only fall, as a clock or a row number does, will take up a factor. "
    "Leave them out"
)
_FEWEST_COUNTED, _MOST_COUNTED = 200, 10_000  # rows, on which a counter is recognised


def as_recordings(
    X: Any, lengths: Any, estimator: BaseEstimator, reset: bool, gaps: bool
) -> Recordings:
    """Anything that `fit` takes, with finite values and the estimator's channels."""
    if mne_objects.is_mne(X):
        names = None if reset else list(getattr(estimator, "feature_names_in_", ())) or None
        X = mne_objects.as_recordings(X, names)
    if lengths is not None and (isinstance(X, Recordings) or is_several(X)):
        raise InputError("lengths splits one array, but X is a list of recordings. Leave it out.")
    if isinstance(X, Recordings):
        as_tables(labelled_parts(X.arrays, "X.arrays"), estimator, reset, gaps, X.channels)
        return X
    if reset and are_traces(X) and not is_several(X):
        raise InputError(
            f"X is a list of {len(X)} arrays of one dimension. If each is a trajectory of a single "
            "channel, give [x.reshape(-1, 1) for x in X]. If each is a channel, it is transposed: "
            "give np.column_stack(X)."
        )
    first, parts = first_table(X), labelled_parts(X, "X")
    tables = as_tables(parts, estimator, reset, gaps)
    if lengths is not None:
        tables = split_at(tables[0], check_lengths(lengths, len(tables[0]), advice=_IN_FOLDS))
    elif reset:
        warn_if_unsorted(parts)
    return unchecked(tables, column_names(first), index_period(first))


def weighted(data: Recordings, sample_weight: Any) -> Recordings:
    """``sample_weight`` has a number for each row; or a list with those of each recording."""
    if sample_weight is None:
        return data
    is_each = isinstance(sample_weight, list | tuple) and all(map(np.ndim, sample_weight))
    parts = [
        as_real_array(one, "sample_weight") for one in ([sample_weight], sample_weight)[is_each]
    ]
    if [one.shape for one in parts] not in ([(n_rows(data),)], [(n,) for n in data.lengths]):
        raise InputError(
            f"sample_weight has the shape {quoted(one.shape for one in parts)}, but there are "
            f"{n_rows(data)} rows. Give one number for each row."
        )
    weights = np.concatenate(parts, dtype=np.float64)
    check_weights(weights, lambda row: f"sample_weight[{row}]")
    if not weights.any():
        raise InputError("All weights are zero. At least some rows must have a non-zero weight.")
    return data if np.ptp(weights) == 0 else with_weights(data, weights / weights.max())


def first_table(X: Any) -> Any:
    """Something that shows the channels of X."""
    if isinstance(X, Recordings):
        return _under_names(X.arrays[0], X.channels)
    return next(iter(labelled_parts(X, "X").values()))


def as_tables(
    parts: dict[str, Any],
    estimator: BaseEstimator,
    reset: bool,
    gaps: bool,
    channels: list[str] | None = None,
) -> list[Recording]:
    """With the estimator's channels or shape of frame, which ``reset`` takes from the first.

    ``channels`` names those of all parts, which are then plain arrays.
    """
    tables = [as_recording(data, name) for name, data in parts.items()]
    if reset:
        estimator.frame_shape_ = getattr(tables[0], "frame_shape", None)
    whose = f"{next(iter(parts))} has" if reset else "the model was fitted on"
    for name, table in zip(parts, tables, strict=True):
        frame_checks.check_like(name, table, estimator.frame_shape_, whose)
        if isinstance(table, Frames):
            estimator.n_features_in_ = math.prod(table.frame_shape)
            check_finite_frames(table, name, gaps, _FILL_IN)
    if estimator.frame_shape_ is None:
        named = dict.fromkeys(parts, _under_names(tables[0], channels)) if channels else parts
        _check_tables(named, cast(list[np.ndarray], tables), estimator, reset, gaps)
    return tables


def _under_names(table: Recording, channels: list[str] | None) -> Any:
    return pd.DataFrame(np.zeros((1, len(channels))), columns=channels) if channels else table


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
        if reset and number == 0:
            estimator._labels = None if column_names(data) else column_labels(data)
        check_labels(name, data, getattr(estimator, "_labels", None))
        named = _under_names(tables[number], column_names(data))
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


def _check_orientation(tables: Sequence[np.ndarray]) -> None:
    n_rows, n_channels = sum(map(len, tables)), min(table.shape[1] for table in tables)
    if n_rows < n_channels:
        raise InputError(
            f"The data looks transposed: it has fewer rows (n_samples = {n_rows}) than channels "
            f"({n_channels}). Time must run down the rows, so transpose it. If it does already, "
            "record for longer or reduce the channels first, as with PCA."
        )


def warn_if_turned(data: Recordings) -> None:
    """Many transposed trials add up to enough rows; but so do short trials of many channels."""
    recordings = data.arrays
    if doubt := frame_checks.doubt_about(recordings):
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


def warn_of_odd_channels(data: Recordings, scaling: Scaling, where: str) -> None:
    names = data.channels or []
    constant, clipped = scaling.deviation == 0, np.isfinite(scaling.limits[0])
    labels = [repr(name) for name in names] or [str(at) for at in range(len(constant))]
    counting = where + ("" if names else " (counting from 0)")
    for which, what in (
        (constant, "Constant channels are ignored"),
        (clipped, "Channels with a few extreme outliers are clipped to their usual range"),
        (_counts_rows(data), _COUNTERS),
    ):
        if which.any():
            warn(f"{what}{counting}: {', '.join(labels[at] for at in np.flatnonzero(which))}.")
    if codes := sentinels(data.arrays):
        spelled = sorted({f"{code:g}" for own in codes.values() for code in own})
        warn(
            f"{', '.join(spelled)} seems to stand for no reading, in the channels{counting} "
            f"{', '.join(labels[at] for at in codes)}. As a value it ruins the fit. Replace it "
            'with NaN, and pass missing="gap".'
        )
    digests = [hashlib.sha256() for _ in labels]
    for recording in data.arrays:
        for rows in row_chunks(*recording.shape):
            columns = np.array(recording[rows].T, order="C") + 0  # -0.0 becomes 0.0
            for digest, column in zip(digests, columns, strict=True):
                digest.update(column.data)
    alike = defaultdict(list)
    for at in np.flatnonzero(~constant):
        alike[digests[at].digest()].append(labels[at])
    if groups := [" = ".join(group) for group in alike.values() if len(group) > 1]:
        warn(f"Duplicate channels add nothing{counting}: {'; '.join(groups)}.")


def _counts_rows(data: Recordings) -> np.ndarray:
    """Which channels move one way in nearly every row. A clock may start anew now and then."""
    rows = np.arange(min(n_rows(data), _MOST_COUNTED, 2**22 // data.arrays[0].shape[1]))
    moves = np.sign(np.diff(windows(data, rows, 1)[:, 0], axis=0))
    return (np.abs(moves.mean(0)) > 0.98) & (len(rows) >= _FEWEST_COUNTED)
