"""From anything that users pass as recordings to a `Recordings`, with the checks that files get."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from unbraid._checks import as_real_array, check_finite, check_lengths, check_weights, quoted
from unbraid._errors import InputError, warn
from unbraid._frames import Frames, Recording, check_finite_frames
from unbraid.data import mne_objects
from unbraid.data.arrays import (
    are_traces,
    as_recording,
    check_labels,
    column_labels,
    column_names,
    is_several,
    labelled_parts,
)
from unbraid.data.clocks import Clock
from unbraid.data.recordings import Recordings, break_at_jumps, n_rows, unchecked, with_weights
from unbraid.data.sentinels import codes_outside, sentinels, without_codes
from unbraid.ica import sessions
from unbraid.ica.frames import checks as frame_checks

FILL_IN = (
    'With missing="impute" the cells that exist are used, and with missing="gap" a NaN breaks the '
    "recording there."
)
CANNOT_FILL = (
    'This model was saved by an earlier release, and cannot fill holes. Use missing="gap", or fit '
    "it again, by model.fit(X) or by unbraid fit."
)
_IN_FOLDS = (
    " Cross-validation, as in GridSearchCV, splits the rows but not lengths. Give it a list of "
    "recordings as X, which it splits by recording."
)


class Terms(NamedTuple):
    """On which data is taken. The defaults are those of a fit."""

    missing: str  # the estimator's argument
    is_fit: bool = True  # the data then sets the estimator's channels
    can_fill: bool = True
    needs_order: bool = True
    span: np.ndarray | None = None  # each channel's lowest and highest value in training


def as_recordings(
    X: Any, lengths: Any, estimator: BaseEstimator, terms: Terms
) -> tuple[Recordings, list[int]]:
    """With the estimator's channels, with NaN only where ``_missing`` says what it means, and with
    a break at each jump in time. Also the rows of each table or session that X lists."""
    names = None if terms.is_fit else list(getattr(estimator, "feature_names_in_", ())) or None
    is_whole = isinstance(X, Recordings) or mne_objects.is_mne(X)
    if lengths is not None and (is_whole or is_several(X)):
        raise InputError("lengths splits one array, but X is a list of recordings. Leave it out.")
    if mne_objects.is_mne(X):
        X = mne_objects.as_sessions(X, names, may_differ=terms.missing == "impute")
    if terms.is_fit and are_traces(X) and not is_several(X):
        raise InputError(
            f"X is a list of {len(X)} arrays of one dimension. If each is a trajectory of a single "
            "channel, give [x.reshape(-1, 1) for x in X]. If each is a channel, it is transposed: "
            "give np.column_stack(X)."
        )
    parts = labelled_parts(X, "X")
    missing = _meaning_of_nan(list(parts.values()), terms)
    if any(isinstance(part, Recordings) for part in parts.values()):
        data, sizes = sessions.joined(parts, names, missing)
        as_tables(labelled_parts(data.arrays, "X.arrays"), estimator, terms, missing, data.channels)
    else:
        parts = sessions.with_same_columns(parts, names) if missing == "impute" else parts
        tables, first = as_tables(parts, estimator, terms, missing), next(iter(parts.values()))
        data, sizes = unchecked(tables, column_names(first)), list(map(len, tables))
        each = [[size] for size in sizes]
        each = each if lengths is None else [check_lengths(lengths, sizes[0], advice=_IN_FOLDS)]
        clocks = [Clock(*named, own) for named, own in zip(parts.items(), each, strict=True)]
        data._missing = missing
        break_at_jumps(data, clocks, terms.needs_order)
    return with_codes_missing(data, terms.span), sizes


def _meaning_of_nan(parts: list[Any], terms: Terms) -> str:
    """Cells that a reader has marked as missing are filled in without being asked, if they can."""
    is_marked = any(getattr(part, "_missing", "") == "impute" for part in parts)
    if terms.missing != "error" or not is_marked:
        return terms.missing
    first = parts[0].arrays[0] if isinstance(parts[0], Recordings) else parts[0]
    return "impute" if terms.can_fill and not isinstance(first, Frames) else "gap"


def with_codes_missing(data: Recordings, span: np.ndarray | None) -> Recordings:
    """A code such as -9999 is refused or missing, as it is in a file."""
    if data.arrays[0].ndim > 2:
        return data
    codes = {} if data._has_checked_codes else sentinels(data.arrays)
    if span is not None and data._missing != "error":
        for at, more in (one for x in data.arrays for one in codes_outside(x, span).items()):
            codes[at] = [*codes.get(at, ()), *more]
    if not codes:
        return data
    found = codes_in_words(codes, data.channels)
    if data._missing == "error":
        raise InputError(f"{found} {FILL_IN} Either takes such codes as NaN.")
    warn(f"{found} It is taken as missing.")
    data = copy(data)
    data.arrays, data._has_checked_codes = [without_codes(x, codes) for x in data.arrays], True
    return data


def codes_in_words(codes: dict[int, list[float]], channels: Sequence[str] | None) -> str:
    spelled = sorted({f"{code:g}" for own in codes.values() for code in own})
    where = quoted(channels[at] for at in codes) if channels else quoted(codes).replace("'", "")
    return (
        f"{', '.join(spelled[:4])} lies far from all readings, so it seems to stand for none, in "
        f"the channel{'s' * (len(codes) > 1)} {where}{'' if channels else ' (counting from 0)'}."
    )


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
    first = next(iter(labelled_parts(X, "X").values()))
    return _under_names(first.arrays[0], first.channels) if isinstance(first, Recordings) else first


def as_tables(
    parts: dict[str, Any],
    estimator: BaseEstimator,
    terms: Terms,
    missing: str,
    channels: list[str] | None = None,
) -> list[Recording]:
    """With the estimator's channels or shape of frame, which a fit takes from the first.

    ``channels`` names those of all parts, which are then plain arrays.
    """
    tables = [as_recording(data, name) for name, data in parts.items()]
    reset, gaps = terms.is_fit, missing != "error"
    if missing == "impute" and isinstance(tables[0], Frames):
        raise InputError('Missing pixels are not filled in. Use missing="gap" for frames.')
    if missing == "impute" and not terms.can_fill:
        raise InputError(CANNOT_FILL)
    if reset:
        estimator.frame_shape_ = getattr(tables[0], "frame_shape", None)
    whose = f"{next(iter(parts))} has" if reset else "the model was fitted on"
    for name, table in zip(parts, tables, strict=True):
        frame_checks.check_like(name, table, estimator.frame_shape_, whose)
        if isinstance(table, Frames):
            estimator.n_features_in_ = math.prod(table.frame_shape)
            check_finite_frames(table, name, gaps, FILL_IN)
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
            hint = ' Named channels may differ under missing="impute".' * bool(column_names(data))
            raise InputError(
                f"{cause}. Give the same ones in the same order, with time down the rows.{hint} "
                f"{error}"
            ) from None
        columns = [str(column) for column in getattr(data, "columns", ())]
        check_finite(tables[number], name, columns or None, gaps, FILL_IN)


def _check_orientation(tables: Sequence[np.ndarray]) -> None:
    n_rows, n_channels = sum(map(len, tables)), min(table.shape[1] for table in tables)
    if n_rows < n_channels:
        raise InputError(
            f"The data looks transposed: it has fewer rows (n_samples = {n_rows}) than channels "
            f"({n_channels}). Time must run down the rows, so transpose it. If it does already, "
            "record for longer or reduce the channels first, as with PCA."
        )
