"""Writing factors beside the time and index columns of the files that they came from."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from unbraid.io.atomic import replacing
from unbraid.io.table import Table

SUFFIXES = (".csv", ".npy")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_factors(
    path: Path, factors: np.ndarray, names: Sequence[str], tables: Sequence[Table]
) -> None:
    """One row per row of the tables, in their order. An .npy file holds the factors alone."""
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, factors)
            return
        stamps = pd.concat([_stamps(table, len(tables) > 1) for table in tables], ignore_index=True)
        frame = pd.concat([stamps, pd.DataFrame(factors, columns=list(names))], axis=1)
        frame.to_csv(file, index=False, lineterminator="\n", errors="backslashreplace")


def _stamps(table: Table, with_file: bool) -> pd.DataFrame:
    frame = pd.DataFrame(index=range(len(table.values)))
    if with_file:
        frame["file"] = _as_text(str(table.path))
    for name, column in table.stamps.items():
        is_text = column.dtype.kind in "OUS"
        frame[_as_text(name)] = list(map(_as_text, column.astype(str))) if is_text else column
    return frame


def _as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else str(cell)
