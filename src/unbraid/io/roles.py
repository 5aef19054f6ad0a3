"""Which of a file's columns are channels, which tell time, and which are left out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.request import Request, matching
from unbraid.io.sheet import Column, Sheet
from unbraid.io.stamps import counts_rows, is_row_name, tells_time

TEXT, EMPTY, DROPPED, NOT_CHOSEN = "text", "empty", "--drop", "not chosen"


@dataclass(frozen=True)
class Roles:
    channels: list[Column]
    stamps: list[Column]  # time and index
    left_out: dict[str, str]  # the reason, under the column's name


def flagged_columns(sheet: Sheet, request: Request) -> dict[str, Column]:
    """The columns that --group, --time and --color-by name, under those flags."""
    names = Counter(column.name for column in sheet.columns)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"{sheet.label} has several columns named {quoted(repeated)}. Rename them."
        )
    columns, found = {column.name: column for column in sheet.columns}, {}
    for flag, name in request.named_columns().items():
        if name in columns:
            found[flag] = columns[name]
        elif name not in request.optional:
            raise InputError(
                f"{sheet.label} has no column {name!r} for {flag}. It has {quoted(names)}."
            )
    return found


def assign_roles(
    sheet: Sheet, request: Request, flagged: dict[str, Column], order: np.ndarray
) -> Roles:
    """``order`` lays the rows out recording after recording."""
    columns = {column.name: column for column in sheet.columns}
    apart = {column.name: flag for flag, column in reversed(flagged.items())}
    dropped = set(matching(sheet.label, "--drop", request.drop, list(columns)))
    chosen = _chosen(sheet, request, [name for name, one in columns.items() if not one.beside])
    # A pattern such as * does not make the time a channel, but its name does.
    named = set(request.channels or ()) if sheet.named else set()
    named |= {
        part.strip() for pattern in request.columns for part in [pattern, *pattern.split(",")]
    }
    first = next((name for name in columns if apart.get(name) != "--group"), None)
    in_order = bool((np.diff(order) > 0).all())

    def is_stamp(column: Column) -> bool:
        if column.is_index or tells_time(column):
            return True
        if sheet.named and is_row_name(column.name, column is sheet.columns[0]):
            return True
        is_array = sheet.matrix is not None
        if not column.is_numeric or sheet.rate or (is_array and request.scoring):
            return False
        values = column.values if in_order else column.values[order]
        may_restart = "--group" in flagged or not (is_array or request.scoring)
        return counts_rows(column.name, column.name == first, values, may_restart)

    channels, stamps, left_out = {}, [], {}
    for name, column in columns.items():
        if name in dropped and name not in apart:
            left_out[name] = DROPPED
        elif apart.get(name) == "--group":
            left_out[name] = "--group"
        elif apart.get(name) == "--time" or (name not in named and is_stamp(column)):
            stamps.append(column)
        elif name in apart:
            left_out[name] = apart[name]
        elif chosen is not None and name not in chosen:
            left_out[name] = NOT_CHOSEN
        elif name not in named and (reason := _why_unusable(column, request)):
            left_out[name] = reason
        else:
            channels[name] = column
    if not channels:
        raise InputError(
            f"{sheet.label} has no column of numbers to use besides time, only {quoted(columns)}. "
            "Channels go in columns, and time steps in rows; --columns names them outright."
        )
    if request.channels and sheet.named:
        _check_has_all(sheet, request, list(channels))
        return Roles([channels[name] for name in request.channels], stamps, left_out)
    return Roles(list(channels.values()), stamps, left_out)


def _chosen(sheet: Sheet, request: Request, names: list[str]) -> set[str] | None:
    if request.channels and sheet.named:
        return set(request.channels)
    return set(matching(sheet.label, "--columns", request.columns, names)) or None


def _why_unusable(column: Column, request: Request) -> str | None:
    if not column.is_numeric:
        return None if request.text_as_classes else TEXT
    values = column.values
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return TEXT if column.fault else EMPTY
    return None


def _check_has_all(sheet: Sheet, request: Request, present: list[str]) -> None:
    if missing := sorted(set(request.channels or ()) - set(present)):
        raise InputError(
            f"{sheet.label} lacks the channels {quoted(missing)}, which the model needs. Its "
            f"columns are {quoted(column.name for column in sheet.columns)}. Rename them to "
            "match, or give another file."
        )
