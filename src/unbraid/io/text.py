"""From the bytes of a delimited text file to its header and its rows of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from unbraid._errors import InputError
from unbraid.io.stamps import looks_like_date

Row = tuple[int, list[str]]  # the line number, from 1, and the cells

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# A comma comes after those that are found beside decimal commas, and a space after all.
_DELIMITERS = "\t;|, "
_SAMPLE_ROWS = 200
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
    return _NUMBER_LIKE.fullmatch(cell) is not None and not looks_like_date(cell)


def split_cells(path: Path) -> Cells:
    text = _decode(path)
    delimiter = _find_delimiter(path, text)
    rows = _rows(path, text, delimiter)
    top = list(islice(rows, _SAMPLE_ROWS))
    body = [row for row in top if not _is_comment(row)]
    if not body:
        raise InputError(f"{path} has no rows. It should have a row for each time step.")
    width = _commonest_width(body)
    start = _first_data_row(body, width)
    if start is None:
        raise InputError(f"{path} has no rows of numbers. It should have one for each time step.")
    header, notes = _find_header(path, [r for r in top if r[0] < body[start][0]], width, delimiter)
    data = (row for row in chain(body[start:], rows) if not _is_comment(row))
    checked = _same_width(path, data, width)
    sample = list(islice(checked, _SAMPLE_ROWS))
    return Cells(header, width, delimiter, sample, chain(sample, checked), notes)


def _decode(path: Path) -> str:
    content = path.read_bytes()
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        # Windows' Western encoding, which agrees with Latin-1 on every letter.
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, .npy or .npz.")
    return text


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # A comment may hold a lone quotation mark, which would swallow the lines after it.
    lines = (
        line.replace('"', "") if line.startswith("#") else line
        for line in io.StringIO(text, newline=None)
    )
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip(" \t\n\xa0\x1a") for cell in cells]
            if any(stripped):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for an unclosed quotation mark."
        ) from None


def _find_delimiter(path: Path, text: str) -> str:
    """The first that cuts most rows into the same number of cells, a number among them."""
    for delimiter in _DELIMITERS:
        try:
            top = list(islice(_rows(path, text[: 2**22], delimiter), _SAMPLE_ROWS))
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
    # A spreadsheet's error, such as #N/A, is a cell and not a comment.
    return row[1][0].startswith("#") and not re.fullmatch(r"#([A-Z/0]+[!?]|N/A|#+)", row[1][0])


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
    path: Path, above: list[Row], width: int, delimiter: str
) -> tuple[list[str] | None, list[str]]:
    """The first line above the data that names all columns; a units row may follow it."""
    plain = [row for row in above if not _is_comment(row)]
    chosen = next((row for row in plain if _names_columns(row[1], width)), None)
    if chosen is None and plain and len(plain[-1][1]) == width - 1 > 1:
        chosen = plain[-1][0], ["", *plain[-1][1]]  # R names no column of row names
    if chosen is None and above and _is_comment(above[-1]):
        first, *rest = above[-1][1]
        names = [name for name in [first.lstrip("#! ")] if name] + rest
        names = names[1:] if names[:1] == ["FIELDS"] else names
        chosen = (above[-1][0], names) if len(names) == width else None
    if chosen is None and plain:
        line, cells = plain[-1]
        raise InputError(
            f"{path}, line {line}: {delimiter.join(cells)[:60]!r} is neither data nor a header "
            f"for the {width} columns below. Name each column, or put # before the line."
        )
    skipped = [str(line) for line, _ in plain if chosen is None or line != chosen[0]]
    notes = [f"{path}: skipped line {', '.join(skipped)} above the data."] if skipped else []
    if chosen is not None and any(map(looks_like_number, chosen[1])):
        notes.append(f"{path}: line {chosen[0]} has numbers, but is taken as the header.")
    return None if chosen is None else chosen[1], notes


def _names_columns(cells: list[str], width: int) -> bool:
    # A spreadsheet pads a title with empty cells to the table's width.
    return len(cells) == width and sum(map(bool, cells)) > width / 2 - (cells[0] == "")


def _same_width(path: Path, rows: Iterator[Row], width: int) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells where the others have {width}. "
                "Complete or remove the line."
            )
        yield line, cells[:width]
