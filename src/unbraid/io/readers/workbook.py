"""Reading .xlsx workbooks. A worksheet is turned into text, and judged like any other table."""

import re
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
from openpyxl.utils import column_index_from_string

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._limits import check_text
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.delimited import text_sheet
from unbraid.io.tables.cells import looks_like_number
from unbraid.io.tables.lines import Lines
from unbraid.io.tables.sheet import Sheet, parsing

_TOP_ROWS = 1000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    with parsing(path, ".xlsx"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions
        _check_size(path)
        with pd.ExcelFile(path, "openpyxl") as book:
            filled = [one for one in book.sheet_names if _has_numbers(_cells(book, one, _TOP_ROWS))]
            key = filled[0] if options.key is None and len(filled) == 1 else options.key
            if not filled:
                raise InputError(
                    f"{path} has no rows of numbers. It should have one for each time step."
                )
            if key is None or key not in filled:
                problem = "say which" if key is None else f"{key!r} has no table. Choose another"
                raise InputError(
                    f"{path}: {problem} worksheet with --key. Those with numbers are "
                    f"{quoted(filled)}."
                )
            cells = _cells(book, key, None)
    within_margin = cells.loc[:, (cells != "").any().idxmax() :]
    text = within_margin.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return replace(
        text_sheet(Lines(f"{path}, sheet {key!r}", text.encode()), options, "\t"), key=key
    )


def _cells(book: pd.ExcelFile, name: str, n_rows: int | None) -> pd.DataFrame:
    """As text. A formula counts as the value that was saved with it."""
    cells = pd.read_excel(book, name, header=None, nrows=n_rows, dtype=object, na_filter=False)
    return cells.map(lambda cell: " ".join(str(cell).splitlines()).strip())


def _has_numbers(cells: pd.DataFrame) -> bool:
    return sum(any(map(looks_like_number, row)) for row in cells.to_numpy()) > 1


def _check_size(path: Path) -> None:
    """One far cell brings all the empty ones before it."""
    size = path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        check_text(str(path), sum(part.file_size for part in archive.infolist()), size)
        for name in archive.namelist():
            if cells := _FILLED_CELL.findall(archive.read(name)):
                letters = max({column for column, _ in cells}, key=lambda one: (len(one), one))
                n_rows = max(int(row) for _, row in cells)
                check_text(str(path), 8 * n_rows * column_index_from_string(letters.decode()), size)
