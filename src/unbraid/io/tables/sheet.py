"""What every reader gives: a file's columns, before it is settled which are channels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unbraid._checks import as_real_array, row_chunks
from unbraid._errors import InputError
from unbraid._frames import check_frames_shape, colours_first
from unbraid._limits import check_channels
from unbraid.data.spool import stacked
from unbraid.io.framing import Previews


@dataclass(frozen=True)
class Column:
    name: str
    values: np.ndarray  # real numbers with NaN where missing, datetime64, or objects that are text
    spelled: np.ndarray | None = None  # the numbers as the file has them
    fault: tuple[int, str] | None = None  # the first row with something that is no number
    is_index: bool = False  # the file says that it labels the rows
    beside: bool = False  # an array of its own next to the table, so never a channel
    is_cyclic: bool = False  # a part of a date or a counter that wraps, which is no clock by itself
    unit: str = ""
    place: tuple[float, ...] | None = None  # of an electrode, in MNE's coordinates of the head
    turn: float | None = None  # its period, if the file declares it an angle
    unfit: str | None = None  # why the file says that it is no channel to use

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "biuf"

    @property
    def shown(self) -> np.ndarray:
        return self.values if self.spelled is None else self.spelled

    def blanks(self) -> np.ndarray:
        """Which rows have no value."""
        return self.values == "" if self.values.dtype == object else np.isnan(self.values)

    def part(self, rows: slice | np.ndarray) -> "Column":
        spelled = None if self.spelled is None else self.spelled[rows]
        return replace(self, values=self.values[rows], spelled=spelled)


@dataclass(frozen=True)
class Sheet:
    label: str  # in messages
    columns: list[Column]
    named: bool  # False if the columns are merely numbered
    matrix: np.ndarray | None = None  # what some of the columns, in their order, are views of
    line_of: Callable[[int], int] | None = None  # a row's line in a text file
    lengths: list[int] | None = None
    key: str | None = None  # of the array or worksheet within the file
    rate: int | None = None  # rows a second, for sound
    notes: list[str] = field(default_factory=list)
    frames: np.ndarray | None = None  # in place of channels; then no column is one
    previews: Previews | None = None
    stated_rate: float | None = None  # rows a second, from an array beside the table
    first_row: int = 0  # of the file, if this is a part of a long one
    typed: bool = False  # the format says which columns are channels, so nothing is guessed
    marks_missing: bool = False  # the format marks missing values, which then need no --missing
    omits_silent: bool = False  # it counts spikes, and a unit that never fired has no column
    also_numbered: bool = False  # the flags may give the columns' places for their names

    @property
    def is_array(self) -> bool:
        return self.matrix is not None and self.line_of is None

    def in_matrix(self) -> list[Column]:
        matrix = np.empty(0) if self.matrix is None else self.matrix
        return [one for one in self.columns if np.may_share_memory(one.values, matrix)]

    def only(self, is_kept: np.ndarray) -> "Sheet":
        """Of an array, these rows, with a break wherever some are left out."""
        assert self.matrix is not None
        matrix = stacked(
            self.matrix[rows][is_kept[rows]] for rows in row_chunks(*self.matrix.shape)
        )
        views = dict(zip((one.name for one in self.in_matrix()), matrix.T, strict=True))
        columns = [
            replace(one, values=views[one.name]) if one.name in views else one.part(is_kept)
            for one in self.columns
        ]
        lengths = self.lengths or [len(is_kept)]
        parts = np.repeat(np.arange(len(lengths)), lengths) + np.cumsum(~is_kept)
        lengths = np.unique(parts[is_kept], return_counts=True)[1].tolist()
        return replace(self, columns=columns, matrix=matrix, lengths=lengths)

    def part(self, rows: slice) -> "Sheet":
        """For looking at time and groups, so without ``lengths``."""
        columns = [column.part(rows) for column in self.columns]
        return replace(self, columns=columns, lengths=None, first_row=rows.start)

    def place(self, row: int, column: str) -> str:
        row += self.first_row
        if self.frames is not None:
            names = [one.values[row] for one in self.columns if one.name == "file"]
            return f"{self.label}, {names[0] if names else f'frame {row} (counting from 0)'}"
        where = f"line {self.line_of(row)}" if self.line_of else f"row {row} (counting from 0)"
        return f"{self.label}, {where}, column {column!r}"


def numbered(count: int) -> list[str]:
    """What the flags call the columns of a file that names none."""
    return [str(position) for position in range(count)]


def check_table_shape(label: str, shape: Sequence[int]) -> None:
    if len(shape) > 2:
        return check_frames_shape(label, tuple(shape))
    if len(shape) == 0 or min(shape) < 1:
        raise InputError(
            f"{label} has shape {tuple(shape)}, but must be (time, channels) and not empty. Give "
            "an array with a row for each time step."
        )
    check_channels(label, shape[1] if len(shape) == 2 else 1)


def transposed(label: str, array: np.ndarray) -> np.ndarray:
    if array.ndim != 2:
        raise InputError(
            f"{label} has shape {array.shape}, and --transpose is for two axes. Leave it out."
        )
    return array.T


def array_sheet(label: str, array: np.ndarray, names: Sequence[str] | None = None) -> Sheet:
    """From (time, channels), from one channel, from records with a field for each column, or
    from frames."""
    check_table_shape(label, array.shape)
    if array.ndim > 2:
        return frames_sheet(label, as_real_array(array, label))
    if array.dtype.names and array.ndim == 1:
        return Sheet(label, [typed_column(label, n, array[n]) for n in array.dtype.names], True)
    matrix = as_real_array(array, label).reshape(len(array), -1)
    labels = names or numbered(matrix.shape[1])
    columns = [Column(name, values) for name, values in zip(labels, matrix.T, strict=True)]
    return Sheet(label, columns, names is not None, matrix)


def frames_sheet(
    label: str,
    frames: np.ndarray,
    columns: Sequence[Column] = (),
    notes: Sequence[str] = (),
    previews: Previews | None = None,
    numbers: np.ndarray | None = None,
) -> Sheet:
    """``numbers`` are the frames' own, if they have any."""
    index = np.arange(len(frames)) if numbers is None else numbers
    stamps = [*columns, Column("frame", index, is_index=True, beside=True)]
    frames = colours_first(frames)
    return Sheet(label, stamps, False, notes=list(notes), frames=frames, previews=previews)


def time_column(seconds: np.ndarray) -> Column:
    return Column("time", seconds.round(9), beside=True, unit="s")


def typed_column(label: str, name: str, values: np.ndarray) -> Column:
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise InputError(
            f"{label}: {name!r} has no single real number or text for each row. Split it into "
            "columns that have."
        )
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind in "OSU":
        values = np.array([as_text(cell) for cell in values.tolist()], dtype=object)
    return Column(name, values)


def as_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Around another library's reader, which may answer a damaged file with any exception."""
    if not path.is_dir():
        path.open("rb").close()  # the usual error for a file that may not be read
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{path} is damaged or is no {kind} file ({cause}). Copy or save it again."
        ) from None
