"""Writing factors beside the group, time and index columns of the files that they came from."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pandas as pd

from unbraid.io.table import Table

FORMATS = ("csv", "parquet", "npy")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_factors(
    file: BinaryIO, kind: str, factors: np.ndarray, names: Sequence[str], tables: Sequence[Table]
) -> None:
    """One row per row of the tables, in their order. An .npy file holds the factors alone."""
    if kind == "npy":
        np.save(file, factors)
        return
    stamps = pd.concat([_stamps(table, len(tables) > 1) for table in tables], ignore_index=True)
    stamps.columns = [f"input_{name}" if name in names else name for name in stamps]
    convert = _for_spreadsheets if kind == "csv" else _typed
    columns = {name: convert(stamps[name]) for name in stamps}
    frame = pd.DataFrame(columns | dict(zip(names, factors.T, strict=True)))
    if kind == "parquet":
        frame.to_parquet(file, index=False)
        return
    header = [_as_text(name) for name in frame]
    frame.to_csv(file, header=header, index=False, lineterminator="\n", errors="backslashreplace")


def _stamps(table: Table, with_file: bool) -> pd.DataFrame:
    path = str(table.path).encode(errors="backslashreplace").decode()
    files = {"input_file" if "file" in table.stamps else "file": path} if with_file else {}
    return pd.DataFrame(files | table.stamps, index=range(len(table.values)))


def _for_spreadsheets(column: pd.Series) -> pd.Series:
    is_text = column.dtype.kind in "OUS"
    return column.map(lambda cell: _as_text(str(cell)), na_action="ignore") if is_text else column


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


def _as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    begins = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if begins and not _NUMBER.fullmatch(cell) else cell
