"""The report's figures as SVG or PDF files, each whole with its own labels and key."""

import io
from collections.abc import Callable, Iterator
from functools import partial

from matplotlib import rc_context
from matplotlib.figure import Figure

from unbraid import plots
from unbraid.plots._signals import draw_key
from unbraid.plots._style import label
from unbraid.report import panels
from unbraid.report.page import MOST_DRAWN
from unbraid.report.report_data import ReportData

# Text stays text that an editor can change, and the same fit gives the same bytes.
_STYLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "unbraid"}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def figure_files(report: ReportData, kind: str) -> dict[str, bytes]:
    files = {}
    with rc_context(_STYLE):  # type: ignore[arg-type]
        for name, figure in _figures(report):
            figure.savefig(buffer := io.BytesIO(), format=kind, metadata=_NO_DATE[kind])
            files[f"figure-{name}.{kind}"] = buffer.getvalue()
    return files


def _figures(report: ReportData) -> Iterator[tuple[str, Figure]]:
    yield "factors", _factors(report)
    colourings = report.colourings.items()
    for number, (name, colouring) in enumerate(colourings or [("", None)], start=1):
        figure = panels.scatters(report, colouring)
        if colouring is not None:
            draw_key(figure, colouring, title=label(name), loc="upper right", frameon=False)
        yield "scatter" + f"-{number}" * (len(colourings) > 1), figure
    for at in range(min(MOST_DRAWN, report.model.n_components_)):
        for kind, draw in panels.of_its_field(report, at).items():
            figure = Figure(figsize=(3.2, 2.6), layout="constrained")
            if draw(ax=(ax := figure.subplots())).get_legend_handles_labels()[0]:
                ax.legend(fontsize=8, frameon=False)
            yield f"factor-{at + 1}-{kind.replace(' ', '-')}", figure
    for name in report.angles:
        yield name.replace("_", "-"), _wide(partial(panels.angle, report, name))
    if report.scores is not None:
        yield "scores", _wide(partial(panels.scores, report))
    yield "training", _wide(partial(plots.training, report.model))


def _wide(draw: Callable[..., object]) -> Figure:
    figure = Figure(figsize=(7, 2.6), layout="constrained")
    draw(ax=figure.subplots())
    return figure


def _factors(report: ReportData) -> Figure:
    """A line for each factor: its trace, its steps and, but for frames, its channels."""
    diagnosis, widths = report.diagnosis, [4, 1.5, 1.5][: 2 if report.model.frame_shape_ else 3]
    statuses = diagnosis.factors["status"][:MOST_DRAWN]
    figure = Figure(figsize=(10, 0.5 + 1.4 * len(statuses)), layout="constrained")
    grid = figure.subplots(len(statuses), len(widths), squeeze=False, width_ratios=widths)
    for at, (status, axes) in enumerate(zip(statuses, grid, strict=True)):
        panels.factor(report, at, axes[0]).set_ylabel(f"factor {at + 1}\n({status})")
        plots.steps(diagnosis, at, ax=axes[1])
        for ax in axes[2:]:
            plots.channels(diagnosis, at, top=5, ax=ax).set_xlabel("attribution")
        for ax in axes if at < len(statuses) - 1 else ():
            ax.set_xlabel("")
    return figure
