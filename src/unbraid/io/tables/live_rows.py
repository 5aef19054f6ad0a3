"""From the lines of a table that is still growing to rows of a model's channels.

Unlike a whole file, it shows too little to guess its layout from. The model's names show it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from unbraid._checks import quoted
from unbraid._errors import InputError, warn
from unbraid.io.following import Lines
from unbraid.io.read_options import NO_TIME, ReadOptions
from unbraid.io.tables import angles
from unbraid.io.tables import cells as text
from unbraid.io.tables.header import DELIMITERS, commented_names, has_values, is_comment, split_rows
from unbraid.io.tables.stamps import MISSING, is_counter_name, is_time_name, looks_like_date

_LINES_TO_BEGIN = 100  # within which a row must have come


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # of the columns
    channels: list[int | None]  # the column of each of the model's, if it has one


class Rows(NamedTuple):
    lines: list[int]
    values: np.ndarray  # (rows, channels), with NaN where a reading is missing
    stamps: dict[str, list[str]]  # the cells of the group's column and the time's, as they are


class LiveRows:
    """It warns of each bad line, by its number, and skips it."""

    def __init__(self, label: str, width: int, options: ReadOptions) -> None:
        """``options.channels`` names the model's ``width`` channels, if they have names."""
        self._label, self._width, self._options = label, width, options
        self._layout: Layout | None = None
        self.time: str | None = None  # the name of its column, which the first row settles
        self._has_begun, self._above = False, ""
        self._limits = set[str]()  # the comments in which PLUMED declares columns periodic
        # Each channel that may be the cosine or sine of a column, with that column's name.
        self._angles = {one: one[4:] for one in options.channels or () if one[:4] in angles.PARTS}

    def rows(self, lines: Lines) -> Iterator[Rows]:
        """Of the next lines; in several parts, if a new header comes among them."""
        kept: list[tuple[int, list[str]]] = []
        for number, line in enumerate(lines.texts, lines.first):
            if line.startswith("#!") and angles.LIMIT.match(line):
                self._limits.add(line)
            elif header := self._as_header(line):
                yield from self._parsed(kept)
                self._layout, kept = header, []
            elif cells := self._cells(number, line):
                kept.append((number, cells))
            elif not self._has_begun and not kept and number > _LINES_TO_BEGIN:
                names = f", and no header with {quoted(self._options.channels or (), 4)}"
                raise InputError(
                    f"{self._label} has no row of the model's {self._width} channels"
                    f"{names * bool(self._options.channels and not self._layout)}. Give a text "
                    "table like that of the fit."
                )
        yield from self._parsed(kept)

    def _as_header(self, line: str) -> Layout | None:
        wanted = self._options.channels or ()
        if not any(self._angles.get(name, name) in line for name in wanted):
            return None

        def layout(delimiter: str) -> Layout:
            names = _split(line, delimiter) or [""]
            is_commented = is_comment(names) and names[0] != "#"
            names = (
                commented_names(names) if is_commented or names[0] + delimiter == "# " else names
            )
            places = {name: at for at, name in enumerate(names)}
            return Layout(
                delimiter,
                names,
                [places.get(x, places.get(self._angles.get(x, x))) for x in wanted],
            )

        marks = " " if line.startswith("#!") else DELIMITERS
        best = min(map(layout, marks), key=lambda one: one.channels.count(None))
        n_found = len(wanted) - best.channels.count(None)
        # Channels may have numbers as names, which a row of data would then share by chance.
        needed = len(wanted) if has_values(best.names) else min(len(wanted), len(best.names)) / 2
        if n_found < needed or len(best.names) < len(wanted) / 4:
            return None
        if lacking := [name for name, at in zip(wanted, best.channels, strict=True) if at is None]:
            warn(f"{self._label} lacks the channels {quoted(lacking)}, which count as missing.")
        return best

    def _cells(self, number: int, line: str) -> list[str] | None:
        """Of a row of data; None for anything else."""
        if self._layout is None:
            self._layout = self._by_position(line)
            self._above = line if line.strip() else self._above
        if self._layout is None or not (cells := _split(line, self._layout.delimiter)):
            return None
        width = len(self._layout.names) - (self._layout.names[-1] == "")
        if is_comment(cells) or not (self._has_begun or has_values(cells) or number > 3):
            return None  # such as a line of units
        if len(cells) < width or any(cells[len(self._layout.names) :]):
            self._skip(number, f"it has {len(cells)} cells where the others have {width}")
            return None
        return cells

    def _by_position(self, line: str) -> Layout | None:
        """For a row that has just the channels, or a time and then the channels."""
        for delimiter in DELIMITERS:
            cells = _split(line.rstrip(delimiter) if delimiter == ";" else line, delimiter)
            n_more = len(cells) - self._width
            if n_more in (0, 1) and has_values(cells) and not is_comment(cells):
                if n_more == 0 and looks_like_date(cells[0]):
                    continue
                above = _split(self._above, delimiter)
                if self._options.channels and len(above) == len(cells) and not is_comment(above):
                    raise InputError(
                        f"{self._label} has the columns {quoted(above)}, but the model needs "
                        f"{quoted(self._options.channels)}. Rename them to match."
                    )
                if self._options.channels:
                    warn(f"{self._label} has no header, so its channels are matched by position.")
                names = ["time"] * n_more + [f"column {at + n_more}" for at in range(self._width)]
                return Layout(delimiter, names, list(range(n_more, len(cells))))
        return None

    def _parsed(self, kept: Sequence[tuple[int, list[str]]]) -> Iterator[Rows]:
        if not kept or (layout := self._layout) is None:
            return
        if not self._has_begun:
            self.time, self._has_begun = self._time_column(layout, kept[0][1]), True
        cells = ["" if at is None else row[at] for _, row in kept for at in layout.channels]
        values, is_good = self._numbers(cells).reshape(len(kept), -1), np.ones(len(kept), bool)
        for row, at in np.argwhere(~np.isfinite(values)).tolist():
            cell, values[row, at] = cells[row * self._width + at], np.nan
            is_status = self._options.missing != "error" and text.is_status(cell)
            if is_good[row] and cell.lower() not in MISSING and not is_status:
                name, is_good[row] = layout.names[layout.channels[at] or 0], False
                self._skip(kept[row][0], f"{cell[:40]!r} in {name!r} is no finite number")
        for row, (number, own) in enumerate(kept) if self.time in layout.names else ():
            cell = own[layout.names.index(self.time or "")]
            if is_good[row] and text.is_word(cell) and not looks_like_date(cell):
                is_good[row] = False
                self._skip(number, f"{cell[:40]!r} in {self.time!r} is no time")
        for at, name in enumerate(self._options.channels or () if self._angles else ()):
            if (
                layout.channels[at] is not None
                and name not in layout.names
                and self._angles.get(name) in layout.names
            ):
                turn = angles.periods_in(self._label, [*self._limits]).get(name[4:], np.nan)
                values[:, at] = angles.PARTS[name[:4]](2 * np.pi / turn * values[:, at])
        good = [one for one, is_kept in zip(kept, is_good, strict=True) if is_kept]
        stamps = {
            name: [row[layout.names.index(name)] if name in layout.names else "" for _, row in good]
            for name in filter(None, (self._options.group, self.time))
        }
        if good:
            yield Rows([number for number, _ in good], values[is_good], stamps)

    def _numbers(self, cells: list[str]) -> np.ndarray:
        decimal = self._options.decimal
        if decimal is None and self._layout and self._layout.delimiter != ",":
            cells = [cell.replace(",", ".") for cell in cells]
        column = text.as_arrow(pa.array(cells))
        return np.array(text.numbers(text.with_points(column, decimal or ".", bool(decimal))))

    def _time_column(self, layout: Layout, cells: list[str]) -> str | None:
        asked = self._options.time
        for name in (self._options.group, asked):
            if name not in (None, NO_TIME, *layout.names, *self._options.optional):
                raise InputError(
                    f"{self._label} has no column {name!r}, only {quoted(layout.names)}."
                )
        if asked in (NO_TIME, *layout.names):
            return None if asked == NO_TIME else asked
        others = [
            (name, cell)
            for at, (name, cell) in enumerate(zip(layout.names, cells, strict=False))
            if at not in layout.channels and name != self._options.group
        ]
        # A time of day before a date, which changes only once a day.
        timed = sorted((":" not in cell, name) for name, cell in others if looks_like_date(cell))
        names = [name for _, name in timed] + [name for name, _ in others if is_time_name(name)]
        return next(iter(names + [name for name, _ in others if is_counter_name(name)]), None)

    def _skip(self, number: int, cause: str) -> None:
        warn(f"{self._label}, line {number}: {cause}. The line is skipped.")


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(InputError, StopIteration):
        return next(split_rows("", [line], delimiter)).cells
    return []
