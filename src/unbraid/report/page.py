"""The report: one HTML page that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from unbraid.report import figures


def render(
    summary: Mapping[str, Any],
    factors: np.ndarray,
    lengths: Sequence[int],
    history: Sequence[Mapping[str, Any]],
) -> str:
    """``summary`` is the content of summary.json; ``factors`` has the recordings end to end."""
    pictures = {
        "traces": figures.traces(factors, np.cumsum(lengths)[:-1].tolist()),
        "scatters": figures.scatters(factors),
        "training": figures.training_curve(history),
    }
    environment = Environment(
        loader=PackageLoader("unbraid.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        **summary,
        pictures={name: b64encode(png).decode() for name, png in pictures.items()},
        most_traces=figures.MOST_TRACES,
        most_scattered=figures.MOST_SCATTERED,
    )
