"""Writing factors beside the group, time and index columns of the files that they came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import numpy as np
import pandas as pd

from unbraid.io.tables.table import Table

FORMATS = ("csv", "parquet", "npy")
ROWS_AT_ONCE = 2**18
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_factors(
    file: BinaryIO, kind: str, factors: np.ndarray, names: Sequence[str], tables: Sequence[Table]
) -> None:
    """One row per row of the tables, in their order. An .npy file holds the factors alone."""
    if kind == "npy":
        np.save(file, factors)
        return
    stamps = _joined([_stamps(table, len(tables) > 1) for table in tables])
    stamps.columns = [f"input_{name}" if name in names else name for name in stamps]
    columns = {name: stamps[name] if kind == "csv" else _typed(stamps[name]) for name in stamps}

    def pieces() -> Iterator[pd.DataFrame]:
        for start in range(0, len(factors), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            own = {name: column.iloc[rows] for name, column in columns.items()}
            yield pd.DataFrame(own | dict(zip(names, factors[rows].T, strict=True)))

    write_pieces(file, kind, pieces())


def write_pieces(file: BinaryIO, kind: str, pieces: Iterable[pd.DataFrame]) -> None:
    """One table as CSV or Parquet, without ever holding it whole."""
    first = next(rest := iter(pieces))
    if kind == "parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = pa.Schema.from_pandas(first, preserve_index=False)
        with pq.ParquetWriter(file, schema) as writer:
            for piece in chain([first], rest):
                writer.write_table(pa.Table.from_pandas(piece, schema, preserve_index=False))
        return
    for piece in chain([first], rest):
        header = piece is first and [as_text(name) for name in piece]
        safe = pd.DataFrame({name: _for_spreadsheets(piece[name]) for name in piece})
        safe.to_csv(
            file, header=header, index=False, lineterminator="\n", errors="backslashreplace"
        )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)


def _stamps(table: Table, with_file: bool) -> pd.DataFrame:
    path = str(table.path).encode(errors="backslashreplace").decode()
    files = {"input_file" if "file" in table.stamps else "file": path} if with_file else {}
    return pd.DataFrame(files | table.stamps, index=range(len(table.values)), copy=False)


def _for_spreadsheets(column: pd.Series) -> pd.Series:
    is_text = column.dtype.kind in "OUS"
    return column.map(lambda cell: as_text(str(cell)), na_action="ignore") if is_text else column


def _typed(column: pd.Series) -> pd.Series:
    """Numbers, if a text file had them, but not names such as 007."""
    if column.dtype.kind not in "OUS":
        return column
    text = column.astype("string")
    if not text.str.match(r"0\d").any():
        with suppress(ValueError):
            if (numbers := pd.to_numeric(column)).dtype.kind in "iuf":  # not too long for them
                return numbers
    return text


def as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    begins = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if begins and not _NUMBER.fullmatch(cell) else cell
