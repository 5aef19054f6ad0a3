"""What is done to the channels before anything else: each recording's baseline is taken away, if
that was asked for, and its holes are filled. All later stages see complete rows, or gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid.data.recordings import Recordings, unchecked, with_values
from unbraid.data.spool import stacked
from unbraid.ica.gaps import complete_rows
from unbraid.ica.pairing import excerpt
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.baselines import Baselines, RunningBaseline, moved
from unbraid.preprocessing.chain import take_out
from unbraid.preprocessing.delays import CarriedDelays
from unbraid.preprocessing.filling import WIDTHS, Filling, Refinement
from unbraid.preprocessing.glitches import GLITCH

KNOWN_SHARE = 0.25  # of a recording's channels in training, that a row needs to have factors
# A `Refinement` has weights for each pair of channels. More channels gain little from one.
MOST_REFINED, ROWS_A_CHANNEL = 32, 100
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**19, (2048, 8192)


@dataclass(frozen=True)
class Intake:
    baselines: Baselines | None
    channels: Scaling
    span: np.ndarray  # (2, channels): the lowest and highest value that a hole is filled with
    filling: Filling
    refinement: Refinement | None
    fewest_known: int  # channels with a recent reading, below which a row is a gap

    @classmethod
    def fit(cls, data: Recordings, in_time: bool, centres: bool, is_counts: bool) -> Self:
        """Holes are filled from earlier rows too, if the rows are ``in_time``."""
        highest = np.array([np.fmax.reduce(one) for one in data.arrays], np.float64)
        if len(empty := np.flatnonzero(np.isnan(highest).all(0))):
            names = quoted(data.channels[at] for at in empty) if data.channels else quoted(empty)
            raise InputError(
                f"There is no value at all in the channel{'s' * (len(empty) > 1)} {names}"
                f"{'' if data.channels else ' (counting from 0)'}, so nothing can be learned of "
                "it. Leave it out."
            )
        n_known, baselines = (~np.isnan(highest)).sum(1), None
        sample, channels = _sample(data, np.fmax.reduce(highest))
        if centres:
            glitch = np.where(channels.deviation > 0, GLITCH * channels.deviation, np.inf)
            baselines = Baselines(channels.mean, glitch + is_counts * GLITCH, int(is_counts))
            sample, channels = _sample(_centred(data, baselines), channels.mean)
        rows = np.concatenate(sample)
        low, high = np.nan_to_num([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        # Beyond the range in training by as much again, but never negative where no reading is.
        span = np.array([np.maximum(2 * low - high, np.where(low < 0, -np.inf, 0)), 2 * high - low])
        scaled = [channels.transform(one) for one in sample]
        filling, refinement = Filling.fit(scaled, WIDTHS if in_time else ()), None
        if in_time and rows.shape[1] <= min(MOST_REFINED, len(rows) / ROWS_A_CHANNEL):
            refinement = Refinement.fit(scaled, filling)
        fewest = int(np.ceil(KNOWN_SHARE * n_known[n_known > 0].min()))
        return cls(baselines, channels, span, filling, refinement, fewest)

    def completed(self, data: Recordings) -> Recordings:
        """Under "impute", NaN is left only in the rows of which too little is known."""

        def filled(recording: np.ndarray) -> np.ndarray:
            if complete_rows(recording).all():
                return recording
            delays, dtype = CarriedDelays(), np.result_type(recording.dtype, np.float32)
            chunks = (recording[rows] for rows in self.filling.chunks(len(recording)))
            return stacked(self.filled(chunk, delays).astype(dtype) for chunk in chunks)

        data = _centred(data, self.baselines) if self.baselines else data
        return with_values(data, map(filled, data.arrays)) if data._missing == "impute" else data

    def filled(self, rows: np.ndarray, delays: CarriedDelays) -> np.ndarray:
        """The next rows of a recording."""
        estimates, n_known = self.filling.estimates(scaled := self.channels.transform(rows), delays)
        if self.refinement:
            estimates = self.refinement.estimates(scaled, estimates, delays)
        if not (holes := np.isnan(rows)).any():
            return rows
        estimates = (self.channels.mean + self.channels.deviation * estimates).clip(*self.span)
        return np.where(holes & (n_known >= self.fewest_known)[:, None], estimates, rows)

    def to_saved(self, prefix: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {f"{prefix}span": torch.tensor(self.span)}
        for name in ("baselines", "channels", "filling", "refinement"):
            tensors |= step.state(f"{prefix}{name}.") if (step := getattr(self, name)) else {}
        return {"fewest_known": self.fewest_known}, tensors

    @classmethod
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], prefix: str
    ) -> Self:
        """Takes its own tensors out of ``tensors``."""
        own = take_out(tensors, prefix)
        baselines, refinement = take_out(own, "baselines."), take_out(own, "refinement.")
        return cls(
            Baselines.from_state(baselines) if baselines else None,
            Scaling.from_state(take_out(own, "channels.")),
            own["span"].numpy(),
            Filling.from_state(take_out(own, "filling.")),
            Refinement.from_state(refinement) if refinement else None,
            description["fewest_known"],
        )


def completed(intakes: Sequence[Intake], sides: Sequence[Recordings]) -> list[Recordings]:
    """Of each modality. Frames and models of earlier formats have no intake."""
    if not intakes:
        return list(sides)
    return [intake.completed(data) for intake, data in zip(intakes, sides, strict=False)]


class RunningIntake:
    """For the rows of one recording as they come. Its baseline is that of the rows so far."""

    def __init__(self, intake: Intake, fills: bool) -> None:
        self._intake, self._delays = intake, CarriedDelays() if fills else None
        self._baseline = intake.baselines and RunningBaseline(intake.baselines)

    def completed(self, rows: np.ndarray) -> np.ndarray:
        if self._baseline and (common := self._intake.baselines):
            rows = moved(rows, *self._baseline.sums(rows), common.mean, common.is_counts)
        return self._intake.filled(rows, self._delays) if self._delays else rows


def _centred(data: Recordings, baselines: Baselines) -> Recordings:
    def centred(recording: np.ndarray) -> np.ndarray:
        sums, dtype = baselines.whole(recording), np.result_type(recording.dtype, np.float32)
        return stacked(
            moved(recording[rows], *sums, baselines.mean, baselines.is_counts).astype(dtype)
            for rows in row_chunks(*recording.shape)
        )

    return with_values(data, map(centred, data.arrays))


def _sample(data: Recordings, usual: np.ndarray) -> tuple[list[np.ndarray], Scaling]:
    """Some stretches, and the scaling of the values that they hold. A channel that has none there
    is taken to be constant, at its ``usual`` value."""
    most = int(np.clip(_SAMPLE_CELLS // len(usual), *_SAMPLE_ROWS))
    sample = [np.asarray(one, np.float64) for one in excerpt(data, most, 16, 1).arrays]
    rows = np.concatenate(sample)
    for at in np.flatnonzero(np.isnan(rows).any(0)):  # each hole takes one of its channel's values
        holes = np.isnan(rows[:, at])
        known = usual[at : at + 1] if holes.all() else rows[~holes, at]
        rows[holes, at] = known[np.arange(holes.sum()) * len(known) // holes.sum()]
    return sample, Scaling.fit(unchecked([rows]))
