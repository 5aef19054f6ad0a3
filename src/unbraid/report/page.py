"""The report: one HTML page that needs no network and runs no script."""

import math
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from unbraid import plots
from unbraid._frames import describe
from unbraid._version import __version__
from unbraid.diagnosis._result import CAVEAT, time_scale_in_words, top_channels
from unbraid.io.framing import Previews
from unbraid.plots._signals import TRACE_BINS
from unbraid.report import figures, panels, strips
from unbraid.report.choice import choice_in_words, reason_in_words
from unbraid.report.report_data import ReportData

MOST_DRAWN = 32  # factors; with that many the page stays under 5 MB
TOP_CHANNELS = 5


def render(report: ReportData) -> str:
    model, diagnosis = report.model, report.diagnosis
    names = [] if model.frame_shape_ else [str(name) for name in diagnosis.attribution.index]
    channels = report.channels or names
    factors = [_row(report, at, channels) for at in range(model.n_components_)]
    if report.previews is not None:
        _add_frames(factors[:MOST_DRAWN], report, report.previews)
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
        vars(report) | {"channels": channels},
        rows=factors,
        choice=f"{choice_in_words(model)} {reason_in_words(model)}",
        candidates=model.candidates_.to_dict("records"),
        frame=model.frame_shape_ and describe(model.frame_shape_),
        scatters=[
            (name, colouring, figures.png(panels.scatters(report, colouring)))
            for name, colouring in report.colourings.items() or [("", None)]
        ],
        angles=[
            (name, pair, _wide(partial(panels.angle, report, name)))
            for name, pair in zip(report.angles, diagnosis.rings, strict=False)
        ],
        scores=report.scores is not None and _wide(partial(panels.scores, report)),
        when=report.time_axis.in_words,
        conditions=report.events
        and [
            (name, report.events.conditions[name][0], to_hex(colour))  # type: ignore[arg-type]
            for name, colour in report.events.colours.items()
        ],
        following=report.following,
        training=_wide(partial(plots.training, model)),
        is_binned=len(report.factors) > 2 * TRACE_BINS,
        most_drawn=MOST_DRAWN,
        most_scattered=panels.MOST_RESCATTERED
        if len(report.colourings) > 1
        else panels.MOST_SCATTERED,
        caveat=CAVEAT,
        version=__version__,
    )


def _wide(draw: Callable[..., Axes]) -> bytes:
    return figures.panel(draw, 9, 2.8, left=0.8, top=0.25)


def _row(report: ReportData, at: int, channels: Sequence[str]) -> dict[str, Any]:
    diagnosis = report.diagnosis
    row = {"name": diagnosis.factors.index[at], **diagnosis.factors.iloc[at]}
    row["channels"] = top_channels(diagnosis, at, channels, TOP_CHANNELS)
    row["time_scale"] = time_scale_in_words(diagnosis, at)
    row["follows"], row["finding"] = report.followed(at), diagnosis.findings.get(row["name"], "")
    row["group"] = next((group for group in diagnosis.groups if row["name"] in group), [])
    if at < MOST_DRAWN:
        row["trace"] = figures.panel(partial(panels.factor, report, at), 5.2, 1.75, left=0.4)
        row["pictures"] = {
            kind: figures.panel(draw, 1.6, 1.75, 0, bottom=0.1)
            if kind == "scalp map"
            else figures.panel(draw, 2.5, 1.75, 0.45)
            for kind, draw in panels.of_its_field(report, at).items()
        }
    return row


def _add_frames(rows: list[dict[str, Any]], report: ReportData, previews: Previews) -> None:
    shown = np.array([strips.strip_rows(factor) for factor in report.factors.T[: len(rows)]])
    weights = report.diagnosis.attribution
    shape = weights.index.levshape
    for at, (row, strip) in enumerate(zip(rows, strips.strips(shown, previews), strict=True)):
        row["strip"], row["shown"] = strip, [(one, report.factors[one, at]) for one in shown[at]]
        row["pixels"] = strips.pixel_map(weights.iloc[:, at].to_numpy().reshape(shape))
