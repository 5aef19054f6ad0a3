"""Rows of totals and means, which spreadsheets have below or among their data."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from unbraid._errors import InputError
from unbraid.io.tables.cells import looks_like_number
from unbraid.io.tables.roles import DROPPED, Roles
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import MISSING, looks_like_date

_TOTAL = r"(.* )?((sub)?totals?|sum|summe|gesamt|totaal)( .*|:)?"
_STATISTIC = r"(mean|average|avg|median|min|max|minimum|maximum|std|stdev|sd|count|mittelwert)\W?"
_LAST_ROWS, _FEWEST_SUMMED = 8, 8


def check_no_totals(sheet: Sheet, roles: Roles) -> None:
    if sheet.frames is not None or sheet.typed or sheet.is_array:
        return
    for column in roles.stamps:
        ends = [str(cell) for cell in column.shown[[0, -1]]]
        first, last = (looks_like_number(cell) or looks_like_date(cell) for cell in ends)
        if first and not last and ends[1].lower() not in {*MISSING, "nat"}:
            raise InputError(
                f"{sheet.label}: the last row has {ends[1]!r} in column {column.name!r}, where the "
                "others have a time or an index. If it is a row of totals, remove it."
            )
    for column in sheet.columns:
        is_read = column.values.dtype == object and roles.left_out.get(column.name) != DROPPED
        if is_read and (row := _labelled_row(column)) is not None:
            raise InputError(
                f"{sheet.place(row, column.name)}: {column.values[row]!r} marks a row of totals or "
                "statistics, which is no time step. Remove it; or if it is data, --drop the column."
            )
    if _ends_in_sums(roles.channels):
        place = sheet.place(len(sheet.columns[0].values) - 1, roles.channels[0].name)
        raise InputError(f"{place}: the last row holds the totals of all above. Remove it.")


def _labelled_row(column: Column) -> int | None:
    """A total, or at the very end a statistic; unless it is a class that many rows have."""
    cells, start = column.values, max(0, len(column.values) - _LAST_ROWS)
    is_time = looks_like_date(str(cells[0]))  # whose odd cells are found when it is parsed
    for cell in pd.unique(cells[start:] if is_time else cells):
        is_total = re.fullmatch(_TOTAL, cell, re.IGNORECASE)
        if is_total or re.fullmatch(_STATISTIC, cell, re.IGNORECASE):
            rows = np.flatnonzero(cells == cell)
            is_rare = len(rows) <= max(1, len(cells) / 5) and (np.diff(rows) > 1).all()
            if start and is_rare and (is_total or rows[0] >= start):
                return int(rows[0])
    return None


def _ends_in_sums(channels: Sequence[Column]) -> bool:
    def is_sum(values: np.ndarray) -> bool:
        total = np.nansum(values[:-1], dtype=float)
        return bool(abs(values[-1] - total) <= 1e-3 * abs(total) + 1e-9)

    columns = [one.values for one in channels if one.is_numeric]
    is_long_enough = columns and len(columns[0]) > _FEWEST_SUMMED
    with np.errstate(all="ignore"):
        if not (is_long_enough and all(map(is_sum, columns))):
            return False
    return any(np.count_nonzero(values) > _FEWEST_SUMMED for values in columns)
