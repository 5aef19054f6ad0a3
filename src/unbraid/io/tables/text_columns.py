"""From the cells of a text table to columns of numbers or of text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from unbraid._errors import InputError
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables import cells as text
from unbraid.io.tables.header import Layout
from unbraid.io.tables.rows import Rows
from unbraid.io.tables.sheet import Column, Sheet, numbered
from unbraid.io.tables.stamps import MISSING, may_be_stamp

_LOOKED_AT = 2**14  # rows


class TextColumns:
    """From the first rows, it settles the decimal mark and which columns are ``plain``: numbers
    whose spelling is not needed, as that of a time is for the output."""

    def __init__(self, label: str, layout: Layout, options: ReadOptions) -> None:
        self.label, self.layout, self.options = label, layout, options
        self.names = (layout.header or numbered(layout.width))[: layout.width]
        self.top = list(zip(*(row.cells for row in layout.sample), strict=True))
        self.decimal = options.decimal or self._decimal_mark()
        wanted = {*options.named_columns().values(), *options.colour_names(self.names)}
        self.spelled = {
            at
            for at, (name, cells) in enumerate(zip(self.names, self.top, strict=True))
            if name in wanted or may_be_stamp(name, at == 0, self._numbers(pa.array(cells))[1])
        }
        numeric = (at for at, cells in enumerate(self.top) if text.is_numeric(cells))
        self.plain = [at for at in numeric if at not in self.spelled]

    def sheet(self, rows: Rows) -> Sheet:
        self.line_of, named = rows.numbers.item, self.layout.header is not None
        others = sorted(set(range(self.layout.width)) - set(self.plain))
        matrix, cells, odd = rows.cells(self.plain, others, self.decimal)
        # These have a cell that only its spelling explains.
        sample = matrix[:: 1 + len(matrix) // _LOOKED_AT].T.copy()
        odd |= {
            at for at, one in zip(self.plain, sample, strict=True) if text.may_hide_thousands(one)
        }
        if doubtful := sorted(odd):
            cells |= rows.cells([], doubtful, self.decimal)[1]
        plain = dict(zip(self.plain, matrix.T, strict=True))
        columns = [
            self._column(at, text.trimmed(cells[at])) if at in cells else Column(name, plain[at])
            for at, name in enumerate(self.names)
        ]
        # A delimiter at the end of each line makes a column with neither name nor content.
        kept = [
            c
            for c in columns
            if (named and c.name) or not c.is_numeric or c.fault or np.isfinite(c.values).any()
        ]
        return Sheet(self.label, kept, named, matrix, self.line_of, notes=self.layout.notes)

    def _column(self, at: int, cells: pa.ChunkedArray) -> Column:
        name = self.names[at]
        if not text.is_numeric(
            cells.take(np.linspace(0, len(cells) - 1, 200, dtype=int)).to_pylist()
        ):
            return Column(name, cells.to_numpy())
        with_points, values = self._numbers(cells)
        if (
            not self.options.decimal
            and (row := text.doubtful_thousands(with_points, values)) is not None
        ):
            raise self._doubt(self.line_of(row), at, cells[row].as_py())
        odd = np.flatnonzero(~np.isfinite(values))
        spelled = cells.take(odd).to_numpy()
        words = {cell for cell in set(spelled) if cell.lower() not in MISSING}
        if words and len(odd) == len(values):  # remarks can be too rare for the sample
            return Column(name, cells.to_numpy())
        statuses = sorted(one for one in words if text.is_status(one, self.names))
        if statuses and self.options.missing != "error":
            example = f"such as {statuses[0][:40]!r} in column {name!r}"
            self.layout.notes.append(f"{self.label}: words {example} are taken as missing.")
            words -= set(statuses)
        faults = ((int(row), cell) for row, cell in zip(odd, spelled, strict=True) if cell in words)
        # As Arrow has them, for a million Python strings would take long to make.
        shown = pd.arrays.ArrowExtensionArray(with_points) if at in self.spelled else None
        if shown is not None and len(odd):
            shown[odd] = spelled
        return Column(name, values, shown, next(faults, None) if words else None)

    def _numbers(self, cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray]:
        with_points = text.with_points(cells, self.decimal, self.options.decimal is not None)
        return with_points, text.numbers(with_points)

    def _decimal_mark(self) -> str:
        marked = [
            (line, at, cell)
            for line, cells in self.layout.sample
            for at, cell in enumerate(cells)
            if "," in cell and re.fullmatch(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?", cell)
        ]
        if self.layout.delimiter == ";":  # whole numbers say nothing against commas further down
            points = (
                cell for cells in self.top for cell in cells if "." in cell and text.is_value(cell)
            )
            return "." if not marked and any(points) else ","
        if marked and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", one[2]) for one in marked):
            raise self._doubt(*marked[0])
        return "," if marked else "."

    def _doubt(self, line: int, at: int, cell: str) -> InputError:
        return InputError(
            f"{self.label}, line {line}, column {self.names[at]!r}: the "
            f"{'comma' if ',' in cell else 'point'} in {cell!r} could mark decimals or thousands. "
            "Say which is the decimal mark, with --decimal . or --decimal ,"
        )
