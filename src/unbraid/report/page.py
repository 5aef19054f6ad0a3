"""The report: one HTML page that needs no network and runs no script."""

import math
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from unbraid import plots
from unbraid._frames import describe
from unbraid._version import __version__
from unbraid.diagnosis import Diagnosis
from unbraid.diagnosis._result import CAVEAT, top_channels
from unbraid.ica import ContrastiveICA
from unbraid.io.framing import Previews
from unbraid.plots._colours import Colouring
from unbraid.plots._signals import TRACE_BINS, shown_rows
from unbraid.report import figures, strips

MOST_DRAWN = 32  # factors; with that many the page stays under 5 MB
TOP_CHANNELS = 5


@dataclass(frozen=True)
class Content:
    model: ContrastiveICA
    diagnosis: Diagnosis
    factors: np.ndarray  # the recordings end to end
    lengths: Sequence[int] = ()
    files: Sequence[str] = ()
    channels: Sequence[str] | None = None  # if the model's names or numbers will not do
    notes: Sequence[str] = ()
    color_by: str | None = None
    colours: np.ndarray | None = None  # that column, in the order of the factors
    previews: Previews | None = None  # for a model of frames


def render(content: Content) -> str:
    model, diagnosis, rows = content.model, content.diagnosis, shown_rows(len(content.factors))
    colouring = None if content.colours is None else Colouring.of(content.colours[rows])
    names = [] if model.frame_shape_ else [str(name) for name in diagnosis.attribution.index]
    channels = content.channels or names
    factors = [_row(content, at, channels) for at in range(model.n_components_)]
    if content.previews is not None:
        _add_frames(factors[:MOST_DRAWN], content, content.previews)
    environment = Environment(
        loader=PackageLoader("unbraid.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["png"] = lambda png: f"data:image/png;base64,{b64encode(png).decode()}"
    environment.filters["jpeg"] = lambda jpeg: f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
    environment.tests["nan"] = math.isnan
    return environment.get_template("page.html").render(
        vars(content) | {"channels": channels},
        rows=factors,
        frame=model.frame_shape_ and describe(model.frame_shape_),
        scatters=figures.scatters(content.factors[rows], colouring),
        colouring=colouring,
        training=figures.panel(partial(plots.training, model), 9, 2.8, left=0.7, top=0.25),
        is_binned=len(content.factors) > 2 * TRACE_BINS,
        most_drawn=MOST_DRAWN,
        most_scattered=figures.MOST_SCATTERED,
        caveat=CAVEAT,
        version=__version__,
    )


def _row(content: Content, at: int, channels: Sequence[str]) -> dict[str, Any]:
    def trace(ax: Axes) -> Axes:
        breaks = np.cumsum(content.lengths)[:-1].tolist()
        ax.set_xlabel("row")
        ax.locator_params(nbins=5)
        return plots.trace(content.factors[:, at], breaks=breaks, ax=ax)

    diagnosis = content.diagnosis
    row = {"name": diagnosis.factors.index[at], **diagnosis.factors.iloc[at]}
    row["channels"] = top_channels(diagnosis, at, channels, TOP_CHANNELS) if channels else []
    if at < MOST_DRAWN:
        row["trace"] = figures.panel(trace, 5.2, 1.6, left=0.4)
        row["steps"] = figures.panel(partial(plots.steps, diagnosis, at), 2.1, 1.6)
    return row


def _add_frames(rows: list[dict[str, Any]], content: Content, previews: Previews) -> None:
    shown = np.array([strips.strip_rows(factor) for factor in content.factors.T[: len(rows)]])
    weights = content.diagnosis.attribution
    shape = weights.index.levshape
    for at, (row, strip) in enumerate(zip(rows, strips.strips(shown, previews), strict=True)):
        row["strip"], row["shown"] = strip, [(one, content.factors[one, at]) for one in shown[at]]
        row["pixels"] = strips.pixel_map(weights.iloc[:, at].to_numpy().reshape(shape))
