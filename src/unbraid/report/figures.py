"""Whole figures, as PNG bytes. Pyplot is not used, so neither a screen nor its state is touched.

The report's have fixed margins, since laying them out takes longer than drawing them.
"""

import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unbraid import plots
from unbraid.plots._style import ACCENT, GREY, INK, label


def panel(
    draw: Callable[..., Axes],
    width: float,
    height: float,
    left: float = 0.1,
    top: float = 0.05,
    bottom: float = 0.6,
) -> bytes:
    """One plot. All sizes are in inches."""
    figure = Figure(figsize=(width, height))
    right = 0.3 if left > 0.1 else 0.1  # room for the last tick's number
    sizes = (width - left - right) / width, (height - bottom - top) / height
    ax = figure.add_axes((left / width, bottom / height, *sizes))
    ax.tick_params(labelsize=9)
    draw(ax=ax)
    return png(figure)


def unmixing(truth: np.ndarray, mixture: np.ndarray, recoveries: Mapping[str, np.ndarray]) -> bytes:
    """Columns of traces: the truth, the mixture, and each recovery drawn over the truth."""
    figure = Figure(figsize=(13, 0.7 + 0.95 * truth.shape[1]), layout="constrained")
    panels = {"Hidden factors": truth, "Recorded mixture": mixture, **recoveries}
    colours = ["#30343a", "#30343a", *[ACCENT] * (len(recoveries) - 1), INK]
    grid = figure.subplots(truth.shape[1], len(panels), squeeze=False)
    for axes, (title, signals), colour in zip(grid.T, panels.items(), colours, strict=True):
        axes[0].set_title(title)
        for number, ax in enumerate(axes):
            if title in recoveries:
                ax.plot(truth[:, number], color=GREY, alpha=0.45, linewidth=2.5)
            plots.trace(signals[:, number], color=colour, ax=ax).set_axis_off()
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
    ax = _shade(figure.subplots(), correlations[np.ix_(rows, columns)], *names)
    ax.set(xlabel="estimated", ylabel="true")
    figure.colorbar(ax.images[0], label=f"size of the {method.capitalize()} correlation")
    return png(figure)


def _shade(ax: Axes, correlations: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Axes:
    """Sizes of correlations as shades; with their values too, while there is room."""
    ax.imshow(np.abs(correlations), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if max(correlations.shape) <= 16:
        for (row, column), value in np.ndenumerate(correlations):
            colour = "white" if abs(value) > 0.6 else "#30343a"
            text = f"{value:z.2f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    if max(correlations.shape) <= 60:
        ax.set_yticks(range(len(rows)), map(label, rows))
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(columns)), map(label, columns), **slanted)  # type: ignore[arg-type]
    return ax


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, metadata={"Software": None})
    return buffer.getvalue()
