"""From the text of a delimited file to its header and its rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from unbraid._errors import InputError
from unbraid._limits import LONGEST_LINE, check_channels
from unbraid.io.stamps import LONGEST_VALUE, looks_like_date

Row = tuple[int, list[str]]  # the line number, from 1, and the cells

# A comma comes after those that are found beside decimal commas, and a space after all.
_DELIMITERS = "\t;|, "
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 2**17
_LONGEST_PREAMBLE = 100_000  # lines
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# A spreadsheet's error, such as #N/A, is a cell and not a comment.
_COMMENT = re.compile(r"#(?!([A-Z/0]+[!?]|N/A)$)|(%+|//|@|@TYPE)(\s|$)")
_NUMBER_LIKE = re.compile(r"[-+\u2212($€£ ]*[.,]?\d[\d.,'\s]*([eEdD][-+]?\d+)?[-%)$€£ ]*")
TRUTH_VALUES = {"true": 1.0, "false": 0.0}
MISSING = {"", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "?", "-", "."}


@dataclass(frozen=True)
class Cells:
    header: list[str] | None
    width: int
    delimiter: str
    sample: list[Row]  # the first rows
    rows: Iterator[Row]  # all rows, each `width` cells long
    notes: list[str]


def looks_like_number(cell: str) -> bool:
    """True also for spellings that are refused later, such as 1'000 or 5 %."""
    short = len(cell) <= LONGEST_VALUE
    return short and _NUMBER_LIKE.fullmatch(cell) is not None and not looks_like_date(cell)


def split_cells(label: str, text: str, delimiter: str | None, keep_empty: bool) -> Cells:
    """With ``keep_empty``, a line of delimiters alone between rows of data is a row too."""
    delimiter = delimiter or _find_delimiter(label, text)
    top = _top(rows_of(label, text, delimiter))
    body = [row for row in top if not _is_comment(row)]
    if not body:
        raise InputError(f"{label} has no rows. It should have a row for each time step.")
    width = _commonest_width(body)
    check_channels(label, width)
    start = _first_data_row(body, width)
    if start is None:
        raise InputError(f"{label} has no rows of numbers. It should have one for each time step.")
    first_line = body[start][0]
    header, notes = _find_header(label, [r for r in top if r[0] < first_line], width, delimiter)
    rows = _data_rows(label, rows_of(label, text, delimiter), first_line, width, keep_empty, notes)
    sample = list(islice(rows, _SAMPLE_ROWS))
    return Cells(header, width, delimiter, sample, chain(sample, rows), notes)


def _lines(label: str, text: str, delimiter: str) -> Iterator[str]:
    for number, found in enumerate(_LINE.finditer(text), start=1):
        if found.end() - found.start() > LONGEST_LINE:
            raise InputError(
                f"{label}, line {number} is past the limit of {LONGEST_LINE:,} characters. Time "
                "must run down the rows."
            )
        line = found[0].rstrip("\r\n")
        if line.startswith("#"):  # a lone quotation mark would swallow the lines after it
            line = line.replace('"', "")
        yield (line.replace("\t", " ").strip() if delimiter == " " else line) + "\n"


def rows_of(label: str, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(_lines(label, text, delimiter), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip(" \t\n\xa0\x1a") for cell in cells]
    except csv.Error as error:
        raise InputError(
            f"{label}, line {reader.line_num}: {error}. Look for an unclosed quotation mark, or "
            "a line past the limit on its length."
        ) from None


def _top(rows: Iterator[Row]) -> list[Row]:
    """The first rows that have content, and the comments among them."""
    top, n_rows, n_cells = [], 0, 0
    for row in islice(rows, _LONGEST_PREAMBLE):
        if any(row[1]):
            top.append(row)
            n_rows, n_cells = n_rows + (not _is_comment(row)), n_cells + len(row[1])
            if n_rows == _SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and n_rows > 4):
                break
    return top


def _find_delimiter(label: str, text: str) -> str:
    """The first that cuts most rows into the same number of cells, a number among them."""
    for delimiter in _DELIMITERS:
        try:
            top = _top(rows_of(label, text, delimiter))
        except InputError:
            continue
        rows = [row for row in top if not _is_comment(row)]
        width = _commonest_width(rows)
        fitting = sum(len(c) == width and any(map(looks_like_number, c)) for _, c in rows)
        if width > 1 and fitting >= len(rows) / 2:
            return delimiter
    return ","


def _commonest_width(rows: list[Row]) -> int:
    widths = [len(cells) for _, cells in reversed(rows)]
    return max(widths, key=widths.count, default=0)


def _is_comment(row: Row) -> bool:
    first, rest = row[1][0], row[1][1:]
    # A spreadsheet shows a number that is too wide as ####.
    too_wide = len(first) > 2 and not first.strip("#") and rest and all(map(_is_value, rest))
    return _COMMENT.match(first) is not None and not too_wide


def _first_data_row(rows: list[Row], width: int) -> int | None:
    """Titles, a header and a row of units may come before it; a row with a value never does."""
    typical = next(cells for _, cells in reversed(rows) if len(cells) == width)
    numeric = [place for place, cell in enumerate(typical) if looks_like_number(cell)]
    named = False
    for at, (_, cells) in enumerate(rows):
        has_values = any(map(_is_value, cells))
        if len(cells) < width:
            if has_values and not _is_word(cells[0]):
                return at
        elif named:
            if has_values:
                return at
        elif has_values and not any(_is_word(cells[place]) for place in numeric):
            if at + 1 == len(rows) or not _counts_columns(cells, typical):
                return at
            named = True
        else:
            named = _names_columns(cells, width)
    return None


def _is_value(cell: str) -> bool:
    gap = cell.lower() in MISSING and len(cell) > 1  # "" and "-" are usual in a row of units
    return gap or looks_like_number(cell) or cell.lower() in TRUTH_VALUES


def _is_word(cell: str) -> bool:
    return not looks_like_number(cell) and cell.lower().lstrip("+-") not in {*MISSING, "inf"}


def _counts_columns(cells: list[str], typical: list[str]) -> bool:
    """pandas names unnamed columns 0, 1, 2..., but a short row of counts can begin like that."""
    labels = cells[1:] if cells[0] == "" else cells
    counts = ([str(start + at) for at in range(len(labels))] for start in (0, 1))
    could_be_data = labels == cells and len(cells) < 4 and all(map(str.isdigit, typical))
    return len(cells) > 1 and labels in counts and not could_be_data


def _find_header(
    label: str, above: list[Row], width: int, delimiter: str
) -> tuple[list[str] | None, list[str]]:
    """The first line above the data that names all columns; a units row may follow it."""
    plain = [row for row in above if not _is_comment(row)]
    chosen = next((row for row in plain if _names_columns(row[1], width)), None)
    if chosen is None and plain and len(plain[-1][1]) == width - 1 > 1:
        chosen = plain[-1][0], ["", *plain[-1][1]]  # R names no column of row names
    commented = _commented_header([row for row in above if _is_comment(row)], width)
    # Below a header behind #, a line in brackets holds the units.
    if commented and (chosen is None or _is_units(chosen[1])):
        chosen = commented
    if chosen is None and plain:
        line, cells = plain[-1]
        raise InputError(
            f"{label}, line {line}: {delimiter.join(cells)[:60]!r} is neither data nor a header "
            f"for the {width} columns below. Name each column, or put # before the line."
        )
    skipped = [str(line) for line, _ in plain if chosen is None or line != chosen[0]]
    notes = [f"{label}: skipped line {', '.join(skipped)} above the data."] if skipped else []
    if chosen is not None and any(map(looks_like_number, chosen[1])):
        notes.append(f"{label}: line {chosen[0]} has numbers, but is taken as the header.")
    return None if chosen is None else chosen[1], notes


def _commented_header(comments: list[Row], width: int) -> Row | None:
    """PLUMED's ``#! FIELDS``, or else the last comment, leaving aside rules and units."""
    candidates = []
    for line, (first, *rest) in comments:
        names = [name for name in [re.sub(r"^(#+!?|%+|//)\s*", "", first)] if name] + rest
        words = " ".join(names).split()
        if words[:1] == ["FIELDS"] and len(words) == width + 1:
            return line, words[1:]
        if not _is_units(names):
            candidates.append((line, names))
    return candidates[-1] if candidates and len(candidates[-1][1]) == width else None


def _is_units(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-=_*#]*|\[.*\]|\(.*\)", cell) for cell in cells)


def _names_columns(cells: list[str], width: int) -> bool:
    # A spreadsheet pads a title with empty cells to the table's width.
    return len(cells) == width and sum(map(bool, cells)) > width / 2 - (cells[0] == "")


def _data_rows(
    label: str, rows: Iterator[Row], first_line: int, width: int, keep_empty: bool, notes: list[str]
) -> Iterator[Row]:
    """Adds to ``notes`` as it goes."""
    empty: list[int] = []
    warned = False
    for line, cells in rows:
        if line < first_line:
            continue
        if not any(cells):
            empty += [line] * (len(cells) == width)
            continue
        if _is_comment((line, cells)):
            continue
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{label}, line {line} has {len(cells)} cells where the others have {width}. "
                "Complete or remove the line."
            )
        if empty and keep_empty:
            yield from ((number, [""] * width) for number in empty)
        elif empty and not warned:
            warned = True
            notes.append(
                f"{label}: skipped rows of empty cells, the first in line {empty[0]}. If they "
                "stand for missing values, add --missing gap."
            )
        empty.clear()
        yield line, cells[:width]
