"""`Stream`: a fitted model on rows that are still coming."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unbraid._checks import as_real_array, check_finite, quoted
from unbraid._errors import InputError
from unbraid.data.arrays import check_labels, column_names
from unbraid.data.clocks import RunningClock, index_steps, time_index, warn_of_period
from unbraid.data.recordings import Recordings, starts
from unbraid.data.sentinels import codes_outside, without_codes
from unbraid.data.sessions import under_channels
from unbraid.ica.causal import CausalPass, Piece
from unbraid.ica.data_checks import CANNOT_FILL, FILL_IN, Terms, codes_in_words
from unbraid.ica.model import FittedModel


class Stream:
    """What `ContrastiveICA.stream` returns. It keeps as many rows as the widest window needs.

    Examples
    --------
    >>> from unbraid import ContrastiveICA
    >>> rng = np.random.default_rng(0)
    >>> X = np.sin(np.arange(2000)[:, None] / 40 + np.arange(5)) + rng.normal(size=(2000, 5))
    >>> model = ContrastiveICA(2, max_steps=50, random_state=0).fit(X)
    >>> stream = model.stream()
    >>> scores = np.concatenate([stream.update(row)[1] for row in X[:100]])
    >>> np.allclose(scores, model.score_samples(X[:100]))
    True
    """

    def __init__(self, model: FittedModel, terms: Terms, channels: list[str] | None) -> None:
        model.need_decoder("stream")
        model.need_causal("stream")
        if terms.missing == "impute" and not terms.can_fill:
            raise InputError(CANNOT_FILL)
        self._model, self._terms, self._channels = model, terms, channels
        self._width = len(model.embedding.steps[0].channels.mean)
        self._pass = CausalPass(model, terms.missing, scores=True)
        self._last_time: Any = None  # an index of one entry
        self._clock = RunningClock(model.period, model.longest_step, in_seconds=True)

    def update(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Take the next rows. If they are refused, the stream goes on as it was.

        Parameters
        ----------
        rows : array, DataFrame or Recordings of shape (rows, channels)
            Or one row: an array of shape (channels,), a Series or a dict. Named channels are
            matched by name. A jump in a DataFrame's time index begins a new recording.

        Returns
        -------
        factors : float32 array of shape (rows, n_components)
            As ``transform(causal=True)`` gives them, however the rows are cut.
        scores : array of shape (rows,)
            As `score_samples` gives them.
        """
        factors, scores, _ = self._update(rows, blames=False)
        return factors, scores

    def explain(self, rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In place of `update`, where the sensors behind a low score are wanted too.

        Parameters
        ----------
        rows : as for `update`

        Returns
        -------
        factors, scores
            As for `update`.
        contributions : array of shape (rows, channels)
            As `ContrastiveICA.contributions` gives them.
        """
        return self._update(rows, blames=True)

    def restart(self) -> None:
        """Begin a new recording, as after a pause. No earlier row counts any more."""
        self._pass.restart()
        self._last_time = None

    def _update(self, rows: Any, blames: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        jumps, pieces = list[int](), list[Piece]()
        if isinstance(rows, np.ndarray):
            values = self._checked(rows)
        elif isinstance(rows, Recordings):
            values = self._checked(pd.DataFrame(np.concatenate(rows.arrays), columns=rows.channels))
            jumps = starts(rows)[1:-1].tolist()
            warn_of_period(rows.period, self._model.period)
        else:
            if isinstance(rows, pd.Series | Mapping):
                rows = pd.DataFrame([rows]).fillna(np.nan).infer_objects()
            values, jumps = self._checked(rows), self._jumps(time_index(rows))
        for number, part in enumerate(np.split(values, jumps) if jumps else [values]):
            if number:
                self._pass.restart()
            pieces += self._pass.pieces(part, blames)
        pieces = pieces or [self._pass.blank(0, blames)]
        found = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        factors, scores, contributions = found
        return factors, scores[:, 0], contributions

    def _checked(self, rows: Any) -> np.ndarray:
        values, missing = as_real_array(rows, "rows"), self._terms.missing
        if values.ndim == 1:
            values = values.reshape(-1, 1) if self._width == 1 else values[None]
        if self._channels and (own := column_names(rows)) and own != self._channels:
            check_labels("rows", rows, None)
            lacking = [name for name in self._channels if name not in own]
            if lacking and (missing != "impute" or len(lacking) == self._width):
                raise InputError(
                    f"The rows lack the channels {quoted(lacking)}. Give all that the model was "
                    'fitted on; or under missing="impute", some of them.'
                )
            values = under_channels(values, own, self._channels, np.nan)
        if values.shape[1:] != (self._width,):
            raise InputError(
                f"The rows have the shape {values.shape}, but the model has {self._width} "
                f"channels. Give one row of {self._width} values, or (rows, {self._width})."
            )
        check_finite(values, "rows", self._channels, missing != "error", FILL_IN)
        if self._terms.span is not None and (codes := codes_outside(values, self._terms.span)):
            if missing == "error":
                raise InputError(f"{codes_in_words(codes, self._channels)} {FILL_IN}")
            return without_codes(values, codes)
        return values

    def _jumps(self, index: Any) -> list[int]:
        """The rows that follow a jump in time. It notes the last time, unless it refuses them."""
        if index is None or len(index) == 0:
            return []
        if getattr(index, "tz", None):  # a clock that is put back for winter does not go back
            index = index.tz_convert(None)
        times = index if self._last_time is None else self._last_time.append(index)
        steps = index_steps(times)[-len(index) :]
        if len(wrong := np.flatnonzero((steps < 0) | index.isna())):
            raise InputError(
                f"The time {index[wrong[0]]} does not follow the one before. Give the rows in the "
                "order of time, or call restart() before another recording."
            )
        self._last_time = index[-1:]
        return np.flatnonzero(self._clock.jumps(steps)).tolist()
