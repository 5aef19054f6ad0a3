"""Causal factors, scores and contributions of whole recordings, for `FittedModel`."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from unbraid._checks import row_chunks
from unbraid._kernels import small_operations
from unbraid.data.arrays import split_at
from unbraid.data.recordings import Recordings, starts, windows, with_arrays
from unbraid.data.spool import stacked
from unbraid.ica import gaps
from unbraid.ica.causal import CausalPass
from unbraid.ica.uses.monitor import LONGEST_MEAN, Scored
from unbraid.preprocessing import Scaling
from unbraid.training import default_torch_state

if TYPE_CHECKING:
    from unbraid.ica.model import FittedModel


@default_torch_state()
def causal(model: "FittedModel", data: Recordings, wanted: str) -> np.ndarray:
    """``wanted`` names a field of `Piece`."""
    model.check_order(data)
    run = CausalPass(model, data._missing, scores=wanted != "factors")
    with small_operations(model.embedding.is_small):
        pieces = run.along(data, blames=wanted == "contributions")
        return stacked(getattr(piece, wanted) for piece in pieces)


def contributions_at(model: "FittedModel", data: Recordings, row: int) -> np.ndarray:
    """Of one row, from no more rows before it than can matter."""
    sensors = model.monitor and model.monitor.sensors
    longest_run = int(sensors.runs[sensors.runs < np.inf].max(initial=0)) if sensors else 0
    memory = max(longest_run + 1, model.embedding.reach + 4 * LONGEST_MEAN)
    home = int(starts(data).searchsorted(row, side="right")) - 1
    recording, at = data.arrays[home], row - int(starts(data)[home])
    first, run = (
        0 if model.baselines else max(0, at - memory),
        CausalPass(model, data._missing, True),
    )
    deque(run.pieces(recording[first:at], blames=False), maxlen=0)
    return next(run.pieces(recording[at : at + 1], blames=True)).contributions[0]


def of_trailing_windows(model: "FittedModel", data: Recordings) -> np.ndarray:
    """Causal factors of frames, which stay on disk: each takes those of the window that it ends."""
    pieces, delay = gaps.between_gaps(data), (model.embedding.reach - 1) // 2
    padded = with_arrays(pieces, (x[np.arange(-delay, len(x)).clip(0)] for x in pieces.arrays))
    parts = split_at(model.factors(padded), padded.lengths) if pieces.arrays else []
    none = np.empty((0, len(model.embedding.centre)), np.float32)
    return gaps.with_gaps(stacked([none, *(x[: len(x) - delay] for x in parts)]), data)


def scores_of_format_2(model: "FittedModel", data: Recordings) -> np.ndarray:
    """Of a model that smooths. Its residuals are those of its centred means, and of the channels
    too unless they are counts."""
    decoder, monitor, steps = model.decoder, model.monitor, model.embedding.steps[0]
    pieces, skipped = gaps.between_gaps(data), len(steps.channels.mean) * (model.kind == "counts")
    assert decoder
    assert monitor

    def scored() -> Iterator[np.ndarray]:
        assert isinstance(steps.scaling, Scaling)
        factors, features = model.factors(pieces), steps.features(pieces, lazily=True)
        for chunk in row_chunks(len(factors), len(decoder.offset)):
            rows, own = np.arange(chunk.start, chunk.stop), factors[chunk]
            values, smoothed = (windows(one, rows, 1)[:, 0] for one in (pieces, features))
            targets = np.hstack([decoder.standardised(values), steps.scaling.transform(smoothed)])
            left = (targets - decoder.expected(own))[:, skipped:]
            yield monitor.scores(Scored(own, values, left, left), decoder.places)[:, None]

    return gaps.with_gaps(stacked(scored()) if pieces.arrays else np.empty((0, 1)), data)[:, 0]
