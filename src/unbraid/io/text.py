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
    start = next((at for at, row in enumerate(body) if _is_data(row, body[-1], width)), len(body))
    if start == len(body):
        raise InputError(f"{path} has no rows of numbers. It should have one for each time step.")
    above = [row for row in top if row[0] < body[start][0]]
    header, notes = _find_header(path, above, width, delimiter)
    if header is None and start + 1 < len(body) and _is_numbering(body[start][1]):
        notes.append(
            f"{path}: line {body[start][0]} counts the columns, so is taken as the header."
        )
        header, start = body[start][1], start + 1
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


def _is_data(row: Row, typical: Row, width: int) -> bool:
    """Whether the row has numbers, or gaps, where a row further down has numbers."""
    cells = row[1]
    if not any(map(looks_like_number, cells)) or (
        len(cells) < width and width > 1 and _is_title(cells)
    ):
        return False
    below = zip(cells, typical[1], strict=False)
    words = sum(_is_word(cell) for cell, other in below if looks_like_number(other))
    return words == 0


def _is_title(cells: list[str]) -> bool:
    return _is_word(cells[0])


def _is_word(cell: str) -> bool:
    return not looks_like_number(cell) and cell.lower().lstrip("+-") not in {*MISSING, "inf"}


def _is_numbering(cells: list[str]) -> bool:
    """pandas and others name unnamed columns 0, 1, 2..., perhaps after an empty corner."""
    labels = cells[1:] if cells[0] == "" else cells
    counts = ([str(start + at) for at in range(len(labels))] for start in (0, 1))
    return len(labels) > 1 and labels in counts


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
