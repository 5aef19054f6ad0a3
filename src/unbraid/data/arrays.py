"""From the containers that users hold to plain arrays, without copying."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from unbraid._checks import as_real_array, quoted
from unbraid._errors import InputError
from unbraid._frames import Frames, Recording, check_frames_shape
from unbraid._limits import check_channels
from unbraid.data.spool import is_large, mapped


def is_several(X: Any) -> bool:
    """A list of tables or of `Recordings` is several recordings, while a list of rows is one."""
    if isinstance(X, np.ndarray):  # of objects, as trials of different lengths are often kept
        is_line = X.dtype == object and 0 < X.size == max(X.shape, default=0)
        return is_line and np.ndim(X.flat[0]) > 0
    if not isinstance(X, list | tuple) or len(X) == 0:
        return False
    if hasattr(X[0], "arrays") or (are_traces(X) and len(set(map(len, X))) > 1):
        return True
    try:
        return (X[0].ndim if hasattr(X[0], "ndim") else np.ndim(X[0])) >= 2
    except ValueError:  # ragged, so no row of numbers
        return True


def labelled_parts(X: Any, name: str) -> dict[str, Any]:
    """The tables in X, under the names that messages call them by."""
    if not is_several(X):
        return {name: X}
    parts = list(X.flat if isinstance(X, np.ndarray) else X)
    parts = [np.asarray(part)[:, None] for part in parts] if are_traces(parts) else parts
    return {f"{name}[{at}]": part for at, part in enumerate(parts)}


def are_traces(X: Any) -> bool:
    """A list of arrays of one dimension, each longer than the list. Unless they differ in length,
    they could be rows, channels or recordings."""
    is_list = isinstance(X, list | tuple) and len(X) > 0
    return is_list and all(getattr(one, "ndim", 0) == 1 and len(one) > len(X) for one in X)


def as_recording(data: Any, name: str) -> Recording:
    """An array of shape (time, channels); or from three dimensions on, frames."""
    if isinstance(data, Frames):
        check_frames_shape(name, data.shape)
        return data
    array = _left_in_place(data, name)
    if len(array.shape) > 2:
        check_frames_shape(name, tuple(array.shape))
        return Frames(array)
    if array.ndim < 2:
        raise InputError(
            f"{name} must have shape (time, channels), but has {array.shape}. Reshape your data: "
            "x.reshape(1, -1) makes a single row a table, as table.iloc[[row]] does; "
            "x.reshape(-1, 1) makes a single channel a column."
        )
    if array.size == 0:
        kind = "sample" if len(array) == 0 else "feature"
        raise InputError(
            f"{name} has 0 {kind}(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    check_channels(name, array.shape[1])
    return array


def _left_in_place(data: Any, name: str) -> Any:
    """Frames and large tables that lie on disk are not loaded."""
    kind = getattr(getattr(data, "dtype", None), "kind", "O")
    is_labelled = hasattr(data, "coords")  # xarray's, which is indexed in its own way
    on_disk = not isinstance(data, np.ndarray) and kind in "biuf" and not is_labelled
    if on_disk and len(data.shape) == 2 and is_large(*data.shape) and not hasattr(data, "toarray"):
        return mapped(data)
    return data if on_disk and len(data.shape) > 2 else as_real_array(data, name)


def split_at(rows: Any, lengths: Sequence[int]) -> list[Any]:
    """Views of consecutive rows."""
    return [rows[start:stop] for start, stop in pairwise(np.cumsum([0, *lengths]))]


def column_names(data: Any) -> list[str] | None:
    """A DataFrame's, if any is text. Numbers alone are no names, as in scikit-learn."""
    is_named = any(isinstance(name, str) for name in getattr(data, "columns", ()))
    return column_labels(data) if is_named else None


def column_labels(data: Any) -> list[str] | None:
    """A DataFrame's as text, whatever they are."""
    return [str(label) for label in getattr(data, "columns", ())] or None


def check_labels(name: str, data: Any, expected: list[str] | None) -> None:
    """Names must be unique. Other labels must not be the expected ones in another order."""
    labels, names = column_labels(data), column_names(data)
    if repeated := [label for label, count in Counter(names or ()).items() if count > 1]:
        raise InputError(f"{name} has several columns named {quoted(repeated)}. Rename them.")
    if not names and labels and expected and labels != expected and set(labels) == set(expected):
        raise InputError(
            f"{name} has its columns in the order {quoted(labels, 4)}, where {quoted(expected, 4)} "
            "is expected. Put them in that order."
        )
