"""Factors and scores of rows as they come. `transform(causal=True)`, `score_samples` and a stream
all take this path, a piece at a time.

The networks run in float64 here. In float32 their rounding depends on how many rows they get at
once, and a score magnifies that.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbraid._checks import row_chunks
from unbraid.data import Recordings
from unbraid.ica.embedding import Embedding, MultiscaleEmbedding
from unbraid.ica.intake import RunningIntake
from unbraid.ica.uses.decoder import Decoder
from unbraid.ica.uses.module import encoder_of
from unbraid.ica.uses.monitor import Encoded, Scored
from unbraid.ica.uses.sensors import Runs, constants_tolerance
from unbraid.nn.in_numpy import in_numpy
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.delays import CarriedDelays

if TYPE_CHECKING:
    from unbraid.ica.model import FittedModel

FARTHEST = 1e12  # deviations; a value is clipped there, so that its score is low but finite
_PIECE_SHARE = 4  # of the usual chunk of rows, as a piece has many temporaries


class CausalEncoder:
    """For the complete rows of one unbroken stretch after another."""

    def __init__(self, embedding: Embedding, decoder: Decoder | None) -> None:
        """With a ``decoder``, it also gives what that leaves unexplained."""
        self._decoder, self._window = decoder, embedding.steps[0].window
        self._network = in_numpy(encoder_of(embedding))
        self._decoding = decoder and in_numpy(decoder.regression.network)
        self._multiscale, self._start = None, CarriedDelays()
        self._has_power = embedding.steps[0].kind == "power"
        if isinstance(embedding, MultiscaleEmbedding):
            self._scaling, self._multiscale = embedding.channels, embedding.multiscale
            self._start = self._multiscale.at_the_start()
        else:
            assert isinstance(embedding.steps[0].scaling, Scaling)
            self._scaling = embedding.steps[0].scaling
        self.restart()

    def restart(self) -> None:
        self._delays, self._earlier = self._start.copy(), None

    def update(self, rows: np.ndarray) -> Encoded:
        """Of the next rows. Without a decoder, only the factors have columns."""
        scaled = _within_reach(self._scaling.transform(rows)).astype(np.float32)
        filters = self._multiscale
        inputs = filters.past(scaled, self._delays) if filters else self._windows(scaled)
        factors = self._network(inputs.astype(np.float64))
        if not self._decoder or not self._decoding:
            return Encoded(factors, factors[:, :0], factors[:, :0])
        # Not clipped to their usual range, for a glitch is just what a score has to show.
        channels = _within_reach(self._decoder.standardised(rows)) - self._decoder.offset
        residuals = channels - self._decoding(factors - self._decoder.centre)
        if self._has_power:  # whose factors hold no phase, so the channels' residuals show little
            residuals = np.hstack([residuals, inputs])
        return Encoded(factors, channels, residuals)

    def _windows(self, scaled: np.ndarray) -> np.ndarray:
        """Each ends in its row. Before the start, the first row is repeated."""
        if self._window == 1:
            return scaled
        earlier = scaled[:1].repeat(self._window - 1, 0) if self._earlier is None else self._earlier
        joined = np.concatenate([earlier, scaled])
        self._earlier = joined[len(scaled) :].copy()  # type: ignore[assignment]
        return np.hstack([joined[at : at + len(scaled)] for at in range(self._window)])


class Piece(NamedTuple):
    """Of some rows. What was not asked for has no columns."""

    factors: np.ndarray  # float32
    scores: np.ndarray  # (rows, 1)
    contributions: np.ndarray  # (rows, channels)


class CausalPass:
    """For the rows of one recording after another, with their holes and gaps."""

    def __init__(self, model: "FittedModel", missing: str, scores: bool) -> None:
        self._model, self._fills = model, missing == "impute"
        self._decoder = model.decoder if scores else None
        self._encoder = CausalEncoder(model.embedding, self._decoder)
        self._n_factors = len(model.embedding.centre)
        self._n_channels = len(model.embedding.steps[0].channels.mean)
        if self._decoder:
            self._tolerance = constants_tolerance(self._decoder.channels, model.kind == "counts")
        self.restart()

    def restart(self) -> None:
        """Before another recording."""
        intakes = self._model.intakes
        self._intake = RunningIntake(intakes[0], self._fills) if intakes else None
        self._runs = Runs(self._n_channels)
        self._restart_windows()

    def along(self, data: Recordings, blames: bool) -> Iterator[Piece]:
        for recording in data.arrays:
            self.restart()
            yield from self.pieces(recording, blames)

    def pieces(self, rows: np.ndarray, blames: bool) -> Iterator[Piece]:
        """Of the next rows; with ``blames``, with the channels' contributions."""
        for some in row_chunks(len(rows), _PIECE_SHARE * max(self._n_channels, 128)):
            yield self._piece(np.asarray(rows[some], np.float64), blames)

    def blank(self, count: int, blames: bool) -> Piece:
        return Piece(
            np.full((count, self._n_factors), np.nan, np.float32),
            np.zeros((count, int(self._decoder is not None))),
            np.zeros((count, self._n_channels * blames)),
        )

    def _restart_windows(self) -> None:
        self._encoder.restart()
        self._delays = CarriedDelays()

    def _piece(self, given: np.ndarray, blames: bool) -> Piece:
        count, monitor = len(given), self._model.monitor if self._decoder else None
        found = self.blank(count, blames)
        rows = self._intake.completed(given) if self._intake else given
        is_gap = np.isnan(rows).any(1)
        changes = (is_gap[1:] != is_gap[:-1]).nonzero()[0] + 1
        for start, stop in pairwise([0, *changes.tolist(), count]):
            if is_gap[start]:
                self._restart_windows()
            else:
                self._fill_in(Piece(*(one[start:stop] for one in found)), rows[start:stop])
        if monitor and self._decoder:
            is_faulty = np.abs(given - self._decoder.channels.mean) > self._tolerance
            if monitor.sensors:
                is_faulty |= (self._runs.lengths(given) > monitor.sensors.runs).any(1)
            is_faulty[is_gap] |= np.isnan(given[is_gap])
            found.scores[:, 0] -= monitor.penalty * is_faulty.sum(1)
            if blames:
                found.contributions[:] += monitor.penalty * is_faulty
            if not self._fills:
                found.scores[is_gap] = found.contributions[is_gap] = np.nan
        return found

    def _fill_in(self, piece: Piece, rows: np.ndarray) -> None:
        encoded = self._encoder.update(rows)
        piece.factors[:] = encoded.factors
        if self._decoder and (monitor := self._model.monitor):
            scored = Scored(*encoded, monitor.latest_means(encoded.residuals, self._delays))
            piece.scores[:, 0] = monitor.scores(scored, self._decoder.places)
            if piece.contributions.size:
                piece.contributions[:] = monitor.contributions(scored, self._decoder.places)


def _within_reach(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, -FARTHEST, dtype=np.float64), FARTHEST)
