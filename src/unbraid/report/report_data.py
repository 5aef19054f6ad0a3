"""All that a report, its figures and its summary are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from unbraid.data.aligning import full_turn
from unbraid.diagnosis import Diagnosis
from unbraid.ica import ContrastiveICA
from unbraid.io.framing import Previews
from unbraid.plots._colours import Colouring
from unbraid.plots._signals import shown_rows
from unbraid.report.following import following
from unbraid.report.moments import Moment
from unbraid.report.pictures import FEWEST_ELECTRODES, EventMeans
from unbraid.report.time_axis import TimeAxis

MOST_COLOURINGS, MOST_FOLLOWED = 4, 16


@dataclass(frozen=True)
class ReportData:
    """The model, its diagnosis and its data. Arrays with a value for each row have the recordings
    end to end."""

    model: ContrastiveICA
    diagnosis: Diagnosis
    factors: np.ndarray
    lengths: Sequence[int] = ()
    files: Sequence[str] = ()
    channels: Sequence[str] | None = None  # if the model's names or numbers will not do
    notes: Sequence[str] = ()
    colours: Mapping[str, np.ndarray] = field(default_factory=dict)  # of --color-by
    previews: Previews | None = None  # for a model of frames
    clock: tuple[str, np.ndarray] | None = None  # the name and the cells of the time column
    scores: np.ndarray | None = None  # of `score_samples`
    moments: Sequence[Moment] = ()  # the worst of those
    times: np.ndarray | None = None  # in seconds
    places: np.ndarray | None = None  # (channels, 3), of electrodes
    events: EventMeans | None = None

    @cached_property
    def angles(self) -> dict[str, np.ndarray]:
        columns = self.model._model.angles(self.factors).T
        return {f"angle_{at + 1}": column for at, column in enumerate(columns)}

    @cached_property
    def time_axis(self) -> TimeAxis:
        return TimeAxis(
            self.lengths or [len(self.factors)], self.model._model.period, self.clock, self.times
        )

    @cached_property
    def scattered_rows(self) -> np.ndarray:
        return shown_rows(len(self.factors))

    @cached_property
    def colourings(self) -> dict[str, Colouring]:
        """Of the scattered rows: by the user's columns, or else by the rings' angles."""
        columns = list((self.colours or self.angles).items())[:MOST_COLOURINGS]
        rows = self.scattered_rows
        return {name: Colouring.of(values[rows], full_turn(values)) for name, values in columns}

    @cached_property
    def following(self) -> pd.DataFrame:
        columns = dict(list(self.colours.items())[:MOST_FOLLOWED])
        return following(self.factors, self.diagnosis.factors.index, self.angles, columns)

    def followed(self, at: int) -> tuple[str, float] | None:
        """The column of --color-by that this factor follows most closely, and how closely."""
        line = self.following.iloc[at].dropna()
        return (name := line.abs().idxmax(), line[name]) if len(line) else None

    @cached_property
    def scalp_maps(self) -> np.ndarray | None:
        """(channels, factors): the loadings in the channels' own units, if they are electrodes."""
        if self.places is None or np.isfinite(self.places).all(1).sum() < FEWEST_ELECTRODES:
            return None
        fitted = self.model._model
        units = (
            1 if fitted.kind == "power" else fitted.embedding.steps[0].channels.deviation[:, None]
        )
        return self.diagnosis.loadings.to_numpy() * units
