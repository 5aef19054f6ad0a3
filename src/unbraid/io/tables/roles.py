"""Which of a file's columns are channels, which tell time, and which are left out."""

from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.read_options import ReadOptions, matching, names_a_file
from unbraid.io.tables.calendar import calendar_parts, wraps_round
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import counts_rows, is_row_name, tells_time

TEXT, EMPTY, DROPPED, NOT_CHOSEN = "text", "empty", "--drop", "not chosen"


@dataclass(frozen=True)
class Roles:
    channels: list[Column]
    stamps: list[Column]  # time and index
    left_out: dict[str, str]  # the reason, under the column's name


def flagged_columns(sheet: Sheet, options: ReadOptions) -> dict[str, Column]:
    """The columns that --group, --time, --weights and --pivot name, under those flags."""
    names = Counter(column.name for column in sheet.columns)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"{sheet.label} has several columns named {quoted(repeated)}. Rename them."
        )
    columns, found = {column.name: column for column in sheet.columns}, {}
    for flag, name in options.named_columns().items():
        if name in columns:
            found[flag] = columns[name]
        elif name not in options.optional:
            raise InputError(
                f"{sheet.label} has no column {name!r} for {flag}. It has {quoted(names)}."
            )
    return found


def colour_columns(sheet: Sheet, options: ReadOptions) -> list[Column]:
    """Those that --color-by names: by name, by a pattern, or by the array that they came from."""
    columns, found = {column.name: column for column in sheet.columns}, []
    for wanted in options.colour_names(columns):
        matches = [name for name in columns if name == wanted] or [
            name for name in columns if fnmatchcase(name, wanted) or name.startswith(f"{wanted}[")
        ]
        if not matches and not names_a_file(wanted):
            raise InputError(
                f"{sheet.label} has no column {wanted!r} for --color-by, nor is that a file. It "
                f"has {quoted(columns)}."
            )
        found += matches
    return [columns[name] for name in dict.fromkeys(found)]


def assign_roles(
    sheet: Sheet, options: ReadOptions, flagged: dict[str, Column], order: np.ndarray
) -> Roles:
    """``order`` lays the rows out recording after recording; of a long file, the first ones."""
    if sheet.frames is not None and (options.columns or options.drop):
        raise InputError(
            f"{sheet.label} holds frames, which have no columns. Leave --columns and --drop out."
        )
    columns = {column.name: column for column in sheet.columns}
    apart = {column.name: "--color-by" for column in colour_columns(sheet, options)}
    apart |= {column.name: flag for flag, column in reversed(flagged.items())}
    dropped = set(matching(sheet.label, "--drop", options.drop, list(columns)))
    chosen = _chosen(sheet, options, [name for name, one in columns.items() if not one.beside])
    # A pattern such as * does not make the time a channel, but its name does.
    named = set(options.channels or ()) if sheet.named else set()
    named |= {
        part.strip() for pattern in options.columns for part in [pattern, *pattern.split(",")]
    }
    timing = _timing(sheet, options, apart, order)
    cyclic = _cyclic(sheet, options, timing | apart.keys() | dropped)

    channels, stamps, left_out = {}, [], {}
    for name, column in columns.items():
        if name in dropped and name not in apart:
            left_out[name] = DROPPED
        elif apart.get(name) == "--group":
            left_out[name] = "--group"
        elif apart.get(name) == "--time" or (name in timing and name not in named):
            stamps.append(column)
        elif name in cyclic and name not in named:
            stamps.append(replace(column, is_cyclic=True))
        elif name in apart:
            left_out[name] = apart[name]
        elif chosen is not None and name not in chosen:
            left_out[name] = NOT_CHOSEN
        elif name not in named and (reason := _why_unusable(column, options)):
            left_out[name] = reason
        else:
            channels[name] = column
    if options.channels and sheet.named and not channels:
        _check_has_enough(sheet, options, [])
    if not channels and sheet.frames is None:
        raise InputError(
            f"{sheet.label} has no column of numbers to use besides time, only {quoted(columns)}. "
            "Channels go in columns, and time steps in rows, or else add --transpose. --columns "
            "names them outright."
        )
    if options.channels and sheet.named:
        _check_has_enough(sheet, options, list(channels))
        wanted = [channels[name] for name in options.channels if name in channels]
        return Roles(wanted, stamps, left_out)
    return Roles(list(channels.values()), stamps, left_out)


def _timing(
    sheet: Sheet, options: ReadOptions, apart: dict[str, str], order: np.ndarray
) -> set[str]:
    """The time and index columns: by name or type, and then by how their numbers rise."""
    if sheet.typed:
        return {column.name for column in sheet.columns if column.is_index or column.beside}
    declared = {
        column.name
        for at, column in enumerate(sheet.columns)
        if column.is_index or tells_time(column) or is_row_name(column.name, at == 0)
    }
    is_array = sheet.is_array
    if sheet.rate or (is_array and options.scoring):
        return declared
    others = [column for column in sheet.columns if apart.get(column.name) != "--group"]
    numeric = [column for column in others if column.is_numeric and column.name not in declared]
    rows = slice(len(order)) if (np.diff(order) > 0).all() else order
    may_restart = "--group" in apart.values() or not (is_array or options.scoring)
    rising = {
        column.name
        for column in numeric
        if counts_rows(column.name, column is others[0], column.values[rows], may_restart)
    }
    # If everything rises, rising marks nothing out.
    return declared if len(rising) == len(numeric) else declared | rising


def _cyclic(sheet: Sheet, options: ReadOptions, settled: set[str]) -> set[str]:
    """They would be the slowest factors of all, though they do not rise throughout."""
    if sheet.typed or options.scoring or not sheet.named:
        return set()
    found = [*calendar_parts(sheet.columns).values(), *filter(wraps_round, sheet.columns)]
    return {column.name for column in found} - settled


def _chosen(sheet: Sheet, options: ReadOptions, names: list[str]) -> set[str] | None:
    if options.channels and sheet.named:
        return set(options.channels)
    return set(matching(sheet.label, "--columns", options.columns, names)) or None


def _why_unusable(column: Column, options: ReadOptions) -> str | None:
    if column.unfit:
        return column.unfit
    if not column.is_numeric:
        return None if options.text_as_classes else TEXT
    values = column.values
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return TEXT if column.fault else EMPTY
    return None


def _check_has_enough(sheet: Sheet, options: ReadOptions, present: list[str]) -> None:
    missing = sorted(set(options.channels or ()) - set(present))
    may_lack = present and (options.missing == "impute" or sheet.omits_silent)
    if missing and not may_lack:
        raise InputError(
            f"{sheet.label} lacks the channels {quoted(missing)}, which the model needs. Its "
            f"columns are {quoted(column.name for column in sheet.columns)}. Rename them to "
            "match, or give another file. With --missing impute, some of them will do."
        )
