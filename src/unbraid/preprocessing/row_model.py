"""What the cells of a row say of each other, whichever of them are missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbraid._checks import row_chunks
from unbraid.preprocessing.step import Step
from unbraid.stats.moments import leading_axes

MOST_COMPONENTS = 16  # more suit channels of high rank, and cost their square for each row
_ROUNDS = 16
_LEAST_NOISE = 1e-6
_FARTHEST = 1e3  # deviations, at which a glitch is clipped so that nothing overflows


@dataclass(frozen=True)
class RowModel(Step):
    """Probabilistic PCA (Tipping and Bishop 1999) of columns with a mean of 0."""

    loadings: np.ndarray  # (channels, components)
    noise: np.ndarray  # one number: the variance that the components leave of a channel

    @classmethod
    def of(cls, rows: np.ndarray) -> "RowModel":
        """By expectation-maximisation. The holes are filled with random draws in each round,
        since their expected values would make the channels look too much alike."""
        (values, known), rng = split(rows), np.random.default_rng(0)
        width = values.shape[1]
        drawn, count = values.copy(), min(MOST_COMPONENTS, width - 1)
        for rounds_left in reversed(range(1 if known.all() else _ROUNDS)):
            variances, directions = leading_axes(drawn, count)
            noise = (np.square(drawn).mean(0).sum() - variances.sum()) / (width - len(variances))
            noise = max(noise, _LEAST_NOISE)
            loadings = directions * np.sqrt((variances - noise).clip(min=0))
            model = RowModel(loadings, np.array([noise]))
            for some in model.chunks(len(values) if rounds_left else 0):
                # The posterior mean of perturbed data is a draw from the posterior.
                prior = rng.normal(size=(some.stop - some.start, len(variances))) @ loadings.T
                prior += noise**0.5 * rng.normal(size=prior.shape)
                change = model.from_others((values[some] - prior) * known[some], known[some])
                drawn[some] = np.where(known[some], values[some], prior + change)
        return model

    def chunks(self, n_rows: int) -> list[slice]:
        """Of a size that `from_others` can take."""
        n_channels, count = self.loadings.shape
        return list(row_chunks(n_rows, max(count**2, 8 * n_channels)))

    def from_others(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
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


def split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values, with 0 for those that are missing; and which are not."""
    known = ~np.isnan(rows)
    return np.where(known, np.minimum(np.maximum(rows, -_FARTHEST), _FARTHEST), 0), known
