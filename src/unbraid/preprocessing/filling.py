"""missing="impute": an estimate for each missing cell, from the cells that exist.

    others = the cell as the other channels of its row predict it, by probabilistic PCA
    own    = the cell less that, where the cell exists
    cell   ~ others, and the means of `others` and of `own` over the rows before it

The last line is a least-squares fit for each channel, on the cells that exist. So a noisy channel
is filled from averages, a smooth one from its last reading, a lost one from the others alone, and
white noise gains no memory. No later row is used, so a stream fills its holes as a file does.

Few channels say too little of each other within a row. There, a second step predicts the whole row
from the filled rows before it, and corrects that by the errors in the cells that exist.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbraid._limits import LONGEST_WINDOW
from unbraid.preprocessing.delays import CarriedDelays, RunningSums
from unbraid.preprocessing.row_model import RowModel, split
from unbraid.stats.moments import least_squares

WIDTHS = 1, 4, 16, 64  # of the means over earlier rows
RECENT = 16  # a channel counts as known for so many rows after a reading; one of the widths
REFINING_WIDTHS, REFINING_PASSES = (1, 4, 16), 2
_RIDGE = 1e-5


@dataclass(frozen=True)
class Filling(RowModel):
    """It works on standardised channels."""

    widths: tuple[int, ...]  # none, for rows that are not in the order of time
    # (widths + 1, channels, terms). The first axis counts the windows that have no reading.
    weights: np.ndarray

    def __post_init__(self) -> None:
        if not all(1 <= width <= LONGEST_WINDOW for width in self.widths):
            raise ValueError("a width is past the limit")

    @classmethod
    def fit(cls, stretches: list[np.ndarray], widths: tuple[int, ...]) -> Self:
        """From some unbroken stretches, with NaN where a cell is missing."""
        row = RowModel.of(np.concatenate(stretches))
        model, n_terms = cls(row.loadings, row.noise, widths, np.empty(0)), 1 + 2 * len(widths)
        products = np.zeros((len(widths) + 1, len(model.loadings), n_terms + 1, n_terms + 1))
        for stretch in stretches:
            delays = CarriedDelays()
            for rows in model.chunks(len(stretch)):
                values, known = split(stretch[rows])
                terms, has_readings = model._terms(values, known, delays)
                lines = np.stack([*terms, values], dtype=np.float32).transpose(2, 0, 1).copy()
                for at, has_reading in enumerate([*has_readings, True]):
                    products[at] += (lines * (known & has_reading).T[:, None]) @ lines.swapaxes(
                        1, 2
                    )
        weights = np.zeros((*products.shape[:2], n_terms))
        for n_empty, sums in enumerate(products):
            kept = np.r_[: 1 + len(widths), 1 + len(widths) + n_empty : n_terms]
            gram = sums[:, kept[:, None], kept]
            ridge = (1 + _RIDGE * sums[:, -1, -1])[:, None, None] * np.eye(len(kept))
            weights[n_empty][:, kept] = np.linalg.solve(gram + ridge, sums[:, kept, -1:])[..., 0]
        return replace(model, weights=weights)

    def estimates(self, rows: np.ndarray, delays: CarriedDelays) -> tuple[np.ndarray, np.ndarray]:
        """For the next rows of a recording: an estimate of each cell that is missing, and how many
        channels have had a reading lately."""
        values, known = split(rows)
        terms, has_readings = self._terms(values, known, delays)
        found, (row, channel) = np.zeros(rows.shape), np.nonzero(~known)
        weights = self.weights[(~has_readings[:, row, channel]).sum(0), channel]
        found[row, channel] = (terms[:, row, channel].T * weights).sum(1)
        is_recent = known | has_readings[self.widths.index(RECENT)] if self.widths else known
        return found, is_recent.sum(1)

    def _terms(
        self, values: np.ndarray, known: np.ndarray, delays: CarriedDelays
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a cell is estimated from, as (terms, rows, channels); and for each width, whether
        its channel has a reading within that."""
        others, n_widths = self.from_others(values, known), len(self.widths)
        series = np.empty((len(values), 4, values.shape[1]), np.float32)
        series[:, 0], series[:, 1] = others, (values - others) * known
        series[:, 2], series[:, 3] = 1, known
        sums = RunningSums("sums", delays.earlier("before", series, 1), delays)
        totals = np.array([sums.over(one) for one in self.widths]).reshape(n_widths, *series.shape)
        means = totals[:, :, :2] / np.maximum(totals[:, :, 2:], 1)
        of_others = np.where(totals[:, :, 2], means[:, :, 0], others)
        return np.concatenate([others[None], of_others, means[:, :, 1]]), totals[:, :, 3] > 0


@dataclass(frozen=True)
class Refinement(RowModel):
    """Two steps of a Kalman filter, from the estimates of a `Filling`. The row model is that of the
    prediction's errors."""

    transition: np.ndarray  # (widths * channels, channels): from the means of earlier rows

    @classmethod
    def fit(cls, stretches: list[np.ndarray], filling: Filling) -> Self:
        filled = [
            np.where(np.isnan(rows), filling.estimates(rows, CarriedDelays())[0], split(rows)[0])
            for rows in stretches
        ]
        earlier = np.concatenate([_earlier_means(rows, 0, CarriedDelays()) for rows in filled])
        transition = least_squares(earlier, np.concatenate(filled), _RIDGE)
        errors = RowModel.of(np.concatenate(stretches) - earlier @ transition)
        return cls(errors.loadings, errors.noise, transition)

    def estimates(self, rows: np.ndarray, first: np.ndarray, delays: CarriedDelays) -> np.ndarray:
        """For the next rows of a recording, better estimates than the ``first``."""
        values, known = split(rows)
        for number in range(REFINING_PASSES):
            predicted = (
                _earlier_means(np.where(known, values, first), number, delays) @ self.transition
            )
            first = predicted + self.from_others((values - predicted) * known, known)
        return first


def _earlier_means(rows: np.ndarray, name: int, delays: CarriedDelays) -> np.ndarray:
    sums = RunningSums(name, delays.earlier(name, rows, 1), delays)
    return np.hstack([sums.over(width) / width for width in REFINING_WIDTHS])
