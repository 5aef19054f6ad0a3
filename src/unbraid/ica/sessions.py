"""Bringing several tables or `Recordings` to the same channels, by their names."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError, warn
from unbraid.data.arrays import check_labels, column_names
from unbraid.data.clocks import common_period
from unbraid.data.recordings import Recordings, n_rows, unchecked
from unbraid.data.sessions import all_channels, under_channels


def with_same_columns(parts: dict[str, Any], wanted: list[str] | None) -> dict[str, Any]:
    """DataFrames with the ``wanted`` columns, or else with those of all; NaN where one lacks any.
    Tables without names stay as they are."""
    own = {name: column_names(part) or [] for name, part in parts.items()}
    if not all(own.values()):
        return parts
    wanted = _channels_for(own, wanted)
    for name, part in parts.items():
        check_labels(name, part, None)
    return {
        name: part
        if own[name] == wanted
        else part.set_axis(own[name], axis=1).reindex(columns=wanted)
        for name, part in parts.items()
    }


def joined(
    parts: dict[str, Any], wanted: list[str] | None, missing: str
) -> tuple[Recordings, list[int]]:
    """Several sessions as one `Recordings`, and the rows of each. A channel that a session lacks is
    missing under "impute". Otherwise it must be a unit that never fired there."""
    sessions = {k: x if isinstance(x, Recordings) else Recordings(x) for k, x in parts.items()}
    first, *others = sessions.values()
    own = {name: session.channels or [] for name, session in sessions.items()}
    may_differ = missing == "impute" or all(one._omits_silent for one in sessions.values())
    if may_differ and all(own.values()):
        wanted = _channels_for(own, wanted)
    else:
        _check_alike(sessions, wanted)
        wanted = first.channels
    if not others and first.channels == wanted:
        data = copy(first)
    else:
        absent = np.nan if missing == "impute" else 0
        arrays = (
            under_channels(array, own[name], wanted or [], absent)
            for name, session in sessions.items()
            for array in session.arrays
        )
        period, doubt = common_period({name: one.period for name, one in sessions.items()})
        data = unchecked(arrays, wanted, period)
        units = {
            x: unit
            for one in sessions.values()
            for x, unit in zip(one.channels or (), one.units or (), strict=False)
        }
        data.units = [units.get(name, "") for name in wanted] if wanted and units else first.units
        data._has_checked_codes = all(one._has_checked_codes for one in sessions.values())
        data._longest_step = max(one._longest_step or 0 for one in sessions.values()) or None
        if doubt:
            warn(doubt)
    data._missing = missing
    return data, [n_rows(session) for session in sessions.values()]


def _check_alike(sessions: dict[str, Recordings], wanted: list[str] | None) -> None:
    first_name, first = next(iter(sessions.items()))
    for name, session in sessions.items():
        lacking = [one for one in wanted or () if one not in (session.channels or wanted or ())]
        if lacking and session._missing == "impute":
            raise InputError(
                f"{name} marks {quoted(lacking)} as bad, and the model cannot do without: it has "
                'missing="gap", or was saved by an earlier release. Interpolate the channel, or '
                "fit again."
            )
        if session.channels != first.channels:
            raise InputError(
                f"{name} has other channels than {first_name}. Give the same ones in the same "
                'order. Named channels may differ under missing="impute".'
            )


def _channels_for(own: dict[str, list[str]], wanted: Sequence[str] | None) -> list[str]:
    """A fitted model's ``wanted`` channels; or for a fit, those of all the sessions."""
    if wanted is None:
        return all_channels(own)
    known = set(wanted)
    for name, channels in own.items():
        if known.isdisjoint(channels):
            raise InputError(
                f"{name} shares no channel with the model: it has {quoted(channels, 4)}, against "
                f"{quoted(wanted, 4)}. Give the same channel the same name."
            )
        if new := [one for one in channels if one not in known]:
            warn(
                f"The model does not know the channels {quoted(new)} of {name}. They are not used."
            )
    return list(wanted)
