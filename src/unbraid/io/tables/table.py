"""A file as the commands use it: channels, recordings, and the columns to carry along."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unbraid._checks import check_weights, quoted
from unbraid._errors import InputError
from unbraid._frames import check_finite_frames, describe
from unbraid.data.mne_objects import MARKED_BAD
from unbraid.io.framing import Previews
from unbraid.io.read_options import NO_TIME, ReadOptions
from unbraid.io.tables import dates, long_timeline
from unbraid.io.tables.angles import on_a_circle, wanted_parts
from unbraid.io.tables.long_tables import check_not_long
from unbraid.io.tables.periods import Period, period_of
from unbraid.io.tables.roles import Roles, assign_roles, colour_columns, flagged_columns
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import tells_time
from unbraid.io.tables.timeline import Timeline, break_at_jumps, by_groups
from unbraid.io.tables.totals import check_no_totals
from unbraid.io.tables.values import channel_values


@dataclass(frozen=True)
class Table:
    """Every array here has the file's rows, in the file's order."""

    path: Path
    # (rows, channels) or (rows, colours, height, width); NaN where missing, if that was allowed
    values: np.ndarray
    labels: list[str]  # of the channels: their names, or their places in a file that names none
    named: bool
    stamps: dict[str, np.ndarray]  # the group, time and index columns
    timeline: Timeline
    left_out: dict[str, str]  # the reason, under the column's name
    n_missing: int  # rows
    colours: dict[str, np.ndarray]  # the columns for --color-by
    weights: np.ndarray | None  # the column for --weights
    key: str | None  # of the array or worksheet within the file
    rate: int | None  # rows a second, for sound
    period: Period
    text_channels: list[str]  # their classes are numbered
    notes: list[str]  # what the user should know of the reading
    previews: Previews | None  # of a video or of images, which are sharper than ``values``
    units: list[str]  # of the channels; empty where the file gives none
    missing: str  # what NaN means in it: as asked, or "impute" if the format itself marks values
    places: dict[str, tuple[float, ...]]  # of the channels that are electrodes on a head
    omits_silent: bool  # it counts spikes, and a unit that never fired has no channel

    @property
    def channels(self) -> list[str] | None:
        return self.labels if self.named else None

    @property
    def frame_shape(self) -> tuple[int, ...] | None:
        return self.values.shape[1:] if self.values.ndim > 2 else None

    @property
    def content(self) -> str:
        """What a row is, for messages."""
        if self.frame_shape:
            return f"frames of {describe(self.frame_shape)}"
        return f"{self.values.shape[1]} {'channels' if self.named else 'unnamed channels'}"


def make_table(path: Path, sheet: Sheet, options: ReadOptions) -> Table:
    asked, is_bad = options.missing, _is_bad_for_the_model(sheet, options)
    if asked == "error" and (sheet.marks_missing or any(is_bad)):
        options = replace(options, missing="impute")
    if any(is_bad):
        sheet = _with_bad_channels_missing(sheet, is_bad)
    sheet = replace(
        sheet, columns=sheet.columns + wanted_parts(sheet.columns, options.channels or ())
    )
    flagged, notes = flagged_columns(sheet, options), [*sheet.notes]
    is_long = sheet.line_of is None and len(sheet.columns[0].values) > long_timeline.ROWS_AT_ONCE
    top = sheet.part(slice(0, long_timeline.ROWS_AT_ONCE)) if is_long else sheet
    timeline = by_groups(top, flagged_columns(top, options).get("--group"))
    roles = assign_roles(sheet, options, flagged, timeline.order)
    check_no_totals(sheet, roles)
    check_not_long(sheet, roles, options)
    if not (options.channels or options.scoring) and (
        angles := [one.name for one in roles.channels if one.turn]
    ):
        notes.append(f"{sheet.label}: periodic, and so taken as cosine and sine: {quoted(angles)}.")
        roles = replace(roles, channels=[x for one in roles.channels for x in on_a_circle(one)])
    if sheet.frames is None:
        values, n_missing = channel_values(sheet, roles.channels, options, notes)
    elif options.scoring:
        raise InputError(
            f"{sheet.label} holds frames. Give a table, with a column for each factor."
        )
    else:
        remedy = "Fill such values in, or break the recording at a NaN with --missing gap."
        values = sheet.frames
        n_missing = check_finite_frames(values, sheet.label, options.missing != "error", remedy)
    minds_time = options.time != NO_TIME and options.in_order
    if is_long:
        group = flagged["--group"].name if "--group" in flagged else None
        clocks = [column.name for column in roles.stamps if minds_time]
        timeline = long_timeline.in_parts(
            sheet, group, clocks, options if minds_time else ReadOptions()
        )
    elif minds_time:
        break_at_jumps(sheet, timeline, roles.stamps, options)

    carried = [flagged["--group"]] if "--group" in flagged else []
    stamps = {_title(sheet, column): column.shown for column in carried + roles.stamps}
    is_untimed = not (timeline.jumps or timeline.is_dated or any(map(tells_time, roles.stamps)))
    if options.row_period and is_untimed and not timeline.is_gathered:
        stamps["time"] = (np.arange(len(values)) * options.row_period).round(18)
    notes += [*_notes(sheet, roles), *timeline.notes]
    if n_missing:
        is_filled = options.missing == "impute" and sheet.frames is None
        fate = "which are filled in" if is_filled else "and are left empty"
        notes.append(f"{sheet.label}: {n_missing} rows have missing values, {fate}.")
    return Table(
        path,
        values,
        [column.name for column in roles.channels],
        sheet.named,
        stamps,
        timeline,
        roles.left_out,
        n_missing,
        {one.name: colour_values(one, options) for one in colour_columns(sheet, options)},
        _weights(sheet, flagged["--weights"], values) if "--weights" in flagged else None,
        sheet.key,
        sheet.rate,
        period_of(path, sheet, timeline, roles.stamps),
        [column.name for column in roles.channels if not column.is_numeric],
        notes,
        sheet.previews,
        [column.unit for column in roles.channels],
        options.missing if n_missing else asked,
        {column.name: column.place for column in roles.channels if column.place},
        sheet.omits_silent,
    )


def _is_bad_for_the_model(sheet: Sheet, options: ReadOptions) -> list[bool]:
    """For each column: whether a fitted model needs it, while the file marks it bad."""
    needed = set(options.channels or ())
    return [column.unfit == MARKED_BAD and column.name in needed for column in sheet.columns]


def _with_bad_channels_missing(sheet: Sheet, is_bad: list[bool]) -> Sheet:
    both, nothing = list(zip(sheet.columns, is_bad, strict=True)), np.float64(np.nan)
    note = f"{sheet.label}: marked bad, and so missing: {quoted(c.name for c, bad in both if bad)}."
    columns = [
        replace(one, values=np.broadcast_to(nothing, one.values.shape)) if bad else one
        for one, bad in both
    ]
    return replace(sheet, columns=columns, matrix=None, notes=[*sheet.notes, note])


def colour_values(column: Column, options: ReadOptions) -> np.ndarray:
    """Dates become seconds, for they are a scale and not classes."""
    if column.values.dtype == object and tells_time(column):
        for times in dates.readings(column.values, options.dates).values():
            if np.isfinite(times).mean() > 0.9:
                return times
    return column.values


def _weights(sheet: Sheet, column: Column, values: np.ndarray) -> np.ndarray:
    """A row whose channels are missing as well needs no weight."""
    if column.fault or not column.is_numeric:
        row, cell = column.fault or (0, str(column.values[0]))
        raise InputError(
            f"{sheet.place(row, column.name)}: {cell[:40]!r} is no number, and so no weight. "
            "Correct it, or give --weights another column."
        )
    weights = column.values.astype(np.float64)
    lacking = np.flatnonzero(np.isnan(weights))
    weights[lacking[np.isnan(values[lacking]).any(tuple(range(1, values.ndim)))]] = 0
    check_weights(weights, lambda row: sheet.place(row, column.name))
    return weights


def _title(sheet: Sheet, column: Column) -> str:
    return (column.name or "index") if sheet.named or column.beside else f"column_{column.name}"


def _notes(sheet: Sheet, roles: Roles) -> list[str]:
    notes = []
    if roles.stamps and sheet.frames is None and not sheet.typed:
        names = quoted(column.name for column in roles.stamps)
        notes.append(f"{sheet.label}: time or index, not a channel: {names}.")
    for reason in dict.fromkeys(roles.left_out.values()):
        names = quoted(name for name, why in roles.left_out.items() if why == reason)
        notes.append(f"{sheet.label}: left out ({reason}): {names}.")
    return notes
