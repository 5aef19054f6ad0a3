"""Figure 3: the simple box with more factors, and with closer pairs."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unbraid.experiments import markdown
from unbraid.experiments.cells import LOSSES, Cell, Finished, Report
from unbraid.experiments.paper.published import ROWS, TABLE_1, TABLE_S1
from unbraid.report.figures import png

FACTORS, CONCENTRATION = "number of factors", "concentration, 1 / sigma"
# The paper's values are not in its text. A sigma of None is that of Table 1.
PANELS = [
    (FACTORS, [Cell("simple-box", 1, "infonce", n_factors=n) for n in (5, 10, 20, 40)]),
    (CONCENTRATION, [Cell("simple-box", 1, "infonce", sigma=s) for s in (0.2, None, 0.01)]),
    (CONCENTRATION, [Cell("simple-box", 3, "infonce", sigma=s) for s in (0.5, None, 0.03)]),
]
COLOURS = {"nce": "#c8602a", "infonce": "#1f5fa8", "scl": "#3d8f4f", "nwj": "#8456a8"}


def _settings() -> list[Cell]:
    return list(dict.fromkeys(cell for _, cells in PANELS for cell in cells))


def plan() -> list[Cell]:
    return [replace(cell, loss=loss) for cell in _settings() for loss in LOSSES]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    grid = figure.subplots(2, len(PANELS), sharex="col", sharey=True)
    for axes, metric in zip(grid, markdown.METRICS, strict=True):
        axes[0].set_ylabel(markdown.METRICS[metric])
        for ax, (axis, settings) in zip(axes, PANELS, strict=True):
            _plot_panel(ax, axis, settings, metric, finished)
    for top, bottom, (axis, settings) in zip(*grid, PANELS, strict=True):
        top.set_title(f"beta {settings[0].beta:g}")
        bottom.set_xlabel(axis)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )

    def scores(cell: Cell) -> str:
        return " / ".join(dict.fromkeys(markdown.score(finished, cell, m) for m in ("mcc", "r2")))

    rows = [
        [str(cell.n_factors), f"{cell.beta:g}", f"{cell.width:g}"]
        + [scores(replace(cell, loss=loss)) for loss in LOSSES]
        for cell in _settings()
    ]
    title = "Figure 3, MCC / R² (published: every loss declines with more factors and closer pairs)"
    header = ["Factors", "beta", "sigma", *LOSSES.values()]
    return Report(markdown.table(title, header, rows), png(figure))


def _plot_panel(
    ax: Axes, axis: str, settings: Sequence[Cell], metric: str, finished: Finished
) -> None:
    places = [cell.n_factors if axis == FACTORS else 1 / cell.width for cell in settings]
    for loss, name in LOSSES.items():
        scores = [finished.scores(replace(cell, loss=loss), metric) for cell in settings]
        means = [fmean(values) if values else float("nan") for values in scores]
        ax.plot(places, means, "o-", color=COLOURS[loss], markersize=4, label=name)
    beta = settings[0].beta
    shared = places[settings.index(Cell("simple-box", beta, "infonce"))]
    published = (TABLE_1 if metric == "mcc" else TABLE_S1)[ROWS.index(("simple-box", beta))]
    colours, label = list(COLOURS.values()), "published, from Tables 1 and S1"
    ax.scatter([1.06 * shared] * len(published), published, c=colours, marker="x", label=label)
    ax.set_xscale("log")
    ax.set_xticks(places, [f"{place:.3g}" for place in places])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
