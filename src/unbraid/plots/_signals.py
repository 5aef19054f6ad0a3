"""Plots of factors themselves. Rows that are NaN are left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from unbraid._checks import as_real_array
from unbraid._errors import InputError
from unbraid.data.aligning import full_turn
from unbraid.plots._colours import Colouring
from unbraid.plots._style import GREY, INK, label, plain

MOST_POINTS = 4000
TRACE_BINS = 1000
_MOST_BREAKS = 100


def trace(
    values: ArrayLike, *, breaks: Sequence[int] = (), color: str = INK, ax: Axes | None = None
) -> Axes:
    """Draw one factor over its rows.

    A long factor is drawn as its range and its mean in bins, which keeps every spike visible.

    Parameters
    ----------
    values : array of shape (rows,)
    breaks : list of int
        Rows to mark, such as those where a recording begins.
    color : str
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, signal = plain(ax), _signal(values, "values")
    if len(signal) <= 2 * TRACE_BINS:
        ax.plot(signal, color=color, linewidth=0.8)
    else:
        starts = np.linspace(0, len(signal), TRACE_BINS, endpoint=False).astype(int)
        middles = starts + np.diff(starts, append=len(signal)) / 2
        low, means, high = np.array([_summary(part) for part in np.split(signal, starts[1:])]).T
        ax.fill_between(middles, low, high, color=color, alpha=0.3, linewidth=0)
        ax.plot(middles, means, color=color, linewidth=0.6)
    if 0 < len(breaks) <= _MOST_BREAKS:
        ax.vlines(breaks, 0, 1, GREY, linewidth=0.5, transform=ax.get_xaxis_transform())
    ax.set_xlim(0, max(1, len(signal) - 1))
    return ax


def scatter(x: ArrayLike, y: ArrayLike, *, color_by: Any = None, ax: Axes | None = None) -> Axes:
    """Draw two factors against each other, at up to 4000 evenly spaced rows.

    Parameters
    ----------
    x, y : arrays of shape (rows,)
    color_by : array of shape (rows,), optional
        A number, a time or a class for each row; it gets a legend. Angles, in radians or degrees,
        get cyclic colours.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, first, second = plain(ax), _signal(x, "x"), _signal(y, "y")
    if len(first) != len(second) or (color_by is not None and len(color_by) != len(first)):
        raise InputError("x, y and color_by must have the same number of rows.")
    rows = shown_rows(len(first))
    colouring = None
    if color_by is not None:
        colouring = Colouring.of(np.asarray(color_by)[rows], full_turn(color_by))
    draw_points(ax, first[rows], second[rows], colouring)
    if colouring is not None:
        draw_key(ax, colouring)
    return ax


def distribution(values: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of one factor.

    Parameters
    ----------
    values : array of shape (rows,)
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, signal = plain(ax), _signal(values, "values")
    ax.stairs(*np.histogram(signal[np.isfinite(signal)], 50), fill=True, color=INK, alpha=0.6)
    ax.set_yticks([])
    return ax


def shown_rows(n_rows: int) -> np.ndarray:
    """Shuffled, so that no class is always drawn on top."""
    return np.random.default_rng(0).permutation(shown_in_order(n_rows))


def shown_in_order(n_rows: int) -> np.ndarray:
    return np.arange(0, n_rows, -(-n_rows // MOST_POINTS))


def draw_key(where: Axes | Figure, colouring: Colouring, **options: Any) -> None:
    marks = [Line2D([], [], color=colour, marker="o", lw=0) for _, colour in colouring.key]
    where.legend(marks, [label(name) for name, _ in colouring.key], fontsize=8, **options)


def draw_points(ax: Axes, x: np.ndarray, y: np.ndarray, colouring: Colouring | None) -> None:
    if colouring is None:
        ax.scatter(x, y, s=3, color=INK, alpha=0.35, linewidths=0)
    else:
        ax.scatter(x, y, s=4, c=colouring.rgba, alpha=0.7, linewidths=0)


def _summary(part: np.ndarray) -> tuple[float, float, float]:
    known = part[np.isfinite(part)].astype(np.float64)
    return (known.min(), known.mean(), known.max()) if len(known) else (np.nan,) * 3


def _signal(values: ArrayLike, name: str) -> np.ndarray:
    signal = as_real_array(values, name)
    if signal.ndim != 1 or len(signal) == 0:
        raise InputError(
            f"{name} must be one factor, as factors[:, 0]; its shape is {signal.shape}."
        )
    return signal if signal.dtype == np.float32 else signal.astype(np.float64)  # it may be huge
