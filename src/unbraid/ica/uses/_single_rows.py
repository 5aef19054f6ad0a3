"""Factors from one row alone, for a model that smooths but is given rows out of their context.

Programs transform rows one at a time, or shuffled. Smoothing those would give nonsense, so such a
model keeps a small network that was fitted from single rows to its factors.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._ranks import from_first_rank
from unbraid.data import Pairs
from unbraid.data.recordings import Recordings, n_rows
from unbraid.data.spool import stacked
from unbraid.ica._model import CHUNK_ROWS, check_no_overflow
from unbraid.ica.uses._regression import Regression
from unbraid.preprocessing import Preprocessing, Scaling
from unbraid.preprocessing.chain import take_out
from unbraid.training import default_torch_state

STEPS = 300
SAMPLE_CELLS, JUDGED_PAIRS = 2**24, 4096
LEAST_MEMORY = 0.05  # a lower correlation from row to row cannot tell order from disorder
LONG = 50  # widths, in which the factors ought to have moved
_PREFIX = "single_rows."


@dataclass(frozen=True)
class SingleRows:
    steps: Preprocessing  # which only scale the channels
    regression: Regression
    # Of its outputs on the training data: their mean variance, and their correlation at lag 1.
    variance: float = 1.0
    memory: float = 0.0

    @classmethod
    @default_torch_state()
    def fit(
        cls,
        data: Recordings,
        channels: Scaling,
        factors: np.ndarray,
        max_steps: int | None,
        rng: np.random.Generator,
    ) -> Self:
        steps, count = Preprocessing(channels), len(factors)
        rows = np.sort(rng.choice(count, min(count, SAMPLE_CELLS // steps.width), replace=False))
        inputs, targets = steps.scaled(data, rows), torch.from_numpy(factors[rows])
        fitted = cls(
            steps, Regression.trained(inputs, targets, min(STEPS, max_steps or STEPS), rng)
        )
        variance, memory, _ = from_first_rank(fitted._statistics(data))
        return replace(fitted, variance=variance, memory=memory)

    def factors(self, data: Recordings) -> np.ndarray:
        """Of all rows, end to end. They vary less than smoothed ones, being regressed on them."""
        count, size = n_rows(data), 64 * CHUNK_ROWS
        pieces = (np.arange(start, min(start + size, count)) for start in range(0, count, size))
        return stacked(check_no_overflow(self._of_rows(data, rows), rows) for rows in pieces)

    def looks_shuffled(self, data: Recordings, width: int) -> bool:
        """Whether neighbouring rows have lost the likeness that they had in the training data.

        Rows in order look like that too while the factors stand still, but then they vary less.
        """
        if self.memory < LEAST_MEMORY or n_rows(data) == len(data.arrays):
            return False
        variance, memory, n_pairs = self._statistics(data)
        moves = variance > (1 - self.memory / 2) * self.variance or n_rows(data) >= LONG * width
        return moves and memory < min(self.memory / 2, 4 / math.sqrt(n_pairs))

    def _statistics(self, data: Recordings) -> tuple[float, float, int]:
        batch = Pairs.in_time(data.lengths, (1, 1), 1).sample(
            JUDGED_PAIRS, np.random.default_rng(0)
        )
        halves = np.stack([self._of_rows(data, rows) for rows in batch], dtype=np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            first, second = halves = halves - halves.mean((0, 1))
            variance = float(np.square(halves).mean())
            return variance, float((first * second).mean() / max(variance, 1e-24)), len(first)

    def _of_rows(self, data: Recordings, rows: np.ndarray) -> np.ndarray:
        chunks = row_chunks(len(rows), self.steps.width)
        return np.vstack([self.regression(self.steps.scaled(data, rows[one])) for one in chunks])

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description = {"encoder": self.regression.architecture, "variance": self.variance}
        tensors = self.steps.to_saved(f"{_PREFIX}steps.")[1]
        tensors |= self.regression.network.state_dict(prefix=f"{_PREFIX}encoder.")
        return description | {"memory": self.memory}, tensors

    @classmethod
    @default_torch_state()
    def from_saved(cls, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """Takes its own tensors out of ``tensors``."""
        own = take_out(tensors, _PREFIX)
        steps = Preprocessing.from_saved([Scaling.kind], own, "steps.", window=1)
        regression = Regression.from_saved(description["encoder"], take_out(own, "encoder."))
        moments = float(description["variance"]), float(description["memory"])
        return cls(steps, regression, *moments)
