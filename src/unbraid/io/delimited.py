"""Reading CSV and other delimited text: which columns are channels, and their numbers."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.stamps import is_number_stamp, is_text_stamp, looks_like_date
from unbraid.io.table import Chooser, Table, check_distinct, numbered
from unbraid.io.text import MISSING, TRUTH_VALUES, Cells, looks_like_number, split_cells

_CELLS_AT_ONCE = 2**20


def read_delimited(path: Path, choose: Chooser, text_as_classes: bool = False) -> Table:
    cells = split_cells(path)
    names = cells.header or numbered(cells.width)
    sample = list(zip(*(row for _, row in cells.sample), strict=True))
    comma = _has_decimal_commas(path, cells)
    numeric = [_is_numeric(column) for column in sample]
    # A delimiter at the end of each line makes a column with neither name nor content.
    blank = [
        not any(column) and not (cells.header and name)
        for name, column in zip(names, sample, strict=True)
    ]
    columns = [at for at in range(cells.width) if not blank[at]]
    check_distinct(path, [names[at] for at in columns])
    chosen = choose(path, [names[at] for at in columns], cells.header is not None)

    def is_stamp(at: int) -> bool:
        if numeric[at]:
            return is_number_stamp(names[at], at == 0, _numbers(sample[at], comma))
        return is_text_stamp(names[at], at == 0, sample[at])

    stamps = [at for at in columns if names[at] not in (chosen or ()) and is_stamp(at)]
    if chosen is None:
        channels = [at for at in columns if (numeric[at] or text_as_classes) and at not in stamps]
    else:
        channels = [names.index(name) for name in chosen]
    if not channels:
        raise InputError(
            f"{path} has no column of numbers besides time, only {quoted(names)}. Channels go in "
            "columns, and time steps in rows."
        )
    classes = [at for at in channels if text_as_classes and not numeric[at]]
    values, stamp_cells = _read_columns(path, cells, names, channels, classes, stamps, comma)

    for at, column in zip(stamps, stamp_cells, strict=True):
        _check_last_stamp(path, names[at], column)

    notes = list(cells.notes)
    if stamps:
        notes.append(f"{path}: time or index, not a channel: {quoted(names[at] for at in stamps)}.")
    used = {*channels, *stamps}
    if left_out := [names[at] for at in columns if at not in used]:
        notes.append(f"{path}: left out{'' if chosen else ' as text'}: {quoted(left_out)}.")
    labels = [(names[at] or "index") if cells.header else f"column_{at}" for at in stamps]
    return Table(
        path,
        values,
        [names[at] for at in channels] if cells.header else None,
        dict(zip(labels, stamp_cells, strict=True)),
        text_channels=[names[at] for at in classes],
        notes=notes,
    )


def _check_last_stamp(path: Path, name: str, column: np.ndarray) -> None:
    first, last = (looks_like_number(cell) or looks_like_date(cell) for cell in column[[0, -1]])
    if first and not last:
        raise InputError(
            f"{path}: the last row has {column[-1]!r} in column {name!r}, where the others have a "
            "time or an index. If it is a row of totals, remove it."
        )


def _is_numeric(cells: Sequence[str]) -> bool:
    """A column that is partly numbers is a channel with bad cells, which are refused later."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    numbers = sum(looks_like_number(cell) or cell.lower() in TRUTH_VALUES for cell in filled)
    return numbers >= len(filled) / 2


def _has_decimal_commas(path: Path, cells: Cells) -> bool:
    marked = [
        (line, cell)
        for line, row in cells.sample
        for cell in row
        if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell)
    ]
    could_be_thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for _, cell in marked)
    if marked and could_be_thousands and cells.delimiter != ";":
        line, cell = marked[0]
        raise InputError(
            f"{path}, line {line}: the comma in {cell!r} could mark decimals or thousands. Save "
            "the file with decimal points and without separators of thousands."
        )
    return bool(marked)


def _number(cell: str, comma: bool) -> float:
    """NaN for anything that is not a number."""
    if cell.lower() in TRUTH_VALUES:
        return TRUTH_VALUES[cell.lower()]
    if "_" in cell or (comma and "." in cell):  # 1_000, or 1.000 beside decimal commas
        return np.nan
    try:
        return float((cell.replace(",", ".") if comma else cell).replace("\u2212", "-"))
    except ValueError:
        return np.nan


def _numbers(cells: Sequence[str], comma: bool) -> np.ndarray:
    if not comma and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    return np.array([_number(cell, comma) for cell in cells])


def _class_numbers(cells: Sequence[str], seen: dict[str, int]) -> np.ndarray:
    """Texts that look the same are one class. NaN for a missing one, but "none" is a class."""

    def number(cell: str) -> float:
        if cell.lower() in MISSING and cell.lower() != "none":
            return np.nan
        return seen.setdefault(" ".join(unicodedata.normalize("NFKC", cell).split()), len(seen))

    return np.array([number(cell) for cell in cells])


def _read_columns(
    path: Path,
    cells: Cells,
    names: list[str],
    channels: list[int],
    classes: list[int],
    stamps: list[int],
    comma: bool,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The channels as numbers, and the stamps as the text that the file has.

    The texts in the channels ``classes`` are numbered in the order in which they first appear.
    """
    seen: dict[int, dict[str, int]] = {at: {} for at in classes}

    def numbers(at: int, column: Sequence[str]) -> np.ndarray:
        if at not in seen:
            return _numbers(column, comma)
        return _class_numbers(column, seen[at])

    blocks = []
    texts: list[list[str]] = [[] for _ in stamps]
    while rows := list(islice(cells.rows, max(1, _CELLS_AT_ONCE // cells.width))):
        columns = list(zip(*(row for _, row in rows), strict=True))
        block = np.column_stack([numbers(at, columns[at]) for at in channels])
        if not np.isfinite(block).all():
            row, place = np.argwhere(~np.isfinite(block))[0]
            raise _bad_cell(
                path, rows[row][0], names[channels[place]], columns[channels[place]][row]
            )
        blocks.append(block)
        for text, at in zip(texts, stamps, strict=True):
            is_number = comma and np.isfinite(_numbers(columns[at], comma)).all()
            text.extend(
                [cell.replace(",", ".") for cell in columns[at]] if is_number else columns[at]
            )
    return np.concatenate(blocks), [np.array(text, dtype=object) for text in texts]


def _bad_cell(path: Path, line: int, name: str, cell: str) -> InputError:
    if cell.lower() in MISSING:
        cause, remedy = f"the value is missing ({cell or 'empty'})", "Fill it in"
    else:
        cause, remedy = f"{cell[:40]!r} is not a plain, finite number", "Correct it"
    return InputError(
        f"{path}, line {line}, column {name!r}: {cause}. {remedy}, split the file there, or choose "
        "other channels with --columns."
    )
