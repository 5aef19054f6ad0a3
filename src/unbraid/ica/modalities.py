"""The two halves of explicit pairs: whether they have the same channels, and their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from unbraid._errors import InputError, warn
from unbraid._frames import frame_shape_of
from unbraid.data import Recordings
from unbraid.data.arrays import column_names
from unbraid.data.recordings import unchecked
from unbraid.ica.data_checks import Terms, as_tables, with_codes_missing
from unbraid.ica.solvers.problem import THE_DATA
from unbraid.stats import moments

_JUDGED_PAIRS = 20_000
_PAIRS_PER_CHANNEL = 50  # with fewer, two sets of channels correlate by chance
_WIDEST = 512


def is_shared(shared: object, X: Any, X_tilde: Any, n_own_encoders: int) -> bool:
    """Whether one encoder serves both halves."""
    if isinstance(shared, bool | np.bool_):
        if shared and n_own_encoders == 2:
            raise InputError("shared=True asks for one encoder, but two were given. Give one.")
        return bool(shared)
    if not (isinstance(shared, str) and shared == "auto"):
        raise InputError(f"shared must be True, False or 'auto', but is {shared!r}.")
    return n_own_encoders < 2 and not _differ(_channels(X), _channels(X_tilde))


def side_of(X: Any, sides: Sequence[Any]) -> int:
    """1 if X can only be of the second modality. ``sides`` have scikit-learn's record of each."""
    first, second = (
        _differ(
            _channels(X),
            (side.frame_shape_ or side.n_features_in_, set(getattr(side, "feature_names_in_", ()))),
        )
        for side in sides
    )
    return int(first and not second)


def warn_if_unlike(data: Recordings, n_components: int) -> None:
    """Two modalities of equal width look like one, and a shared encoder would find little."""
    first, second = data.arrays
    stride, width = -(-len(first) // _JUDGED_PAIRS), first.shape[1]
    if first.ndim > 2 or width > _WIDEST or len(first) < _PAIRS_PER_CHANNEL * width * stride:
        return
    halves = [np.asarray(half[::stride], np.float64) for half in (first, second)]
    if np.isnan(halves).any():
        return
    reach = np.abs(halves).max((0, 1)).clip(min=1e-300)
    one, other = ((half / reach) - (half / reach).mean(0) for half in halves)
    spread = np.vstack([one, other]).std(0).clip(min=1e-300)
    one, other = one / spread, other / spread
    slowest = moments.slow_directions(one, other)
    together, apart = (
        moments.gaussian_information(one @ left[:, :n_components], other @ right[:, :n_components])
        for left, right in ((slowest, slowest), moments.canonical_directions(one, other))
    )
    if apart.sum() > 1.5 * together.sum() + 0.25:
        warn(
            "X and X_tilde are taken to have the same channels, but are much more closely related "
            "if they have not. For two modalities pass shared=False; shared=True silences this."
        )


Channels = tuple[object, set[Any]]  # how many or the shape of a frame, and any names


def _channels(data: Any) -> Channels:
    try:
        shape = tuple(data.shape) if hasattr(data, "shape") else np.shape(data)
    except ValueError:  # ragged, which is reported when the table is checked
        shape = ()
    names = {name for name in getattr(data, "columns", ()) if isinstance(name, str)}
    if len(shape) > 2:
        return frame_shape_of(shape), names
    return (shape[1] if len(shape) == 2 else None), names


def _differ(one: Channels, other: Channels) -> bool:
    return one[0] != other[0] or bool(one[1] and other[1] and one[1] != other[1])


def paired(
    X: Any, X_tilde: Any, channels: Sequence[BaseEstimator], terms: Terms
) -> dict[str, Recordings]:
    """The rows of each modality under its name. ``channels`` holds the record of each one's
    channels, which a fit fills in."""
    halves, found = {"X": X, "X_tilde": X_tilde}, {}
    groups = {THE_DATA: halves} if len(channels) == 1 else {k: {k: x} for k, x in halves.items()}
    for (name, group), own in zip(groups.items(), channels, strict=True):
        tables = as_tables(group, own, terms, terms.missing)
        data = unchecked(tables, column_names(next(iter(group.values()))))
        data._missing = terms.missing
        found[name] = with_codes_missing(data, None)
    first, second = (len(array) for data in found.values() for array in data.arrays)
    if first != second:
        raise InputError(
            f"X has {first} rows and X_tilde has {second}. Row i of one must belong with row i of "
            "the other."
        )
    return found
