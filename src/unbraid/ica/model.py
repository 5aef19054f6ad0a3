"""`FittedModel`: all that a fit leaves. The estimator, the commands, the diagnosis and the report
use its methods."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid._errors import InputError, warn
from unbraid._kernels import small_operations
from unbraid.data import Pairs, Recordings
from unbraid.data.arrays import split_at
from unbraid.data.recordings import n_rows, windows
from unbraid.data.spool import stacked
from unbraid.ica import gaps, pairing
from unbraid.ica.critic import SCORED_PAIRS
from unbraid.ica.doubts import about_range
from unbraid.ica.embedding import Embedding, MultiscaleEmbedding, embedding_from_saved
from unbraid.ica.fingerprint import Fingerprint, Landmarks
from unbraid.ica.intake import Intake, completed
from unbraid.ica.order import check_order
from unbraid.ica.uses import scoring
from unbraid.ica.uses.decoder import Decoder
from unbraid.ica.uses.monitor import Monitor, threshold_of
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.baselines import Baselines
from unbraid.preprocessing.chain import take_out
from unbraid.stats.rings import Ring
from unbraid.training import default_torch_state

_REFIT = "Fit it again with this release, by model.fit(X) or by unbraid fit."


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
    """Its methods take checked recordings. Rows that are gaps get NaN. For two modalities, all
    but `factors` and `score` concern the first."""

    embedding: Embedding
    solver: str
    lag: tuple[int, int]
    period: float | None
    candidates: list[dict[str, Any]]
    training: Training
    # These four are None in a model that was first saved in format 1.
    fingerprint: Fingerprint | None
    rings: list[Ring] | None
    decoder: Decoder | None  # a model of frames has none either
    monitor: Monitor | None  # nor this
    rows_that_show_order: int | None  # None: rows are never refused for their order
    # For each modality; none for frames, and in a model that was first saved in format 1 or 2.
    intakes: Sequence[Intake] = field(default_factory=list)
    landmarks: Landmarks | None = None  # none in those models either
    longest_step: float | None = None  # in seconds, of the steps in time that were no jumps
    units: list[str] | None = None  # of the channels, where the data gave any

    @property
    def has_memory(self) -> bool:
        """Whether a row's factors draw on other rows."""
        return self.embedding.reach > 1 or self.baselines is not None

    @property
    def baselines(self) -> Baselines | None:
        return self.intakes[0].baselines if self.intakes else None

    @property
    def looks_ahead(self) -> bool:
        """Whether it has no causal form, as a model of format 2 that smooths."""
        is_multiscale = isinstance(self.embedding, MultiscaleEmbedding)
        return bool(self.embedding.steps[0].filters) and not is_multiscale

    def needs_order(self, missing: str) -> bool:
        """Whether the rows have to come in the order of time."""
        fills_in_time = missing == "impute" and any(one.filling.widths for one in self.intakes)
        return self.has_memory or fills_in_time

    @property
    def kind(self) -> str:
        """Of the features: levels, counts or power."""
        return self.embedding.steps[0].kind

    @property
    def smoothing(self) -> int:
        return self.embedding.steps[0].smoothing

    def completed(self, data: Recordings, side: int = 0) -> Recordings:
        """With its baselines taken away and its holes filled, as the other methods expect it. Only
        the causal ones take the rows as they came."""
        return completed(self.intakes[side:] or self.intakes, [data])[0]

    @default_torch_state()
    def factors(self, data: Recordings, side: int = 0) -> np.ndarray:
        pieces, side = gaps.between_gaps(data), min(side, len(self.embedding.steps) - 1)
        if not pieces.arrays:
            return gaps.with_gaps(np.empty((0, len(self.embedding.centre)), np.float32), data)
        self.check_order(pieces)
        with small_operations(self.embedding.is_small):
            return gaps.with_gaps(self.embedding.factors(pieces, side), data)

    def check_order(self, data: Recordings) -> None:
        if self.decoder and self.rows_that_show_order:
            check_order(data, self.decoder.channels, self.rows_that_show_order)

    def doubts(self, data: Recordings, side: int, names: list[str]) -> list[str]:
        """Warnings about the factors of these recordings, whose channels have these names."""
        side = min(side, len(self.embedding.steps) - 1)
        return about_range(data, self.embedding.steps[side], None if side else self.decoder, names)

    def causal_factors(self, data: Recordings, side: int = 0) -> np.ndarray:
        self.need_causal("causal=True")
        if self.embedding.reach == 1 and self.baselines is None:
            return self.factors(self.completed(data, side), side)
        if data.arrays[0].ndim > 2:
            return scoring.of_trailing_windows(self, data)
        return scoring.causal(self, data, "factors")

    def scores(self, data: Recordings) -> np.ndarray:
        self.need_decoder("score_samples")
        if self.looks_ahead:
            warn(
                f"These scores draw on later rows too, so a threshold will not hold live. {_REFIT}"
            )
            return scoring.scores_of_format_2(self, data)
        return scoring.causal(self, data, "scores")[:, 0]

    def contributions(self, data: Recordings) -> np.ndarray:
        self.need_decoder("contributions")
        self.need_causal("contributions")
        return scoring.causal(self, data, "contributions")

    def contributions_at(self, data: Recordings, row: int) -> np.ndarray:
        return scoring.contributions_at(self, data, row)

    def alarm_threshold(self, false_alarms: float) -> float:
        self.need_decoder("An alarm")
        if not self.monitor or (scores := self.monitor.held_out) is None:
            raise InputError(
                f"This model of format 2 has kept no held-out rows for alarms. {_REFIT}"
            )
        return threshold_of(scores, false_alarms)

    def angles(self, factors: np.ndarray) -> np.ndarray:
        def piece(some: np.ndarray) -> np.ndarray:
            columns = [ring.angles(some) for ring in self.rings or ()]
            return np.array(columns, np.float32).reshape(len(columns), len(some)).T

        return stacked(piece(factors[rows]) for rows in row_chunks(*factors.shape))

    def removed(self, data: Recordings, factors: np.ndarray, chosen: list[int]) -> np.ndarray:
        """The channels as they came, without the ``chosen`` ones of their ``factors``. Under
        "impute", a hole takes the decoder's value."""
        decoder, clipping = self.need_decoder("remove"), self.embedding.steps[0].channels
        assert isinstance(clipping, Scaling)
        centred = self.completed(data) if self.baselines else data

        def piece(rows: slice) -> np.ndarray:
            given, values = (
                windows(one, np.arange(rows.start, rows.stop), 1)[:, 0] for one in (data, centred)
            )
            if data._missing == "impute" and (holes := np.isnan(given)).any():
                values[holes] = self.rebuilt(factors[rows])[holes]
            if chosen:
                values = decoder.without(values, factors[rows], chosen, clipping.limits)
            return values

        found = stacked(map(piece, row_chunks(n_rows(data), len(decoder.offset))))
        if self.baselines:
            for recording, own in zip(data.arrays, split_at(found, data.lengths), strict=True):
                self.baselines.restore(own, recording)
        return found

    def rebuilt(self, factors: np.ndarray) -> np.ndarray:
        found = self.need_decoder("inverse_transform").rebuilt(factors)
        return np.maximum(found, 0) if self.kind == "counts" else found

    def pairs_in_time(self, data: Recordings) -> tuple[Recordings, Pairs]:
        """The rows that the fit would have taken of these, and their pairs."""
        lag = self.lag[0] if max(self.embedding.widths) == 1 else 1
        data = pairing.unbroken(data, lag, self.embedding.steps[0].window)
        return self.embedding.pairs_in_time(data, self.lag)

    def score(self, sides: Sequence[Recordings], pairs: Pairs) -> float:
        if len(pairs) < 2:
            raise InputError("A score compares pairs with each other, but the data holds only one.")
        batch = pairs.sample(SCORED_PAIRS, np.random.default_rng(0))
        with small_operations(self.embedding.is_small):
            return float(self.embedding.bits_of_pairs(sides, batch).mean())

    def need_causal(self, method: str) -> None:
        if self.looks_ahead:
            raise InputError(
                f"{method} cannot work with this model: it was saved in format 2, and smooths over "
                f"later rows as well as earlier ones. {_REFIT}"
            )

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
        monitor, of_monitor = self.monitor.to_saved() if self.monitor else (None, {})
        intakes = [one.to_saved(f"intakes.{side}.") for side, one in enumerate(self.intakes)]
        for _, own in intakes:
            tensors |= own
        for name, values in self.landmarks._asdict().items() if self.landmarks else ():
            tensors[f"landmarks.{name}"] = torch.tensor(values)
        description = {
            "solver": self.solver,
            "lag": list(self.lag),
            "period": self.period,
            "candidates": self.candidates,
            "training": self.training._asdict(),
            "fingerprint": self.fingerprint,
            "rings": self.rings,
            "rows_that_show_order": self.rows_that_show_order,
            "longest_step": self.longest_step,
            "units": self.units,
            "intakes": [own for own, _ in intakes],
            "decoder": decoder,
            "monitor": monitor,
            "model": embedding,
        }
        return description, tensors | more | of_monitor

    @classmethod
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], own: Sequence[nn.Module]
    ) -> Self:
        """``own`` holds the user's encoders, if the model has such."""
        rest, (low, high) = dict(tensors), description["lag"]
        marks, rings, decoder = (description[name] for name in ("fingerprint", "rings", "decoder"))
        decoder = decoder and Decoder.from_saved(decoder, rest)
        monitor = description["monitor"] and Monitor.from_saved(description["monitor"], rest)
        intakes = [
            Intake.from_saved(one, rest, f"intakes.{side}.")
            for side, one in enumerate(description["intakes"])
        ]
        landmarks = {name: one.numpy() for name, one in take_out(rest, "landmarks.").items()}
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
            monitor=monitor,
            intakes=intakes,
            landmarks=Landmarks(**landmarks) if landmarks else None,
            longest_step=description["longest_step"],
            units=description["units"],
        )


def from_format_1(method: str, lack: str) -> InputError:
    return InputError(
        f"{method} cannot work with this model: it was first saved in format 1, and has {lack}. "
        f"{_REFIT}"
    )
