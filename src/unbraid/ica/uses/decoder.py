"""The way back from factors to channels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._ranks import from_first_rank
from unbraid.data.recordings import Recordings, n_rows, spread_rows, windows
from unbraid.ica.uses.densities import KernelDensity
from unbraid.ica.uses.monitor import VARIANCE_FLOOR
from unbraid.ica.uses.regression import Regression
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.chain import take_out

MOST_ROWS, MOST_CELLS = 2**15, 2**22
BLOCKS, HELD_OUT_EVERY = 20, 5  # of time; every fifth is held out
# A removed factor is held where it is nearest its mean, at so many places of the training data.
RESTING_PLACES = 8
_PREFIX = "decoder."


def is_held_out(n_rows: int) -> np.ndarray:
    """Which of so many rows, in the order of time, the decoder's network is not trained on."""
    return np.arange(n_rows) * min(BLOCKS, n_rows) // n_rows % HELD_OUT_EVERY == HELD_OUT_EVERY - 1


@dataclass(frozen=True)
class Decoder:
    """Its targets are the standardised channels. In a model of format 2 that smooths, its scaled
    features follow."""

    channels: Scaling  # standardises them, and its limits are their range in training
    regression: Regression
    centre: np.ndarray  # of the factors on the rows that it was fitted on
    offset: np.ndarray  # of the targets there
    places: KernelDensity  # of the factors

    @classmethod
    def fit(
        cls,
        data: Recordings,
        clipping: Scaling,
        factors: np.ndarray,
        n_steps: int,
        rng: np.random.Generator,
    ) -> Self:
        """``clipping`` has been fitted on the data. It is the linear map, unless a network that is
        trained for so many steps does better on held-out time."""
        width = len(clipping.mean)
        rows = spread_rows(data, -(-n_rows(data) // min(MOST_ROWS, MOST_CELLS // width + 64)))
        low = np.min([recording.min(0) for recording in data.arrays], 0)
        high = np.max([recording.max(0) for recording in data.arrays], 0)
        span = np.stack([low, high], dtype=np.float64).clip(*clipping.limits)
        channels = Scaling(clipping.mean, clipping.deviation, span)
        targets = np.empty((len(rows), width), np.float32)
        for chunk in row_chunks(*targets.shape):
            targets[chunk] = channels.transform(windows(data, rows[chunk], 1)[:, 0])
        centre, offset = (one.mean(0, dtype=np.float64) for one in (factors[rows], targets))
        targets -= offset
        inputs, wanted = (
            torch.from_numpy(one).float() for one in (factors[rows] - centre, targets)
        )
        regression, held = Regression.linear(inputs, wanted), is_held_out(len(rows))

        def log_error(one: Regression) -> float:
            errors = np.square(targets[held] - one(inputs[held])).mean(0)
            return float(np.log(errors + VARIANCE_FLOOR).mean())

        if n_steps:
            seen = inputs[~held], wanted[~held]
            network = Regression.trained(*seen, n_steps, rng)
            if from_first_rank(log_error(network) < log_error(Regression.linear(*seen))):
                regression = network
        places = from_first_rank(KernelDensity.fit(factors[rows], held))
        return cls(channels, regression, centre, offset, places)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Without any clipping."""
        return (values - self.channels.mean) / self._deviations

    @cached_property
    def _deviations(self) -> np.ndarray:
        return np.where(self.channels.deviation > 0, self.channels.deviation, np.inf)

    def rebuilt(self, factors: np.ndarray) -> np.ndarray:
        """The channels to expect at these factors, in their own units."""
        standard = self.expected(factors)[:, : len(self.channels.mean)]
        return self.channels.mean + standard * self.channels.deviation

    def without(
        self, values: np.ndarray, factors: np.ndarray, chosen: list[int], limits: np.ndarray
    ) -> np.ndarray:
        """These values of the channels, less what the chosen factors add to them.

        The factors have seen a spike only up to the channels' ``limits``. Where they make up most
        of that, the rest of the spike is theirs too.
        """
        part, clipped = self._part_of(factors, chosen), values.clip(*limits)
        is_cut, scale = clipped != values, self.channels.deviation.clip(min=1e-300)
        before, after = (
            np.square(np.where(is_cut, (one - self.channels.mean) / scale, 0)).sum(1, keepdims=True)
            for one in (clipped, clipped - part)
        )
        return np.where(after < before / 2, clipped, values) - part

    def _part_of(self, factors: np.ndarray, chosen: list[int]) -> np.ndarray:
        """What the chosen factors add to the channels, while the others are as they are.

        A network is not evaluated at the factors' mean, where a ring has no data, but at the
        nearest training points.
        """
        known = self.places.points[:, chosen]
        nearest = known[np.argsort(np.square(known).sum(1), kind="stable")[:RESTING_PLACES]]
        resting = np.zeros((1, len(chosen))) if self.regression.is_linear else nearest
        part, still = self.rebuilt(factors), np.array(factors)
        for place in resting:
            still[:, chosen] = place
            part -= self.rebuilt(still) / len(resting)
        return part

    def expected(self, factors: np.ndarray) -> np.ndarray:
        return self.regression(factors - self.centre) + self.offset

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        parts = {
            "channels": self.channels.state(),
            "network": self.regression.network.state_dict(),
            "means": {"centre": torch.tensor(self.centre), "offset": torch.tensor(self.offset)},
            "places": self.places.state(),
        }
        tensors = {
            f"{_PREFIX}{part}.{name}": tensor
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        return {"network": self.regression.architecture}, tensors

    @classmethod
    def from_saved(cls, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """Takes its own tensors out of ``tensors``."""
        own = take_out(tensors, _PREFIX)
        return cls(
            Scaling.from_state(take_out(own, "channels.")),
            Regression.from_saved(description["network"], take_out(own, "network.")),
            own["means.centre"].numpy(),
            own["means.offset"].numpy(),
            KernelDensity.from_state(take_out(own, "places.")),
        )
