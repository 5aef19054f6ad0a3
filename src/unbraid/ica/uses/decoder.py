"""The way back from factors to channels, and how typical a row is of the training data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import row_chunks
from unbraid._ranks import from_first_rank
from unbraid.data.recordings import Recordings, n_rows, spread_rows, windows
from unbraid.ica.uses.densities import KernelDensity, ResidualDensity
from unbraid.ica.uses.regression import Regression
from unbraid.preprocessing import Preprocessing, Scaling
from unbraid.preprocessing.chain import take_out

MOST_ROWS, MOST_CELLS = 2**15, 2**22
DENSITY_ROWS = 4096
# A removed factor is held where it is nearest its mean, at so many places of the training data.
RESTING_PLACES = 8
_PREFIX = "decoder."


@dataclass(frozen=True)
class Decoder:
    """Its targets are the standardised channels, then the scaled features if there are filters."""

    channels: Scaling  # standardises them, and its limits are their range in training
    regression: Regression
    centre: np.ndarray  # of the factors on the rows that it was fitted on
    offset: np.ndarray  # of the targets there
    residuals: ResidualDensity
    places: KernelDensity  # of the factors

    @classmethod
    def fit(
        cls,
        data: Recordings,
        clipping: Scaling,
        features: Recordings,
        steps: Preprocessing,
        factors: np.ndarray,
        n_steps: int,
        rng: np.random.Generator,
    ) -> Self:
        """``clipping`` has been fitted on the data. With no training steps, it is the linear
        map."""
        assert isinstance(steps.scaling, Scaling)
        width = len(clipping.mean) + len(steps.scaling.mean) * bool(steps.filters)
        rows = spread_rows(data, -(-n_rows(data) // min(MOST_ROWS, MOST_CELLS // width + 64)))
        low = np.min([recording.min(0) for recording in data.arrays], 0)
        high = np.max([recording.max(0) for recording in data.arrays], 0)
        span = np.stack([low, high], dtype=np.float64).clip(*clipping.limits)
        channels = Scaling(clipping.mean, clipping.deviation, span)
        targets = np.empty((len(rows), width), np.float32)
        for chunk in row_chunks(*targets.shape):
            values = windows(data, rows[chunk], 1)[:, 0].clip(*span)
            targets[chunk] = _targets(channels, values, steps, features, rows[chunk])
        centre, offset = (one.mean(0, dtype=np.float64) for one in (factors[rows], targets))
        targets -= offset
        both = [torch.from_numpy(one).float() for one in (factors[rows] - centre, targets)]
        if n_steps:
            regression = Regression.trained(both[0], both[1], n_steps, rng)
        else:
            regression = Regression.linear(*both)
        some = slice(None, None, -(-len(rows) // DENSITY_ROWS))
        left = both[1][some].numpy() - regression(both[0][some])
        residuals = ResidualDensity.fit(left[:, _scored(channels, steps)])
        places = KernelDensity.fit(factors[rows[some]])
        return cls(channels, regression, centre, offset, *from_first_rank((residuals, places)))

    def rebuilt(self, factors: np.ndarray) -> np.ndarray:
        """The channels to expect at these factors, in their own units."""
        standard = self._expected(factors)[:, : len(self.channels.mean)]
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

    def log_density(
        self,
        values: np.ndarray,
        factors: np.ndarray,
        steps: Preprocessing,
        features: Recordings,
        rows: np.ndarray,
    ) -> np.ndarray:
        """Of these ``values`` of the channels, which are those ``rows`` of the features."""
        targets = _targets(self.channels, values, steps, features, rows)
        left = targets - self._expected(factors)
        scored = left[:, _scored(self.channels, steps)]
        return self.places.log_density(factors) + self.residuals.log_density(scored)

    def _expected(self, factors: np.ndarray) -> np.ndarray:
        return self.regression(factors - self.centre) + self.offset

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        parts = {
            "channels": self.channels.state(),
            "network": self.regression.network.state_dict(),
            "means": {"centre": torch.tensor(self.centre), "offset": torch.tensor(self.offset)},
            "residuals": self.residuals.state(),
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
            ResidualDensity.from_state(take_out(own, "residuals.")),
            KernelDensity.from_state(take_out(own, "places.")),
        )


def _targets(
    channels: Scaling,
    values: np.ndarray,
    steps: Preprocessing,
    features: Recordings,
    rows: np.ndarray,
) -> np.ndarray:
    """The channels are not clipped here, for a glitch is just what a score has to show."""
    standard = (values - channels.mean) / np.where(
        channels.deviation > 0, channels.deviation, np.inf
    )
    if not steps.filters:
        return standard
    assert isinstance(steps.scaling, Scaling)
    return np.hstack([standard, steps.scaling.transform(windows(features, rows, 1)[:, 0])])


def _scored(channels: Scaling, steps: Preprocessing) -> slice:
    """The targets that count. One spike of a quiet cell is many deviations, and yet no fault."""
    return slice(len(channels.mean) * (steps.kind == "counts"), None)
