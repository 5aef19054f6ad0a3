"""The report's plots, each drawn on given axes, so that the page and the saved figures agree."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unbraid import plots
from unbraid.plots._colours import Colouring
from unbraid.plots._signals import draw_points, shown_in_order
from unbraid.plots._style import ACCENT, GREY, INK, plain
from unbraid.report import pictures
from unbraid.report.report_data import ReportData

MOST_SCATTERED, MOST_RESCATTERED = 6, 4  # factors; the second if there are several colourings
ALARM_SHARE = 0.01


def factor(report: ReportData, at: int, ax: Axes) -> Axes:
    plots.trace(report.factors[:, at], breaks=report.time_axis.breaks, ax=ax)
    return report.time_axis.mark(ax)


def of_its_field(report: ReportData, at: int) -> dict[str, Callable[..., Axes]]:
    """What draws each picture that this factor gets beside its trace, under what it shows."""
    values, found = report.factors[:, at], dict[str, Callable[..., Axes]]()
    if report.scalp_maps is not None and report.places is not None:
        found["scalp map"] = partial(pictures.scalp_map, report.scalp_maps[:, at], report.places)
        if period := report.model._model.period:
            found["spectrum"] = partial(pictures.spectrum, values, period)
    if followed := report.followed(at):
        name = followed[0]
        found["tuning curve"] = partial(pictures.tuning_curve, values, name, report.colours[name])
    if report.events:
        found["mean around events"] = partial(pictures.around_events, report.events, at)
    return found


def angle(report: ReportData, name: str, ax: Axes) -> Axes:
    """As points, for a line would cross the plot at each turn."""
    rows = shown_in_order(len(report.factors))
    plain(ax).scatter(rows, np.degrees(report.angles[name][rows]), 2, INK, linewidths=0)
    ax.set(ylim=(-180, 180), yticks=[-180, -90, 0, 90, 180], ylabel="degrees")
    return report.time_axis.mark(ax)


def scores(report: ReportData, ax: Axes) -> Axes:
    """On a scale that is logarithmic below the threshold, for a fault can score millions."""
    assert report.scores is not None
    threshold = float(np.nanquantile(report.scores, ALARM_SHARE))
    plots.trace(report.scores, breaks=report.time_axis.breaks, color=GREY, ax=ax)
    ax.axhline(threshold, color=ACCENT, linewidth=0.8, linestyle="--")
    if np.nanmin(report.scores) < -10 * max(abs(threshold), 1):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(max(abs(threshold), 1))))
    ax.set_ylabel("score")
    return report.time_axis.mark(ax)


def scatters(report: ReportData, colouring: Colouring | None) -> Figure:
    """Each factor's distribution, and below those each two factors against each other."""
    most = MOST_RESCATTERED if len(report.colourings) > 1 else MOST_SCATTERED
    shown = report.factors[report.scattered_rows].T[:most]
    size, count = min(9, 1 + 2.2 * len(shown)), len(shown)
    figure, margin = Figure(figsize=(size, size)), 0.65 / size
    grid = figure.add_gridspec(count, count, left=margin, bottom=margin, right=0.99, top=0.99)
    grid.update(wspace=0.1, hspace=0.1)
    known = np.nan_to_num(shown)
    limits = np.stack([known.min(1), known.max(1)], 1) * 1.05 + [-0.01, 0.01]
    for row, column in np.transpose(np.tril_indices(count)).tolist():
        ax = plain(figure.add_subplot(grid[row, column], xlim=limits[column]))
        ax.locator_params(nbins=4, steps=[1, 2, 5, 10])
        if column == row:
            plots.distribution(shown[row], ax=ax)
        else:
            draw_points(ax, shown[column], shown[row], colouring)
            ax.set_ylim(limits[row])
        ax.tick_params(labelsize=8, labelbottom=row == count - 1, labelleft=column == 0)
        ax.set_xlabel(f"factor {column + 1}" if row == count - 1 else "")
        ax.set_ylabel(f"factor {row + 1}" if column == 0 else "")
    return figure
