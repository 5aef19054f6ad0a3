"""The pairs that a diagnosis rests on, and the linear baseline on the same pairs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import t as student

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import starts
from unbraid.ica._critic import SCORED_PAIRS
from unbraid.ica._fingerprint import Fingerprint, is_fitted_on
from unbraid.ica._model import FactorModel
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._slow_features import SlowFeatures
from unbraid.ica.analysis._time_scales import Autocorrelation
from unbraid.ica.fit.pairing import HELD_OUT_SHARE
from unbraid.preprocessing import Preprocessing

SEEN_PAIRS, HELD_OUT_PAIRS, SPREAD_PAIRS = 20_000, 8192, 12_000
BLOCKS = 10  # of time, for intervals and for cross-validation
COMPONENTS = 48  # the principal ones that stand in for the features
FURTHER_DIRECTIONS = 4  # of the linear solution, in which to look for factors that the model lacks


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float]  # of 95%

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """They are in the order of time, and only the means of blocks count as independent."""
        means = [block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))]
        error = np.std(means, ddof=1) / np.sqrt(len(means))
        mean, reach = float(values.mean()), float(student.ppf(0.975, len(means) - 1) * error)
        return cls(mean, (mean - reach, mean + reach))


def alternate_blocks(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: the even blocks of time, and the odd ones."""
    is_even = np.arange(n_rows) * min(BLOCKS, n_rows) // n_rows % 2 == 0
    return is_even, ~is_even


class Evidence:
    """The factors of all rows, and the samples of pairs that the checks use.

    The data of the fit is split as the fit split it. Other data is split in half, and one half
    serves to fit the baseline.
    """

    def __init__(
        self,
        model: FactorModel,
        fingerprint: Fingerprint | None,
        channels: Sequence[Recordings],
        pairs: Pairs,
    ) -> None:
        """``channels`` holds the recordings of each modality."""
        self.channels, sides = channels, model.features(channels)
        self.model, self.sides, self.pairs, self.starts = model, sides, pairs, starts(sides[0])
        self.is_training_data = is_fitted_on(fingerprint, model.steps[0], sides[0])
        seen, held_out = pairs.split(HELD_OUT_SHARE if self.is_training_data else 0.5)
        if min(len(seen), len(held_out)) < 2:
            raise InputError(f"{len(pairs)} pairs are too few to diagnose. Give more rows.")
        self.n_held_out, rng = len(held_out), np.random.default_rng(0)
        self.seen, self.held_out = (
            seen.sample(SEEN_PAIRS, rng),
            held_out.sample(HELD_OUT_PAIRS, rng),
        )
        self.scored = held_out.sample(SCORED_PAIRS, rng)
        self.spread = pairs.sample(SPREAD_PAIRS, rng)  # over all of the time, seen or not
        self.factors = model.factors(self.sides[0])  # of every row
        self.values = self.factors[self.spread.first].astype(np.float64)
        self.in_time = Autocorrelation(self.factors, self.starts) if pairs.ordered else None
        self._other = None if model.critic.shared else model.factors(self.sides[1], side=1)

    def halves(self, batch: Batch) -> _axes.Halves:
        first = self.factors[batch.first].astype(np.float64)
        if self._other is None:
            return first, self.factors[batch.second].astype(np.float64)
        return first, self._other[batch.second - len(self.factors)].astype(np.float64)

    def independent(self, n_pairs: int) -> float:
        """The effective number of so many consecutive pairs, which smoothing makes correlated."""
        return min(n_pairs, self.model.steps[0].independent(n_pairs))

    def apart(self, batch: Batch) -> Batch:
        """With halves that overlap moved apart, since shared rows make even noise look slow."""
        first = np.minimum(batch.first, batch.second - self.pairs.window)
        homes = np.searchsorted(self.starts, batch.second, side="right") - 1
        inside = first >= self.starts[homes]
        if not self.pairs.ordered or inside.sum() < 2:
            return batch
        return Batch(first[inside], batch.second[inside])

    def bits(self) -> Estimate:
        return Estimate.of(self.model.bits_of_pairs(self.sides, self.scored))


class Baseline:
    """Slow feature analysis of the whitened windows; canonical correlation for two modalities."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.n_components = evidence, evidence.factors.shape[1]
        self.steps = list(map(_whitened, evidence.model.steps, evidence.sides))
        inputs, count = self._inputs(evidence.seen), self.n_components + FURTHER_DIRECTIONS
        self._linear = SlowFeatures.fit(inputs, shared=len(self.steps) == 1).slowest(count)
        self.seen = self._linear.project(inputs)

    def halves(self, batch: Batch) -> _axes.Halves:
        return self._linear.project(self._inputs(batch))

    def components(self, rows: np.ndarray) -> np.ndarray:
        """The first modality's strongest principal components, in the scaled features' units."""
        steps = self.steps[0]
        basis = steps.whitening.directions[:, :COMPONENTS]
        chunks = row_chunks(len(rows), steps.width)
        windows = (steps.scaled(self.evidence.sides[0], rows[one]) for one in chunks)
        return np.concatenate([(one @ basis).numpy() for one in windows], dtype=float)

    def bits(self) -> Estimate:
        scored, window = self.evidence.scored, self.evidence.pairs.window
        linear = self._linear.slowest(self.n_components)
        return Estimate.of(linear.bits_of_pairs(self._inputs(scored), scored, window))

    def _inputs(self, batch: Batch) -> _axes.Halves:
        def half(side: int, rows: np.ndarray) -> np.ndarray:
            steps, features = self.steps[side], self.evidence.sides[side]
            windows = (
                steps.scaled(features, rows[one]) for one in row_chunks(len(rows), steps.width)
            )
            return np.concatenate([steps.project(one).numpy() for one in windows], dtype=float)

        before = len(self.evidence.factors) * (len(self.steps) - 1)
        return half(0, batch.first), half(-1, batch.second - before)


def _whitened(steps: Preprocessing, features: Recordings) -> Preprocessing:
    return replace(steps, maps=steps.maps[:1]) if steps.maps else steps.whitened(features)[0]
