"""How typical a row is of the training data, from it and earlier rows; and which channels say no.

score = log density of the factors
      + log density of the row's residual, which is what the decoder leaves of its channels
      - evidence that one channel's residual has been off for a while
      - a penalty for each sensor that has frozen, gone missing, or left its constant value
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from unbraid._checks import check_positive
from unbraid._errors import InputError, warn
from unbraid.ica.uses.densities import KernelDensity, ResidualDensity, log_mean_exp
from unbraid.ica.uses.sensors import SensorLimits
from unbraid.preprocessing.chain import take_out
from unbraid.preprocessing.delays import CarriedDelays, RunningSums

# Added to each residual's variance, as a share of its channel's. Without it, the smallest error in
# a channel that is rebuilt exactly would outweigh a gross fault in any other.
VARIANCE_FLOOR = 1e-3
LONGEST_MEAN = 64  # rows. A longer one shows a smaller offset, and is later to notice and to forget
CLIP = 4.0  # deviations, before the mean, so that a spike does not raise alarms after it
# Of the evidence for a lasting offset. More catches smaller offsets, and less smaller spikes. It
# was chosen on the lifelike worlds, the plant and half of the pump's faults.
OFFSET_WEIGHT = 4.0
NAMED_SHARE = 0.5  # of the largest contribution, from which a sensor is named in an alarm
GROSS = 4.0, 6.0  # deviations of a channel given the others, between which a fault becomes gross
FOLDS, KEPT_SCORES = 5, 4096
UNCALIBRATED_PENALTY = 1000.0
_PREFIX = "monitor."


class Encoded(NamedTuple):
    """The first fields of `Scored`."""

    factors: np.ndarray
    channels: np.ndarray
    residuals: np.ndarray


class Scored(NamedTuple):
    """Of some rows."""

    factors: np.ndarray
    channels: np.ndarray  # standardised
    residuals: np.ndarray  # a column for each channel; for band power, several such blocks
    means: np.ndarray  # of the residuals, over the latest rows


@dataclass(frozen=True)
class Monitor:
    """A model of format 2 has only the first."""

    residuals: ResidualDensity
    width: int = 1  # of the mean of the residuals; 1 for none
    means: ResidualDensity | None = None
    channels: ResidualDensity | None = None  # of the channels themselves, to name a sensor by
    sensors: SensorLimits | None = None
    held_out: np.ndarray | None = None  # rising scores of rows that the densities had not seen

    @classmethod
    def fit(
        cls,
        stretches: Sequence[Encoded],
        floor: np.ndarray,
        width: int,
        places: KernelDensity,
        is_new: np.ndarray,
    ) -> "Monitor":
        """From some unbroken stretches, in the order of time. ``floor`` is the least variance of
        each residual. Each fifth of the time is held out in turn, whole, since the rows to come
        will not have neighbours in training either. Of those, the scores are kept of the rows that
        were new to the decoder too."""
        factors, channels, residuals = map(np.concatenate, zip(*stretches, strict=True))
        noise = np.sqrt(floor) * np.random.default_rng(0).standard_normal(residuals.shape)
        blurred, ends = residuals + noise, np.cumsum([len(one.factors) for one in stretches])[:-1]
        final = cls(ResidualDensity.fit(blurred, 1), width)
        means, blurred_means = (
            np.concatenate([final.latest_means(x, CarriedDelays()) for x in np.split(rows, ends)])
            for rows in (residuals, blurred)
        )

        def of_means(rows: np.ndarray | slice) -> ResidualDensity | None:
            return ResidualDensity.fit(blurred_means[rows], width) if width > 1 else None

        scores, n_folds = [], min(FOLDS, len(places.points))
        of_rows, of_points = (np.arange(n) * n_folds // n for n in map(len, (means, places.points)))
        for fold in np.unique(of_rows):
            rows, points = of_rows == fold, places.points[of_points != fold]
            unseen = Scored(*(one[rows] for one in (factors, channels, residuals, means)))
            trial = cls(ResidualDensity.fit(blurred[~rows], 1), width, of_means(~rows))
            shift = trial.residuals.usual - final.residuals.usual
            scores.append(trial.scores(unseen, replace(places, points=points)) + shift)
        kept = np.concatenate(scores)[is_new]
        return replace(
            final,
            means=of_means(slice(None)),
            channels=ResidualDensity.fit(channels + noise[:, : channels.shape[1]], 1),
            held_out=np.sort(kept[:: -(-len(kept) // KEPT_SCORES)]),
        )

    def latest_means(self, residuals: np.ndarray, delays: CarriedDelays) -> np.ndarray:
        """For the next rows of a recording. Rows before its start count as ordinary."""
        if self.width == 1:
            return residuals
        limit = CLIP * self.residuals.deviations
        clipped = np.minimum(np.maximum(residuals, -limit), limit)
        return RunningSums("residuals", clipped, delays).over(self.width) / self.width

    def scores(self, rows: Scored, places: KernelDensity) -> np.ndarray:
        """Without the sensors' penalties."""
        found = places.log_density(rows.factors) - self.residuals.usual
        found -= self.residuals.parts(rows.residuals).sum(1)
        if self.means:
            # The likelihood ratio for an offset in any one channel. A sum over all channels would
            # drown one faulty sensor in the noise of the others.
            found -= OFFSET_WEIGHT * log_mean_exp(self.means.alone(rows.means))
        return found

    def contributions(self, rows: Scored, places: KernelDensity) -> np.ndarray:
        """Each channel's part in how far `scores` lies below its highest value.

        A gross fault drags the factors along, and so leaves residuals in sound channels too. Where
        the channels' own covariance shows the fault clearly, that names the sensor instead.
        """
        parts = self.residuals.parts(rows.residuals)
        found = _shared_out(parts.sum(1), parts.clip(min=0))
        if self.means:
            alone = self.means.alone(rows.means)
            likelihoods = np.exp(alone - alone.max(1, keepdims=True))
            found += _shared_out(OFFSET_WEIGHT * log_mean_exp(alone), likelihoods)
        found = found.reshape(len(found), -1, rows.channels.shape[1]).sum(1)
        plain, is_gross = np.square(rows.channels), np.zeros((len(found), 1))
        if self.channels:
            plain = self.channels.parts(rows.channels).clip(min=0)
            deviations = np.sqrt(2 * self.channels.alone(rows.channels).max(1, keepdims=True))
            is_gross = np.interp(deviations, GROSS, (0, 1))
        by_channels = (is_gross * found).sum(1) - places.log_density(rows.factors)
        return (1 - is_gross) * found + _shared_out(by_channels, plain)

    @property
    def penalty(self) -> float:
        """For a faulty sensor: enough to take an ordinary row below any sensible threshold."""
        if self.held_out is None:
            return UNCALIBRATED_PENALTY
        return 2 * float(-self.residuals.usual[0] - self.held_out[len(self.held_out) // 1000])

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors: dict[str, Tensor] = {}
        for name in ("residuals", "means", "channels", "sensors"):
            tensors |= step.state(f"{_PREFIX}{name}.") if (step := getattr(self, name)) else {}
        if self.held_out is not None:
            tensors[f"{_PREFIX}held_out"] = torch.tensor(self.held_out)
        return {"width": self.width}, tensors

    @classmethod
    def from_saved(cls, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """Takes its own tensors out of ``tensors``."""
        own = take_out(tensors, _PREFIX)
        means, channels, sensors = (
            take_out(own, f"{x}.") for x in ("means", "channels", "sensors")
        )
        if not 1 <= description["width"] <= LONGEST_MEAN:
            raise ValueError("the width of the residuals' mean is past the limit")
        return cls(
            ResidualDensity.from_state(take_out(own, "residuals.")),
            description["width"],
            ResidualDensity.from_state(means) if means else None,
            ResidualDensity.from_state(channels) if channels else None,
            SensorLimits.from_state(sensors) if sensors else None,
            own["held_out"].numpy() if "held_out" in own else None,
        )


def threshold_of(held_out: np.ndarray, false_alarms: float) -> float:
    if not check_positive("The share of false alarms", false_alarms) < 1:
        raise InputError(f"The share of false alarms is {false_alarms}. Give 0.01 for 1%.")
    if false_alarms * (len(held_out) + 1) < 1:
        warn(
            f"The {len(held_out)} held-out rows cannot show a share of {false_alarms:g}. The "
            f"lowest of their scores is taken, for about {1 / (len(held_out) + 1):.2g}."
        )
    return float(np.quantile(held_out, false_alarms, method="weibull"))


def worst_channels(contributions: np.ndarray) -> list[int]:
    """Of one row: the channel with the largest, and then any that come near it."""
    order = np.argsort(-contributions, kind="stable")
    return order[contributions[order] >= NAMED_SHARE * contributions[order[0]]].tolist()


def _shared_out(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-300
    return totals[:, None] * (weights / weights.sum(1, keepdims=True))
