"""The plots. Each draws on the Matplotlib axes that it is given, and returns them."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes

INK = "#1f5fa8"
GREY = "#8a8f98"
MOST_POINTS = 4000
_TRACE_BINS = 1000


def plot_trace(ax: Axes, values: np.ndarray, breaks: Sequence[int] = (), colour: str = INK) -> Axes:
    """One signal over its rows, with a mark where each further recording begins.

    A long signal is drawn as its range and its mean in bins, which keeps every spike visible.
    """
    if len(values) <= 2 * _TRACE_BINS:
        ax.plot(values, color=colour, linewidth=0.8)
    else:
        starts = np.linspace(0, len(values), _TRACE_BINS, endpoint=False).astype(int)
        sizes = np.diff(starts, append=len(values))
        low, high, total = (f.reduceat(values, starts) for f in (np.minimum, np.maximum, np.add))
        ax.fill_between(starts + sizes / 2, low, high, color=colour, alpha=0.3, linewidth=0)
        ax.plot(starts + sizes / 2, total / sizes, color=colour, linewidth=0.6)
    if len(breaks) <= 200:
        for row in breaks:
            ax.axvline(row, color=GREY, linewidth=0.5)
    ax.set_xlim(0, max(1, len(values) - 1))
    return _plain(ax)


def plot_scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> Axes:
    """Two signals against each other, at evenly spaced rows."""
    stride = -(-len(x) // MOST_POINTS)
    ax.scatter(x[::stride], y[::stride], s=3, color=INK, alpha=0.35, linewidths=0)
    return _plain(ax)


def plot_histogram(ax: Axes, values: np.ndarray) -> Axes:
    ax.hist(values, bins=50, color=INK, alpha=0.6)
    ax.set_yticks([])
    return _plain(ax)


def plot_training(ax: Axes, history: Sequence[Mapping[str, Any]]) -> Axes:
    """Bits on held-out and on training pairs at each check, with the stages marked."""
    steps = [check["step"] for check in history]
    ax.plot(steps, [c["training_bits"] for c in history], color=GREY, label="training pairs")
    ax.plot(steps, [c["bits"] for c in history], color=INK, label="held-out pairs")
    for number, (stage, checks) in enumerate(groupby(history, key=lambda check: check["stage"])):
        within = [check["step"] for check in checks]
        ax.axvspan(within[0], within[-1], color=GREY, alpha=0.12 * (number % 2), linewidth=0)
        middle = (within[0] + within[-1]) / 2
        ax.text(middle, 1.02, stage, transform=ax.get_xaxis_transform(), ha="center", fontsize=9)
    ax.set(xlabel="step", ylabel="bits above chance")
    ax.margins(x=0)
    ax.legend(frameon=False)
    return _plain(ax)


def plot_correlations(
    ax: Axes, correlations: np.ndarray, rows: Sequence[str], columns: Sequence[str]
) -> Axes:
    """Sizes of correlations as shades; with their values too, while there is room."""
    ax.imshow(np.abs(correlations), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if max(correlations.shape) <= 16:
        for (row, column), value in np.ndenumerate(correlations):
            colour = "white" if abs(value) > 0.6 else "#30343a"
            text = f"{value:z.2f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    if max(correlations.shape) <= 60:
        ax.set_yticks(range(len(rows)), map(_label, rows))
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(columns)), map(_label, columns), **slanted)  # type: ignore[arg-type]
    return ax


def _label(name: str) -> str:
    """A user's name for a column: short, and never taken for a formula."""
    shown = "".join(c if c.isprintable() else " " for c in name)
    return (shown if len(shown) <= 24 else shown[:23] + "…").replace("$", r"\$")


def _plain(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax
