"""A file as the commands use it: channels, recordings, and the columns to carry along."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid._frames import check_finite_frames, describe
from unbraid.io import dates, long_timeline
from unbraid.io.framing import Previews
from unbraid.io.request import NO_TIME, Request
from unbraid.io.roles import Roles, assign_roles, flagged_columns
from unbraid.io.sheet import Column, Sheet
from unbraid.io.spool import stacked
from unbraid.io.stamps import looks_like_date, tells_time
from unbraid.io.text import MISSING, looks_like_number
from unbraid.io.timeline import Timeline, break_at_jumps, by_groups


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
    colours: np.ndarray | None  # the column for --color-by
    key: str | None  # of the array or worksheet within the file
    rate: int | None  # rows a second, for sound
    text_channels: list[str]  # their classes are numbered
    notes: list[str]  # what the user should know of the reading
    previews: Previews | None  # of a video or of images, which are sharper than ``values``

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


def make_table(path: Path, sheet: Sheet, request: Request) -> Table:
    flagged = flagged_columns(sheet, request)
    is_long = sheet.lines is None and len(sheet.columns[0].values) > long_timeline.ROWS_AT_ONCE
    top = sheet.part(slice(0, long_timeline.ROWS_AT_ONCE)) if is_long else sheet
    timeline = by_groups(top, flagged_columns(top, request).get("--group"))
    roles = assign_roles(sheet, request, flagged, timeline.order)
    for column in roles.stamps if sheet.frames is None else ():
        _check_last_stamp(sheet, column)
    if sheet.frames is None:
        values = _values(sheet, roles.channels, request)
        n_missing = _count_missing(sheet, roles.channels, values, request)
    elif request.scoring:
        raise InputError(
            f"{sheet.label} holds frames. Give a table, with a column for each factor."
        )
    else:
        remedy = "Fill such values in, or break the recording at a NaN with --missing gap."
        values = sheet.frames
        n_missing = check_finite_frames(values, sheet.label, request.missing == "gap", remedy)
    minds_time = request.time != NO_TIME and request.in_order
    if is_long:
        group = flagged["--group"].name if "--group" in flagged else None
        clocks = [column.name for column in roles.stamps if minds_time]
        timeline = long_timeline.in_parts(
            sheet, group, clocks, request if minds_time else Request()
        )
    elif minds_time:
        break_at_jumps(sheet, timeline, roles.stamps, request)

    carried = [flagged["--group"]] if "--group" in flagged else []
    stamps = {_title(sheet, column): column.shown for column in carried + roles.stamps}
    notes = [*sheet.notes, *_notes(sheet, roles), *timeline.notes]
    if n_missing:
        notes.append(f"{sheet.label}: {n_missing} rows have missing values, and are left empty.")
    return Table(
        path,
        values,
        [column.name for column in roles.channels],
        sheet.named,
        stamps,
        timeline,
        roles.left_out,
        n_missing,
        _colours(flagged.get("--color-by"), request),
        sheet.key,
        sheet.rate,
        [column.name for column in roles.channels if not column.is_numeric],
        notes,
        sheet.previews,
    )


def _colours(column: Column | None, request: Request) -> np.ndarray | None:
    """Dates become seconds, for they are a scale and not classes."""
    if column is not None and column.values.dtype == object and tells_time(column):
        for times in dates.readings(column.values, request.dates).values():
            if np.isfinite(times).mean() > 0.9:
                return times
    return None if column is None else column.values


def _title(sheet: Sheet, column: Column) -> str:
    return (column.name or "index") if sheet.named or column.beside else f"column_{column.name}"


def _notes(sheet: Sheet, roles: Roles) -> list[str]:
    notes = []
    if roles.stamps and sheet.frames is None:
        names = quoted(column.name for column in roles.stamps)
        notes.append(f"{sheet.label}: time or index, not a channel: {names}.")
    for reason in dict.fromkeys(roles.left_out.values()):
        names = quoted(name for name, why in roles.left_out.items() if why == reason)
        notes.append(f"{sheet.label}: left out ({reason}): {names}.")
    return notes


def _check_last_stamp(sheet: Sheet, column: Column) -> None:
    ends = [str(cell) for cell in column.shown[[0, -1]]]
    first, last = (looks_like_number(cell) or looks_like_date(cell) for cell in ends)
    if first and not last and ends[1].lower() not in {*MISSING, "nat"}:
        raise InputError(
            f"{sheet.label}: the last row has {ends[1]!r} in column {column.name!r}, where the "
            "others have a time or an index. If it is a row of totals, remove it."
        )


def _values(sheet: Sheet, channels: list[Column], request: Request) -> np.ndarray:
    if sheet.matrix is not None:
        own = sheet.columns[: sheet.matrix.shape[1]]
        if [column.name for column in channels] == [column.name for column in own]:
            return sheet.matrix  # which may be mapped from the file
    faults = [(column.fault, column.name) for column in channels if column.fault]
    if not request.text_as_classes:
        faults += [((0, str(c.values[0])), c.name) for c in channels if not c.is_numeric]
    if faults:
        (row, cell), name = min(faults)
        raise InputError(
            f"{sheet.place(row, name)}: {cell[:40]!r} is not a plain, finite number. Correct it, "
            "or leave the column out with --drop."
        )
    columns = [c.values if c.is_numeric else _classes(c.values) for c in channels]
    chunks = row_chunks(len(columns[0]), len(columns))
    return stacked(np.array([column[rows] for column in columns]).T.copy() for rows in chunks)


def _classes(cells: np.ndarray) -> np.ndarray:
    """Numbered as they first appear. Texts that look the same are one class, and "none" is one."""
    seen: dict[str, int] = {}

    def number(cell: str) -> float:
        if cell.lower() in MISSING and cell.lower() != "none":
            return np.nan
        return seen.setdefault(" ".join(unicodedata.normalize("NFKC", cell).split()), len(seen))

    return np.array([number(str(cell)) for cell in cells])


def _count_missing(
    sheet: Sheet, channels: list[Column], values: np.ndarray, request: Request
) -> int:
    count = 0
    for rows in row_chunks(*values.shape) if values.dtype.kind == "f" else ():
        chunk = values[rows]
        refused = np.isinf(chunk) if request.missing == "gap" else ~np.isfinite(chunk)
        if refused.any():
            row, at = divmod(int(refused.argmax()), values.shape[1])
            place = sheet.place(rows.start + row, channels[at].name)
            if np.isinf(chunk[row, at]):
                raise InputError(f"{place}: the value is infinite. Correct it, or make it NaN.")
            remedy = "" if request.scoring else ", or break the recording there with --missing gap"
            raise InputError(
                f"{place}: the value is missing (empty or NaN). Fill it in, choose other channels "
                f"with --columns{remedy}."
            )
        count += int(np.isnan(chunk).any(1).sum())
    if count == len(values):
        raise InputError(
            f"{sheet.label}: every row has a missing value. Leave out the channels that have many "
            "with --drop."
        )
    return count
