"""Sessions whose named channels differ, laid out under one list of channels."""

from collections.abc import Mapping, Sequence

import numpy as np

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid.data.spool import stacked


def all_channels(sessions: Mapping[str, Sequence[str]]) -> list[str]:
    """In the order in which they first appear. Shared channels must link all the sessions, for
    nothing else tells that a factor of one is a factor of another."""
    (first, names), *others = sessions.items()
    linked, rest = set(names), dict(others)
    while joining := [name for name, own in rest.items() if linked.intersection(own)]:
        linked.update(*(rest.pop(name) for name in joining))
    if rest:
        name, own = next(iter(rest.items()))
        raise InputError(
            f"{name} shares no channel with {first}, so their factors cannot be matched: it has "
            f"{quoted(own, 4)}, against {quoted(names, 4)}. Give the same channel the same name "
            "in both, or fit each by itself."
        )
    return list(dict.fromkeys(channel for own in sessions.values() for channel in own))


def under_channels(
    values: np.ndarray, own: Sequence[str], wanted: Sequence[str], absent: float
) -> np.ndarray:
    """With the ``wanted`` columns. Those that it lacks hold ``absent``: NaN, or 0 for a count."""
    if list(own) == list(wanted):
        return values
    places = {name: at for at, name in enumerate(own)}
    picks = np.array([places.get(name, -1) for name in wanted])
    needs_nan = np.isnan(absent) and (picks < 0).any()

    def piece(rows: slice) -> np.ndarray:
        found = values[rows][:, picks].astype(
            np.result_type(values.dtype, np.float32) if needs_nan else values.dtype, order="C"
        )
        if (picks < 0).any():
            found[:, picks < 0] = absent
        return found

    return stacked(map(piece, row_chunks(len(values), len(wanted))))
