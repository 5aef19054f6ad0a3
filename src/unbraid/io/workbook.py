"""Reading .xlsx workbooks. A worksheet is turned into text, and judged like any other table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._limits import check_text
from unbraid.io.delimited import text_sheet
from unbraid.io.request import Request
from unbraid.io.sheet import Sheet, as_text, parsing
from unbraid.io.text import looks_like_number

_MOST_ROWS = 2**20  # the format's own limit
_TOP_ROWS = 200


def read_workbook(path: Path, request: Request) -> Sheet:
    size = path.stat().st_size
    with parsing(path, ".xlsx"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions
        with zipfile.ZipFile(file) as archive:
            check_text(str(path), sum(part.file_size for part in archive.infolist()), size)
        # A formula counts as the value that was saved with it.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        filled = [one.title for one in book.worksheets if _has_numbers(path, one)]
        key = filled[0] if request.key is None and len(filled) == 1 else request.key
        if not filled:
            raise InputError(
                f"{path} has no rows of numbers. It should have one for each time step."
            )
        if key is None or key not in filled:
            problem = "say which" if key is None else f"{key!r} has no table. Choose another"
            raise InputError(
                f"{path}: {problem} worksheet with --key. Those with numbers are {quoted(filled)}."
            )
        rows, width = {}, 0
        for number, cells in _rows(path, book[key]):
            rows[number], width = cells, max(width, len(cells))
            check_text(str(path), 8 * number * width, size)
    margin = min(next(at for at, cell in enumerate(cells) if cell) for cells in rows.values())
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for number in range(1, max(rows) + 1):
        cells = rows.pop(number, [])
        writer.writerow((cells + [""] * (width - len(cells)))[margin:])
    return replace(text_sheet(f"{path}, sheet {key!r}", text.getvalue(), request, "\t"), key=key)


def _has_numbers(path: Path, worksheet: Any) -> bool:
    top = islice(_rows(path, worksheet), _TOP_ROWS)
    return sum(any(map(looks_like_number, cells)) for _, cells in top) > 1


def _rows(path: Path, worksheet: Any) -> Iterator[tuple[int, list[str]]]:
    """The rows that have content, under their numbers, up to their last cell that has."""
    worksheet.reset_dimensions()  # what a file declares is often wrong
    n_cells, size = 0, path.stat().st_size
    for number, row in enumerate(worksheet.iter_rows(values_only=True), start=1):
        if number > _MOST_ROWS:
            raise InputError(f"{path} has rows past the limit of {_MOST_ROWS:,}. Save it again.")
        if not row:
            continue
        n_cells += len(row)  # a far cell brings all the empty ones before it
        check_text(str(path), 8 * n_cells, size)
        cells = [" ".join(as_text(cell).splitlines()).strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells
