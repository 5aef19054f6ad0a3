"""missing="impute": an estimate for each missing cell, from the cells that exist.

    others = the cell as the other channels of its row predict it, by probabilistic PCA
    own    = the cell less that, where the cell exists
    cell   ~ others, and the means of `others` and of `own` over the rows before it

The last line is a least-squares fit for each channel, on the cells that exist. So a noisy channel
is filled from averages, a smooth one from its last reading, a lost one from the others alone, and
white noise gains no memory. No later row is used, so a stream fills its holes as a file does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbraid._checks import row_chunks
from unbraid._limits import LONGEST_WINDOW
from unbraid.preprocessing.delays import CarriedDelays, RunningSums
from unbraid.preprocessing.step import Step
from unbraid.stats.moments import leading_axes

WIDTHS = 1, 4, 16, 64  # of the means over earlier rows
RECENT = 16  # a channel counts as known for so many rows after a reading; one of the widths
MOST_COMPONENTS = 16  # more suit channels of high rank, and cost their square for each row
_ROUNDS = 16  # of expectation-maximisation
_LEAST_NOISE, _RIDGE = 1e-6, 1e-5
_FARTHEST = 1e3  # deviations, at which a glitch is clipped so that nothing overflows


@dataclass(frozen=True)
class Filling(Step):
    """It works on standardised channels."""

    loadings: np.ndarray  # (channels, components)
    noise: np.ndarray  # one number: the variance that the components leave of a channel
    widths: tuple[int, ...]  # none, for rows that are not in the order of time
    # (widths + 1, channels, terms). The first axis counts the windows that have no reading.
    weights: np.ndarray

    def __post_init__(self) -> None:
        if not all(1 <= width <= LONGEST_WINDOW for width in self.widths):
            raise ValueError("a width is past the limit")

    @classmethod
    def fit(cls, stretches: list[np.ndarray], widths: tuple[int, ...]) -> Self:
        """From some unbroken stretches, with NaN where a cell is missing."""
        model = cls._of_single_rows(np.concatenate(stretches))
        model, n_terms = replace(model, widths=widths), 1 + 2 * len(widths)
        products = np.zeros((len(widths) + 1, len(model.loadings), n_terms + 1, n_terms + 1))
        for stretch in stretches:
            delays = CarriedDelays()
            for rows in model.chunks(len(stretch)):
                values, known = _split(stretch[rows])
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

    @classmethod
    def _of_single_rows(cls, rows: np.ndarray) -> Self:
        """Probabilistic PCA (Tipping and Bishop 1999). The holes are filled with random draws in
        each round, since their expected values would make the channels look too much alike."""
        (values, known), rng = _split(rows), np.random.default_rng(0)
        width = values.shape[1]
        drawn, count = values.copy(), min(MOST_COMPONENTS, width - 1)
        for rounds_left in reversed(range(1 if known.all() else _ROUNDS)):
            variances, directions = leading_axes(drawn, count)
            noise = (np.square(drawn).mean(0).sum() - variances.sum()) / (width - len(variances))
            noise = max(noise, _LEAST_NOISE)
            loadings = directions * np.sqrt((variances - noise).clip(min=0))
            model = cls(loadings, np.array([noise]), (), np.empty(0))
            for some in model.chunks(len(values) if rounds_left else 0):
                # The posterior mean of perturbed data is a draw from the posterior.
                prior = rng.normal(size=(some.stop - some.start, len(variances))) @ loadings.T
                prior += noise**0.5 * rng.normal(size=prior.shape)
                change = model._from_others((values[some] - prior) * known[some], known[some])
                drawn[some] = np.where(known[some], values[some], prior + change)
        return model

    def chunks(self, n_rows: int) -> list[slice]:
        """Of a size that `estimates` can take."""
        n_channels, count = self.loadings.shape
        return list(row_chunks(n_rows, max(count**2, 8 * n_channels)))

    def estimates(self, rows: np.ndarray, delays: CarriedDelays) -> tuple[np.ndarray, np.ndarray]:
        """For the next rows of a recording: an estimate of each cell that is missing, and how many
        channels have had a reading lately."""
        values, known = _split(rows)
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
        others, n_widths = self._from_others(values, known), len(self.widths)
        series = np.empty((len(values), 4, values.shape[1]), np.float32)
        series[:, 0], series[:, 1] = others, (values - others) * known
        series[:, 2], series[:, 3] = 1, known
        sums = RunningSums("sums", delays.earlier("before", series, 1), delays)
        totals = np.array([sums.over(one) for one in self.widths]).reshape(n_widths, *series.shape)
        means = totals[:, :, :2] / np.maximum(totals[:, :, 2:], 1)
        of_others = np.where(totals[:, :, 2], means[:, :, 0], others)
        return np.concatenate([others[None], of_others, means[:, :, 1]]), totals[:, :, 3] > 0

    def _from_others(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The expected value of each cell, given the other cells of its row that exist."""
        count = self.loadings.shape[1]
        is_new = np.ones(len(known), dtype=bool)  # rows with the same holes share one inverse
        is_new[1:] = (known[1:] != known[:-1]).any(1)
        pattern, patterns = is_new.cumsum() - 1, known[is_new]
        precision = (patterns @ self._outer_products).reshape(len(patterns), count, count)
        inverse = np.linalg.inv(precision + self.noise * np.eye(count))
        components = (inverse[pattern] @ (values @ self.loadings)[..., None])[..., 0]
        fitted = components @ self.loadings.T
        # A cell that exists has pulled the fit towards itself, by its leverage.
        leverage = (inverse.reshape(len(patterns), -1) @ self._outer_products.T * patterns)[pattern]
        return (fitted - leverage * values) / (1 - leverage)

    @cached_property
    def _outer_products(self) -> np.ndarray:
        return (self.loadings[:, :, None] * self.loadings[:, None]).reshape(len(self.loadings), -1)


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values, with 0 for those that are missing; and which are not."""
    known = ~np.isnan(rows)
    return np.where(known, np.minimum(np.maximum(rows, -_FARTHEST), _FARTHEST), 0), known
