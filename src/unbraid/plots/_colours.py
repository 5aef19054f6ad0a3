"""A colour for each row, from a column of numbers, times or classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgba

from unbraid.plots._style import GREY

MOST_CLASSES = 10


@dataclass(frozen=True)
class Colouring:
    rgba: np.ndarray  # a row for each row; grey where a value is missing or its class is rare
    key: list[tuple[str, str]]  # each class and its colour, or points along the scale
    is_scale: bool

    @classmethod
    def of(cls, values: Any) -> "Colouring":
        column = pd.Series(np.asarray(values))
        few = column.nunique() <= MOST_CLASSES
        if column.dtype.kind in "iufM" and not few:
            return cls._scale(column)
        column = column.mask(column == "") if column.dtype.kind == "O" else column
        common = column.value_counts().index[:MOST_CLASSES]
        common = common.sort_values() if column.dtype.kind in "biufM" else common
        codes = pd.Index(common).get_indexer(column)
        # Without the palette's own grey.
        palette = [*map(colormaps["tab10"], (0, 1, 2, 3, 4, 5, 6, 8, 9)), to_rgba("black")]
        names = [f"{name:g}" if isinstance(name, float) else str(name) for name in common]
        key = list(zip(names, map(to_hex, palette), strict=False))
        key += [("other or missing", GREY)] * bool((codes < 0).any())
        return cls(np.array([*palette, to_rgba(GREY)])[codes], key, False)

    @classmethod
    def _scale(cls, column: pd.Series) -> "Colouring":
        known = column.replace([np.inf, -np.inf], np.nan) if column.dtype.kind == "f" else column
        low, high = known.quantile([0.01, 0.99])
        low, high = (low, high) if low < high else (known.min(), known.max())
        shades = colormaps["viridis"].with_extremes(bad=GREY)
        points = np.linspace(0, 1, 5)
        values = [low + point * (high - low) for point in points]
        names = [f"{v:.4g}" if isinstance(v, float) else str(v.round("s")) for v in values]
        key = [(name, to_hex(shades(point))) for name, point in zip(names, points, strict=True)]
        return cls(shades(((known - low) / (high - low)).to_numpy(float)), key, True)
