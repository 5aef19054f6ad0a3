"""The timeline of a file with too many rows to look at all at once."""

from collections.abc import Sequence

import numpy as np

from unbraid._errors import InputError
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Sheet
from unbraid.io.tables.timeline import Timeline, break_at_jumps, by_groups

ROWS_AT_ONCE = 2**22


def in_parts(
    sheet: Sheet, group: str | None, stamps: Sequence[str], options: ReadOptions
) -> Timeline:
    """Each part begins with the last row of the one before, and has its own usual step."""
    n_rows = len(sheet.columns[0].values)
    whole = Timeline(np.empty(0, np.int64), np.zeros(n_rows, dtype=bool))
    whole.starts[np.cumsum([0, *(sheet.lengths or [])[:-1]])] = True
    for start in range(0, n_rows - 1, ROWS_AT_ONCE) if group or stamps else ():
        rows = slice(start, start + ROWS_AT_ONCE + 1)
        part = sheet.part(rows)
        columns = {column.name: column for column in part.columns}
        timeline = by_groups(part, columns[group] if group else None)
        if timeline.is_gathered and (np.diff(timeline.order) < 0).any():
            raise InputError(
                f"{sheet.label}: the groups of {group!r} take turns, and over {ROWS_AT_ONCE:,} "
                "rows cannot be gathered. Sort the file by group, then by time."
            )
        timeline.starts |= whole.starts[rows]
        break_at_jumps(part, timeline, [columns[name] for name in stamps], options)
        whole.starts[rows][1:] = timeline.starts[1:]
        whole.jumps += [start + row for row in timeline.jumps]
        whole.notes += timeline.notes
        whole.clock, whole.step = whole.clock or timeline.clock, whole.step or timeline.step
        whole.longest_step = whole.longest_step or timeline.longest_step
        whole.date_orders |= timeline.date_orders
        whole.is_dated |= timeline.is_dated
    whole.column = next((one for one in sheet.columns if one.name == whole.clock), None)
    return whole
