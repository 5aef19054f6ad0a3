"""Whole figures, as PNG bytes. Pyplot is not used, so neither a screen nor its state is touched."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from unbraid.report.plots import (
    GREY,
    INK,
    plot_correlations,
    plot_histogram,
    plot_scatter,
    plot_trace,
    plot_training,
)

MOST_TRACES = 24
MOST_SCATTERED = 6


def traces(factors: np.ndarray, breaks: Sequence[int]) -> bytes:
    shown = factors.T[:MOST_TRACES]
    figure = Figure(figsize=(10, 0.6 + 1.1 * len(shown)), layout="constrained")
    axes = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for number, (ax, values) in enumerate(zip(axes, shown, strict=True), start=1):
        plot_trace(ax, values, breaks).set_ylabel(f"factor {number}")
    axes[-1].set_xlabel("row")
    return png(figure)


def scatters(factors: np.ndarray) -> bytes:
    shown = factors.T[:MOST_SCATTERED]
    size = min(10, 1 + 2.2 * len(shown))
    figure = Figure(figsize=(size, size), layout="constrained")
    axes = figure.subplots(len(shown), len(shown), sharex="col", squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.remove()
        elif column == row:
            plot_histogram(ax, shown[row])
        else:
            plot_scatter(ax, shown[column], shown[row])
    for place in range(len(shown)):
        axes[-1, place].set_xlabel(f"factor {place + 1}")
        axes[place, 0].set_ylabel(f"factor {place + 1}")
    return png(figure)


def training_curve(history: Sequence[Mapping[str, Any]]) -> bytes:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    plot_training(figure.subplots(), history)
    return png(figure)


def unmixing(truth: np.ndarray, mixture: np.ndarray, recoveries: Mapping[str, np.ndarray]) -> bytes:
    """Columns of traces: the truth, the mixture, and each recovery drawn over the truth."""
    figure = Figure(figsize=(13, 0.7 + 0.95 * truth.shape[1]), layout="constrained")
    panels = {"Hidden factors": truth, "Recorded mixture": mixture, **recoveries}
    colours = ["#30343a", "#30343a", *["#c8602a"] * (len(recoveries) - 1), INK]
    grid = figure.subplots(truth.shape[1], len(panels), squeeze=False)
    for axes, (title, signals), colour in zip(grid.T, panels.items(), colours, strict=True):
        axes[0].set_title(title)
        for number, ax in enumerate(axes):
            if title in recoveries:
                ax.plot(truth[:, number], color=GREY, alpha=0.45, linewidth=2.5)
            plot_trace(ax, signals[:, number], colour=colour).set_axis_off()
    return png(figure)


def matched_correlations(
    correlations: np.ndarray,
    matches: Mapping[int, int],
    true_names: Sequence[str],
    estimated_names: Sequence[str],
    method: str,
) -> bytes:
    """With each true factor's match on the diagonal, and whatever has none at the end."""
    rows, columns = (
        list(dict.fromkeys([*matched, *range(size)]))
        for matched, size in zip((matches, matches.values()), correlations.shape, strict=True)
    )
    size = min(14, 3.5 + 0.5 * len(columns)), min(13, 2.5 + 0.45 * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    names = [true_names[at] for at in rows], [estimated_names[at] for at in columns]
    ax = plot_correlations(figure.subplots(), correlations[np.ix_(rows, columns)], *names)
    ax.set(xlabel="estimated", ylabel="true")
    figure.colorbar(ax.images[0], label=f"size of the {method.capitalize()} correlation")
    return png(figure)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, metadata={"Software": None})
    return buffer.getvalue()
