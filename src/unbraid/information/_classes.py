"""Columns of class labels as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from unbraid._errors import InputError

MOST_INDICATORS = 100
FEWEST_OF_A_CLASS = 5  # rows, on average


def with_indicators(data: Any, name: str) -> Any:
    """``data``, with numbers for any columns of text or categories. Classes have no order, so each
    but the first gets a column, unless they are very many."""
    if isinstance(data, list | tuple | np.ndarray):
        array = np.asarray(data, dtype=None if isinstance(data, np.ndarray) else object)
        if array.dtype.kind not in "OSUT" or array.ndim not in (1, 2):
            return data
        data = array.astype(object)
    elif not isinstance(
        data, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    ):
        return data
    columns = [column for _, column in pd.DataFrame(data).infer_objects().items()]
    if not any(map(_has_classes, columns)):
        return data
    parts = (_indicators(column, name) if _has_classes(column) else column for column in columns)
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _has_classes(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype.kind == "O" and any(isinstance(cell, str | bytes) for cell in column)


def _indicators(column: pd.Series, name: str) -> pd.DataFrame:
    codes, classes = pd.factorize(column)
    place = f"Column {column.name!r} of {name}"
    if codes.min() < 0:
        raise InputError(
            f"{place} has no class in row {codes.argmin()}. Fill it in, or leave its row out."
        )
    if len(classes) * FEWEST_OF_A_CLASS > len(codes):
        raise InputError(
            f"{place} has {len(classes):,} different texts in {len(codes):,} rows, too many for "
            "classes. If they are numbers, convert them; otherwise drop the column."
        )
    is_few = 2 < len(classes) <= MOST_INDICATORS
    table = codes[:, None] == np.arange(1, len(classes)) if is_few else codes[:, None]
    return pd.DataFrame(table.astype(float), columns=[column.name] * table.shape[1])
