"""A colour for each row, from a column of numbers, times or classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgba

from unbraid.data.aligning import MOST_CLASSES
from unbraid.plots._style import GREY

_HUES = "#d6404e", "#d98a1c", "#7fa51f", "#1aa58c", "#2b7bd6", "#9a52cc"


@dataclass(frozen=True)
class Colouring:
    rgba: np.ndarray  # a row for each row; grey where a value is missing or its class is rare
    key: list[tuple[str, str]]  # each class and its colour, or points along the scale
    is_scale: bool

    @classmethod
    def of(cls, values: Any, turn: float | None = None) -> "Colouring":
        """``turn`` is that of angles, which get a scale whose two ends meet."""
        column = pd.Series(np.asarray(values))
        if turn:
            return cls._cyclic(column.to_numpy(float), turn)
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
    def _cyclic(cls, angles: np.ndarray, turn: float) -> "Colouring":
        # Matplotlib's own cyclic scales pass through white, or jump in brightness.
        shades = LinearSegmentedColormap.from_list("hues", [*_HUES, _HUES[0]])
        start = -turn / 2 if (angles < 0).any() else 0
        key = [(f"{start + at * turn:.3g}", to_hex(shades(at))) for at in np.linspace(0, 1, 5)]
        with np.errstate(invalid="ignore"):
            return cls(shades.with_extremes(bad=GREY)((angles - start) / turn % 1), key, True)

    @classmethod
    def _scale(cls, column: pd.Series) -> "Colouring":
        known = column.replace([np.inf, -np.inf], np.nan) if column.dtype.kind == "f" else column
        low, high = known.quantile([0.01, 0.99])
        low, high = (low, high) if low < high else (known.min(), known.max())
        shades = colormaps["viridis"].with_extremes(bad=GREY)
        points = np.linspace(0, 1, 5)
        values = [low + point * (high - low) for point in points]
        if isinstance(low, float):  # to a hundredth of the range, or a little finer
            digits = 2 - int(np.floor(np.log10(high - low)))
            names = [f"{round(value, digits):z.12g}" for value in values]
        else:
            names = [str(value.round("s")) for value in values]
        key = [(name, to_hex(shades(point))) for name, point in zip(names, points, strict=True)]
        return cls(shades(((known - low) / (high - low)).to_numpy(float)), key, True)
