"""Reading CSV and other delimited text."""

import csv
import io
from pathlib import Path

from unbraid._errors import InputError
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables import header
from unbraid.io.tables.lines import Lines
from unbraid.io.tables.rows import Rows
from unbraid.io.tables.sheet import Sheet
from unbraid.io.tables.text_columns import TextColumns


def read_delimited(path: Path, options: ReadOptions) -> Sheet:
    return text_sheet(Lines.of_file(path, options.encoding), options)


def text_sheet(
    lines: Lines,
    options: ReadOptions,
    delimiter: str | None = None,
    names: dict[int, str] | None = None,
) -> Sheet:
    """``names`` are those of some columns, from elsewhere than a header."""
    if options.transpose:
        delimiter = delimiter or header.delimiter_of(lines.label, lines)
        lines = _transposed(lines, delimiter)
    lines.check_lengths()
    layout = header.find_layout(lines.label, lines, delimiter)
    if names:
        layout = layout._replace(header=[names.get(at, str(at)) for at in range(layout.width)])
    rows = Rows(lines, layout, keep_empty=options.missing != "error")
    layout.notes.extend(lines.notes)
    return TextColumns(lines.label, layout, options).sheet(rows)


def _transposed(lines: Lines, delimiter: str) -> Lines:
    """Without the comments, and the titles above the table."""
    every = header.split_rows(lines.label, lines, delimiter)
    rows = [row for row in every if not header.is_comment(row.cells, True)]
    width = max((len(row.cells) for row in rows), default=0)
    first = next((at for at, row in enumerate(rows) if sum(map(bool, row.cells)) > width / 2), 0)
    for line, cells in rows[first:]:
        if len(cells) != width:
            raise InputError(
                f"{lines.label}, line {line} has {len(cells)} cells where another has {width}. "
                "Complete or remove the line."
            )
    columns = zip(*(row.cells for row in rows[first:]), strict=True)
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(columns)
    notes = [f"{lines.label}: skipped line {row.line} above the data." for row in rows[:first]]
    return Lines(f"{lines.label}, transposed", text.getvalue().encode(), lines.notes + notes)
