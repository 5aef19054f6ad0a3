"""The channels of a sheet as one array, with what is missing from them."""

import re
import unicodedata
from typing import cast

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data.sentinels import sentinels, without_codes
from unbraid.data.spool import is_large, spool
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.cells import is_status
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import MISSING

_TURNED = 2048  # rows


def channel_values(
    sheet: Sheet, channels: list[Column], options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray, int]:
    """Also how many rows have a missing value. Adds to ``notes``."""
    values = _values(sheet, channels, options)
    codes = {} if sheet.typed or options.scoring else sentinels([values])
    for at, own in codes.items():
        place = sheet.place(int(np.isin(values[:, at], own).argmax()), channels[at].name)
        if options.missing == "error":
            raise InputError(
                f"{place}: {own[0]:g} lies far from all other values, and recurs, so it seems to "
                "stand for no reading. Use the other cells with --missing impute, break the "
                "recording there with --missing gap, or leave the column out with --drop."
            )
        notes.append(f"{place}: {own[0]:g} is taken to stand for no reading, here and below.")
    values = without_codes(values, codes)
    return values, _count_missing(sheet, channels, values, options)


def _values(sheet: Sheet, channels: list[Column], options: ReadOptions) -> np.ndarray:
    is_whole = sheet.matrix is not None and sheet.matrix.shape[1] == len(channels)
    if is_whole and [one.name for one in channels] == [one.name for one in sheet.in_matrix()]:
        return cast(np.ndarray, sheet.matrix)  # which may be mapped from the file
    check_numbers(sheet, channels, options)
    columns = [c.values if c.is_numeric else _classes(c.values) for c in channels]
    shape, dtype = (len(columns[0]), len(columns)), np.result_type(*{c.dtype for c in columns})

    def side_by_side(rows: slice) -> np.ndarray:
        """A few rows at a time, which stay in the cache while they are turned."""
        piece, own = np.empty((rows.stop - rows.start, shape[1]), dtype), [c[rows] for c in columns]
        for at in range(0, len(piece), _TURNED):
            piece[at : at + _TURNED] = np.array([one[at : at + _TURNED] for one in own]).T
        return piece

    if is_large(*shape):
        return spool(map(side_by_side, row_chunks(*shape)))
    return side_by_side(slice(0, shape[0]))


def check_numbers(sheet: Sheet, channels: list[Column], options: ReadOptions) -> None:
    faults = [(column.fault, column.name) for column in channels if column.fault]
    if not options.text_as_classes:
        faults += [((0, str(c.values[0])), c.name) for c in channels if not c.is_numeric]
    if faults:
        (row, cell), name = min(faults, key=lambda fault: fault[0][0])
        raise InputError(
            f"{sheet.place(row, name)}: {cell[:40]!r} is not a plain, finite number. Correct it, "
            f"or leave the column out with --drop.{_hint(cell, options)}"
        )


def _hint(cell: str, options: ReadOptions) -> str:
    if is_status(cell) and options.missing == "error" and not options.scoring:
        return " With --missing impute or --missing gap, a word in place of a reading is missing."
    is_grouped = re.fullmatch(r"[-+]?\d+([.,'\s]\d+)+", cell) and not options.decimal
    return " If thousands are separated, name the decimal mark with --decimal." * bool(is_grouped)


def _classes(cells: np.ndarray) -> np.ndarray:
    """Numbered as they first appear. Texts that look the same are one class, and "none" is one."""
    seen: dict[str, int] = {}

    def number(cell: str) -> float:
        if cell.lower() in MISSING and cell.lower() != "none":
            return np.nan
        return seen.setdefault(" ".join(unicodedata.normalize("NFKC", cell).split()), len(seen))

    return np.array([number(str(cell)) for cell in cells])


def _count_missing(
    sheet: Sheet, channels: list[Column], values: np.ndarray, options: ReadOptions
) -> int:
    count = 0
    for rows in row_chunks(*values.shape) if values.dtype.kind == "f" else ():
        chunk = values[rows]
        if np.isfinite(chunk).all():
            continue
        refused = ~np.isfinite(chunk) if options.missing == "error" else np.isinf(chunk)
        if refused.any():
            row, at = divmod(int(refused.argmax()), values.shape[1])
            place = sheet.place(rows.start + row, channels[at].name)
            if np.isinf(chunk[row, at]):
                raise InputError(f"{place}: the value is infinite. Correct it, or make it NaN.")
            remedy = (
                ", use the other cells with --missing impute, or break the recording there with "
                "--missing gap"
            ) * (not options.scoring)
            raise InputError(
                f"{place}: the value is missing (empty or NaN). Fill it in, choose other channels "
                f"with --columns{remedy}."
            )
        count += int(np.isnan(chunk).any(1).sum())
    if count == len(values) and options.missing != "impute":
        raise InputError(
            f"{sheet.label}: every row has a missing value. Leave out the channels that have many "
            "with --drop, or use the cells that exist with --missing impute."
        )
    return count
