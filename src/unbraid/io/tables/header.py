"""The top of a text table: its delimiter, its header, and the line where its data begins."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from statistics import mode
from typing import NamedTuple

from unbraid._errors import InputError
from unbraid._limits import check_channels
from unbraid.io.tables.cells import is_numeric, is_value, is_word
from unbraid.io.tables.names import are_names, joined_names
from unbraid.io.tables.stamps import MISSING, looks_like_date

# A comma comes after those that are found beside decimal commas, and a space after all.
DELIMITERS = "\t;|, "
COMMENT = r"#|(%+|//|@|@TYPE)(\s|$)"
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 2**17
_REMARKS = re.compile(r"comments?|remarks?|notes?", re.IGNORECASE)


class _BadQuotes(InputError):
    """Which may only mean that the delimiter is another."""


class Row(NamedTuple):
    line: int  # where it begins, from 1
    cells: list[str]


class Layout(NamedTuple):
    delimiter: str
    width: int  # of most rows
    first_line: int  # of the data
    header: list[str] | None  # longer than the rows if it ends in a column for remarks
    labelled: bool  # whether the rows begin with a text, which may then begin with #
    sample: list[Row]  # the first rows of data that have that width
    notes: list[str]


def split_rows(
    label: str, lines: Iterable[str], delimiter: str, with_empty: bool = False, first: int = 1
) -> Iterator[Row]:
    """Of the few lines that may differ in width from the table. ``first`` numbers the first."""

    def prepared(line: str) -> str:
        # In a comment, a lone quotation mark would swallow the lines after it.
        line = line.replace('"', "") if line.startswith("#") else line
        return (" ".join(line.split()) if delimiter == " " else line) + "\n"

    reader, line = (
        csv.reader(map(prepared, lines), delimiter=delimiter, skipinitialspace=True),
        first,
    )
    try:
        for cells in reader:
            if any(cells := [cell.strip(" \t\r\n\xa0\x1a") for cell in cells]) or with_empty:
                yield Row(line, cells)
            line = reader.line_num + first
    except csv.Error as error:
        raise _BadQuotes(
            f"{label}, line {line}: {error}. Look for an unclosed quotation mark, or a line past "
            "the limit on its length."
        ) from None


def is_comment(cells: Sequence[str], labelled: bool = False) -> bool:
    """Not a spreadsheet's #N/A or ####, nor the label #7, nor a header whose first name is #."""
    if cells[0][:1] not in "#%/@" or re.fullmatch(r"#([A-Z/0]+[!?]|N/A)", cells[0]):
        return False
    is_cell = re.fullmatch(r"#\S+" if labelled else "###+", cells[0]) and has_values(cells[1:])
    return not is_cell and re.match(COMMENT, cells[0]) is not None


def has_values(cells: Sequence[str]) -> bool:
    return sum(map(_is_reading, cells)) >= max(1, len(cells) / 2)


def commented_names(cells: Sequence[str]) -> list[str]:
    """What a comment would name the columns, as PLUMED's ``#! FIELDS`` does."""
    names = [name for name in [re.sub(r"^(#+!?|%+|//)\s*", "", cells[0])] if name] + [*cells[1:]]
    words = " ".join(names).split()
    return words[1:] if words[:1] == ["FIELDS"] else names


def delimiter_of(label: str, lines: Iterable[str]) -> str:
    return next((one for one in DELIMITERS if _fits(label, lines, one)), ",")


def find_layout(label: str, lines: Iterable[str], delimiter: str | None) -> Layout:
    """``lines`` can be gone through several times."""
    delimiter = delimiter or delimiter_of(label, lines)
    top, body, labelled = _top(split_rows(label, lines, delimiter))
    if not body:
        raise InputError(f"{label} has no rows. It should have a row for each time step.")
    width = mode(len(row.cells) for row in reversed(body))
    check_channels(label, width)
    full = [row for row in body if len(row.cells) == width]
    start, header = _start_and_header(label, body, full, _like_titles(lines, body, delimiter))
    above = [row for row in body if row.line < start]
    comments = [row for row in top if row.line < start and is_comment(row.cells, labelled)]
    # Below a header behind #, a line in brackets holds the units.
    if header is None or _is_units(header.cells):
        header = _commented_header(comments, width, delimiter) or header
    if header is None and above:
        raise InputError(
            f"{label}, line {above[-1].line}: {delimiter.join(above[-1].cells)[:60]!r} is neither "
            f"data nor a header for the {width} columns below. Name each column, or put # before "
            "the line."
        )
    used = {header.line} if header else set()
    if header and (joined := joined_names(header.cells, [row.cells for row in above], width)):
        header, used = Row(header.line, joined[0]), {above[at].line for at in joined[1]}
    skipped = [str(row.line) for row in above if row.line not in used]
    notes = [f"{label}: skipped line {', '.join(skipped)} above the data."] if skipped else []
    if header and any(map(is_value, header.cells)):
        notes.append(f"{label}: line {header.line} has numbers, but is taken as the header.")
    elif header is None and width > 4 and [_rises(row.cells) for row in full[:2]] == [True, False]:
        notes.append(
            f"{label}: the numbers of line {start} rise from left to right, and are taken as data. "
            "If they are a header, put # before them."
        )
    sample = [row for row in full if row.line >= start] or [Row(start, [""] * width)]
    return Layout(delimiter, width, start, header and header.cells, labelled, sample, notes)


def _top(rows: Iterator[Row]) -> tuple[list[Row], list[Row], bool]:
    """The first rows; those that are no comments; and whether rows begin with a text."""
    top, n_rows, n_cells = [], 0, 0
    for row in islice(rows, 100_000):
        top.append(row)
        n_rows, n_cells = n_rows + (not is_comment(row.cells, True)), n_cells + len(row.cells)
        if n_rows == _SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and n_rows > 4):
            break
    plain = (row.cells for row in reversed(top) if not is_comment(row.cells))
    labelled = not has_values([cells[0] for cells in islice(plain, 20) if has_values(cells)])
    return top, [row for row in top if not is_comment(row.cells, labelled)], labelled


def _fits(label: str, lines: Iterable[str], delimiter: str) -> bool:
    """Whether it cuts most rows into the same number of cells, a number among them."""
    with suppress(_BadQuotes):
        rows = [row.cells for row in _top(split_rows(label, lines, delimiter))[1]]
        width = mode(map(len, reversed(rows))) if rows else 0
        fitting = sum(len(cells) == width and any(map(is_value, cells)) for cells in rows)
        return width > 1 and fitting >= len(rows) / 2
    return False


def _like_titles(lines: Iterable[str], body: list[Row], delimiter: str) -> set[int]:
    """The lines that are written as prose is, and unlike the table: with a space after the
    delimiter, or with a blank line below."""
    texts = [*islice(lines, body[-1].line + 1), ""]

    def habits(row: Row) -> set[str]:
        is_spaced, is_apart = f"{delimiter} " in texts[row.line - 1], not texts[row.line].strip()
        return {name for name, has in (("spaced", is_spaced), ("apart", is_apart)) if has}

    usual = habits(body[max(0, len(body) - 2)])
    return {row.line for row in body if habits(row) - usual}


def _start_and_header(
    label: str, body: list[Row], full: list[Row], titles: set[int]
) -> tuple[int, Row | None]:
    """Titles, settings, a header and units may come before the first line of data."""
    columns = list(zip(*(row.cells for row in full[len(full) // 2 :]), strict=True))
    places = [at for at, cells in enumerate(columns) if any(cells) and _holds_readings(cells)]

    def readings(row: Row) -> list[str]:
        return [row.cells[at] if at < len(row.cells) else "" for at in places]

    def is_data(row: Row) -> bool:
        words = (is_word(cell) and not looks_like_date(cell) for cell in readings(row))
        return len(row.cells) >= len(columns) and not any(words) and any(map(_is_cell, row.cells))

    first = next(filter(is_data, body), None)
    above = body[: body.index(first)] if first else body
    ends_empty = not any(columns[-1])
    headers = [one for row in above if (one := _as_header(row, len(columns), ends_empty))]
    headers = [one for one in headers if one is headers[0] or not has_values(readings(one))]
    titles |= {row.line for row in above if len(row.cells) < len(columns) - ends_empty}
    if any(one.line not in titles and are_names(one.cells) for one in headers[1:]):
        headers = [one for one in headers if one.line not in titles]
    # Names differ from each other more than units do, and settings mix words with numbers.
    header = max(headers, key=_merit, default=None)
    if (
        first
        and not header
        and first in full[:-1]
        and _is_numbered(first, later := full[full.index(first) + 1 :])
    ):
        return later[0].line, first
    after = [row for row in above if header and row.line > header.line]
    first = next((row for row in after if has_values(readings(row))), first)  # with a bad cell
    if first is None:
        raise InputError(f"{label} has no rows of numbers. It should have one for each time step.")
    return first.line, header


def _as_header(row: Row, width: int, ends_empty: bool) -> Row | None:
    cells = row.cells
    if len(cells) == width - 1 and (ends_empty or width > 2):
        # Either the rows end in a delimiter, or they begin with R's row names.
        cells = [*cells, ""] if ends_empty else ["", *cells]
    is_wide = len(cells) >= width and all(not c or _REMARKS.fullmatch(c) for c in cells[width:])
    # A spreadsheet pads a title with empty cells to the table's width.
    is_filled = sum(map(bool, cells)) > width / 2 - (cells[0] == "" or len(row.cells) < width)
    return Row(row.line, cells) if is_wide and is_filled else None


def _merit(row: Row) -> tuple[int, bool]:
    names = set(row.cells[1:]) - {""}
    return len(names), len(set(map(is_value, names))) < 2


def _is_numbered(first: Row, later: list[Row]) -> bool:
    """A header of numbers alone: pandas's 0, 1, 2..., or wavelengths far from all readings."""
    labels = first.cells[1:] if first.cells[0] == "" else first.cells
    counts = ([str(start + at) for at in range(len(labels))] for start in (0, 1))
    if len(first.cells) > 1 and labels in counts:
        is_short = labels == first.cells and len(labels) < 4
        return not (is_short and all(map(str.isdigit, later[-1].cells)))
    if len(labels) < 3 or len(later) < 3 or not (_rises(labels) or _rises(labels[::-1])):
        return False
    with suppress(ValueError):
        rows = [_floats(row.cells[-len(labels) :]) for row in (first, *later)]
        far = [
            not 3 * min(rest) - 2 * max(rest) <= name <= 3 * max(rest) - 2 * min(rest)
            for name, *rest in zip(*rows, strict=True)
        ]
        return sum(far) > 0.9 * len(far)
    return False


def _floats(cells: Sequence[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells]


def _rises(cells: Sequence[str]) -> bool:
    with suppress(ValueError):
        return all(one < other for one, other in pairwise(_floats(cells)))
    return False


def _commented_header(comments: list[Row], width: int, delimiter: str) -> Row | None:
    """PLUMED's fields; or else the last comment, leaving aside rules and units."""
    found = None
    for line, cells in comments:
        # Between delimiters, a lone # names the column of row numbers.
        names = cells if cells[0] == "#" and len(cells) == width else commented_names(cells)
        if delimiter == " " or "FIELDS" in cells[0]:
            names = commented_names(cells)
        if "FIELDS" in " ".join(cells[:2]).split() and len(names) == width:
            return Row(line, names)
        found = found if _is_units(names) else Row(line, names)
    is_header = found and len(found.cells) == width and all(found.cells[1:-1])
    return found if is_header else None


def _is_units(cells: Sequence[str]) -> bool:
    return all(re.fullmatch(r"[-=_*#]*|\[.*\]|\(.*\)", cell) for cell in cells)


def _is_reading(cell: str) -> bool:
    return is_value(cell) or looks_like_date(cell)


def _is_cell(cell: str) -> bool:
    """Of a row of data. "" and "-" are usual in a row of units."""
    return is_value(cell) or (cell.lower() in MISSING and len(cell) > 1)


def _holds_readings(cells: Sequence[str]) -> bool:
    return is_numeric(cells) or sum(map(looks_like_date, cells)) > len(cells) / 2
