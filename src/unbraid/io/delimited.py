"""Reading CSV and other delimited text: from cells to columns of numbers or of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from unbraid._errors import InputError
from unbraid.io.decoding import read_text
from unbraid.io.request import Request
from unbraid.io.sheet import Column, Sheet, numbered
from unbraid.io.stamps import may_be_stamp
from unbraid.io.text import MISSING, TRUTH_VALUES, Cells, looks_like_number, split_cells

_CELLS_AT_ONCE = 2**20


def read_delimited(path: Path, request: Request) -> Sheet:
    return text_sheet(str(path), read_text(path), request)


def text_sheet(label: str, text: str, request: Request, delimiter: str | None = None) -> Sheet:
    cells = split_cells(label, text, delimiter, keep_empty=request.missing == "gap")
    names = cells.header or numbered(cells.width)
    comma, wanted = _has_decimal_commas(label, cells), set(request.named_columns().values())
    builders = []
    for at, sample in enumerate(zip(*(row for _, row in cells.sample), strict=True)):
        numeric = _is_numeric(sample)
        spelled = names[at] in wanted or may_be_stamp(names[at], at == 0, _numbers(sample, comma))
        builders.append(_Builder(names[at], numeric, spelled or not numeric, comma))

    lines: list[int] = []
    while rows := list(islice(cells.rows, max(1, _CELLS_AT_ONCE // cells.width))):
        parts = zip(*(row for _, row in rows), strict=True)
        for builder, part in zip(builders, parts, strict=True):
            builder.add(part, len(lines))
        lines.extend(line for line, _ in rows)
    # A delimiter at the end of each line makes a column with neither name nor content.
    columns = [one.finish() for one in builders if one.has_content or (cells.header and one.name)]
    return Sheet(label, columns, cells.header is not None, None, np.array(lines), notes=cells.notes)


class _Builder:
    """Collects one column, block by block, as numbers, as text or as both."""

    def __init__(self, name: str, numeric: bool, keep_text: bool, comma: bool) -> None:
        self.name, self.numeric, self.keep_text, self.comma = name, numeric, keep_text, comma
        self.blocks: list[np.ndarray] = []
        self.texts: list[str] = []
        self.fault: tuple[int, str] | None = None
        self.has_content = self.has_numbers = False

    def add(self, cells: Sequence[str], start: int) -> None:
        self.has_content = self.has_content or any(cells)
        if self.numeric:
            numbers = _numbers(cells, self.comma)
            self.blocks.append(numbers)
            finite = np.isfinite(numbers)
            self.has_numbers = self.has_numbers or bool(finite.any())
            if self.fault is None:
                odd = ((start + at, cells[at]) for at in map(int, np.flatnonzero(~finite)))
                self.fault = next((one for one in odd if one[1].lower() not in MISSING), None)
            if self.keep_text and self.comma:
                cells = [cell.replace(",", ".") for cell in cells]
        if self.keep_text:
            self.texts.extend(cells)

    def finish(self) -> Column:
        texts = np.array(self.texts, dtype=object) if self.keep_text else None
        # A column of remarks can be empty for longer than the sample.
        if texts is not None and (not self.numeric or (self.fault and not self.has_numbers)):
            return Column(self.name, texts)
        return Column(self.name, np.concatenate(self.blocks), texts, self.fault)


def _is_numeric(cells: Sequence[str]) -> bool:
    """A column that is partly numbers is a channel with bad cells, which are refused later."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    numbers = sum(looks_like_number(cell) or cell.lower() in TRUTH_VALUES for cell in filled)
    return numbers >= len(filled) / 2


def _has_decimal_commas(label: str, cells: Cells) -> bool:
    marked = [
        (line, cell)
        for line, row in cells.sample
        for cell in row
        if "," in cell and re.fullmatch(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?", cell)
    ]
    could_be_thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for _, cell in marked)
    if marked and could_be_thousands and cells.delimiter != ";":
        line, cell = marked[0]
        raise InputError(
            f"{label}, line {line}: the comma in {cell!r} could mark decimals or thousands. Save "
            "the file with decimal points and without separators of thousands."
        )
    return bool(marked) or (cells.delimiter == ";" and not _has_points(cells))


def _has_points(cells: Cells) -> bool:
    """Between semicolons, whole numbers at the top say nothing against commas further down."""
    return any("." in cell and looks_like_number(cell) for _, row in cells.sample for cell in row)


def _number(cell: str, comma: bool) -> float:
    """NaN for anything that is not a number."""
    if cell.lower() in TRUTH_VALUES:
        return TRUTH_VALUES[cell.lower()]
    if "_" in cell or (comma and "." in cell):  # 1_000, or 1.000 beside decimal commas
        return np.nan
    plain = (cell.replace(",", ".") if comma else cell).replace("\u2212", "-")
    try:
        return float(plain.replace("D", "E"))  # Fortran's exponent
    except ValueError:
        return np.nan


def _numbers(cells: Sequence[str], comma: bool) -> np.ndarray:
    joined = "".join(cells)
    if "_" not in joined and not (comma and "." in joined):
        plain = (cell.replace(",", ".") for cell in cells) if comma else cells
        with suppress(ValueError):
            return np.fromiter(map(float, plain), np.float64, len(cells))
    return np.array([_number(cell, comma) for cell in cells])
