"""`FittedModel`: all that a fit leaves. The estimator, the commands, the diagnosis and the report
use its methods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._kernels import small_operations
from unbraid.data import Pairs, Recordings
from unbraid.data.recordings import n_rows, windows
from unbraid.data.spool import stacked
from unbraid.ica import gaps, pairing
from unbraid.ica.critic import SCORED_PAIRS
from unbraid.ica.doubts import about_period, about_range
from unbraid.ica.embedding import Embedding, embedding_from_saved
from unbraid.ica.fingerprint import Fingerprint
from unbraid.ica.order import check_order
from unbraid.ica.uses.decoder import Decoder
from unbraid.preprocessing import Scaling
from unbraid.stats.rings import Ring
from unbraid.training import default_torch_state


class Training(NamedTuple):
    """The record of how a model was trained."""

    betas: list[float]  # in the order of the factors
    bits: float  # on the held-out pairs
    is_linear: bool
    batch_size: int
    weight_decay: float
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class FittedModel:
    """Its methods take checked recordings. With ``has_gaps`` their rows may hold NaN, and those
    rows get NaN. For two modalities, all but `factors` and `score` concern the first."""

    embedding: Embedding
    solver: str
    lag: tuple[int, int]
    period: float | None
    candidates: list[dict[str, Any]]
    training: Training
    # These three are None in a model that was first saved in format 1.
    fingerprint: Fingerprint | None
    rings: list[Ring] | None
    decoder: Decoder | None  # a model of frames has none either
    rows_that_show_order: int | None  # None: rows are never refused for their order

    @property
    def has_memory(self) -> bool:
        """Whether a row's factors draw on other rows."""
        return self.embedding.reach > 1

    @property
    def kind(self) -> str:
        """Of the features: levels, counts or power."""
        return self.embedding.steps[0].kind

    @property
    def smoothing(self) -> int:
        return self.embedding.steps[0].smoothing

    @default_torch_state()
    def factors(self, data: Recordings, has_gaps: bool, side: int = 0) -> np.ndarray:
        pieces, side = _pieces(data, has_gaps), min(side, len(self.embedding.steps) - 1)
        if not pieces.arrays:
            return gaps.with_gaps(np.empty((0, len(self.embedding.centre)), np.float32), data)
        if self.decoder and self.rows_that_show_order:
            check_order(pieces, self.decoder.channels, self.rows_that_show_order)
        with small_operations(self.embedding.is_small):
            return gaps.with_gaps(self.embedding.factors(pieces, side), data)

    def doubts(self, data: Recordings, has_gaps: bool, side: int, names: list[str]) -> list[str]:
        """Warnings about the factors of these recordings, whose channels have these names."""
        side = min(side, len(self.embedding.steps) - 1)
        steps, decoder = self.embedding.steps[side], None if side else self.decoder
        of_period = about_period(data.period, self.period) if max(self.embedding.widths) > 1 else []
        return of_period + about_range(_pieces(data, has_gaps), steps, decoder, names)

    def angles(self, factors: np.ndarray) -> np.ndarray:
        def piece(some: np.ndarray) -> np.ndarray:
            columns = [ring.angles(some) for ring in self.rings or ()]
            return np.array(columns, np.float32).reshape(len(columns), len(some)).T

        return stacked(piece(factors[rows]) for rows in row_chunks(*factors.shape))

    def removed(self, data: Recordings, factors: np.ndarray, chosen: list[int]) -> np.ndarray:
        """The channels without the ``chosen`` ones of their ``factors``."""
        decoder, clipping = self.need_decoder("remove"), self.embedding.steps[0].channels
        assert isinstance(clipping, Scaling)

        def piece(rows: slice) -> np.ndarray:
            values = windows(data, np.arange(rows.start, rows.stop), 1)[:, 0]
            return (
                decoder.without(values, factors[rows], chosen, clipping.limits)
                if chosen
                else values
            )

        return stacked(map(piece, row_chunks(n_rows(data), len(decoder.offset))))

    @default_torch_state()
    def scores(self, data: Recordings, factors: np.ndarray, has_gaps: bool) -> np.ndarray:
        """The log density of each row, given its ``factors``."""
        decoder, steps = self.need_decoder("score_samples"), self.embedding.steps[0]
        pieces = _pieces(data, has_gaps)
        features = steps.features(pieces, lazily=True)

        def scored() -> Iterator[np.ndarray]:
            done = 0
            yield np.empty((0, 1))
            for chunk in row_chunks(len(factors), len(decoder.offset)):
                if len(own := factors[chunk][~np.isnan(factors[chunk, 0])]):
                    rows, done = np.arange(done, done + len(own)), done + len(own)
                    values = windows(pieces, rows, 1)[:, 0]
                    yield decoder.log_density(values, own, steps, features, rows)[:, None]

        return gaps.with_gaps(stacked(scored()), data)[:, 0]

    def pairs_in_time(self, data: Recordings, has_gaps: bool) -> tuple[Recordings, Pairs]:
        """The rows that the fit would have taken of these, and their pairs."""
        lag = self.lag[0] if max(self.embedding.widths) == 1 else 1
        data = pairing.unbroken(data, lag, self.embedding.steps[0].window, has_gaps)
        return self.embedding.pairs_in_time(data, self.lag)

    def score(self, sides: Sequence[Recordings], pairs: Pairs) -> float:
        if len(pairs) < 2:
            raise InputError("A score compares pairs with each other, but the data holds only one.")
        batch = pairs.sample(SCORED_PAIRS, np.random.default_rng(0))
        with small_operations(self.embedding.is_small):
            return float(self.embedding.bits_of_pairs(sides, batch).mean())

    def need_decoder(self, method: str) -> Decoder:
        if not isinstance(self.embedding.steps[0].channels, Scaling):
            raise InputError(
                f"{method} needs a decoder, which a model of frames does not have. To get one, fit "
                "on the pixels as channels: frames.reshape(len(frames), -1)."
            )
        if self.decoder is None:
            raise from_format_1(method, "no decoder")
        if method == "remove" and self.kind == "power":
            raise InputError(
                "remove cannot take these factors out: they hold how loud the rhythms are, but not "
                "their phase. To remove the rhythms themselves, fit again with features='levels' "
                "and smoothing=1 (--features levels --smoothing 1)."
            )
        return self.decoder

    @default_torch_state()
    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        embedding, tensors = self.embedding.to_saved()
        decoder, more = self.decoder.to_saved() if self.decoder else (None, {})
        description = {
            "solver": self.solver,
            "lag": list(self.lag),
            "period": self.period,
            "candidates": self.candidates,
            "training": self.training._asdict(),
            "fingerprint": self.fingerprint,
            "rings": self.rings,
            "rows_that_show_order": self.rows_that_show_order,
            "decoder": decoder,
            "model": embedding,
        }
        return description, tensors | more

    @classmethod
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], own: Sequence[nn.Module]
    ) -> Self:
        """``own`` holds the user's encoders, if the model has such."""
        rest, (low, high) = dict(tensors), description["lag"]
        marks, rings, decoder = (description[name] for name in ("fingerprint", "rings", "decoder"))
        decoder = decoder and Decoder.from_saved(decoder, rest)
        return cls(
            embedding=embedding_from_saved(description["model"], rest, own),
            solver=description["solver"],
            lag=(low, high),
            period=description["period"],
            candidates=list(description["candidates"]),
            training=Training(**description["training"]),
            fingerprint=marks and Fingerprint(*marks),
            rings=rings and [Ring(*ring) for ring in rings],
            decoder=decoder,
            rows_that_show_order=description["rows_that_show_order"],
        )


def _pieces(data: Recordings, has_gaps: bool) -> Recordings:
    return gaps.pieces(data) if has_gaps else data


def from_format_1(method: str, lack: str) -> InputError:
    return InputError(
        f"{method} cannot work with this model: it was first saved in format 1, and has {lack}. "
        "Fit it again with this release, by model.fit(X) or by unbraid fit."
    )
