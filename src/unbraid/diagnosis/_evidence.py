"""The pairs that a diagnosis rests on, and the linear baseline on the same pairs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import t as student

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import cut_at, starts
from unbraid.ica.critic import SCORED_PAIRS
from unbraid.ica.fingerprint import is_fitted_on
from unbraid.ica.gaussian_critic import SlowFeatures
from unbraid.ica.model import FittedModel
from unbraid.preprocessing import Preprocessing
from unbraid.stats import moments
from unbraid.stats.time_scales import Autocorrelation

SEEN_PAIRS, HELD_OUT_PAIRS, SPREAD_PAIRS = 20_000, 8192, 12_000
BLOCKS = 10  # of time, for intervals and for cross-validation
COMPONENTS = 48  # the principal ones that stand in for the features
FURTHER_DIRECTIONS = 4  # of the linear solution, in which to look for factors that the model lacks


class Measure(NamedTuple):
    """For each factor: a number from 0 to 1, and the ends of its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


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

    The data of the fit is split as the fit split it. Of a part of that data, only rows that the fit
    was not trained on are held out. Other data is split in half, and one half serves to fit the
    baseline.
    """

    def __init__(self, fitted: FittedModel, channels: Sequence[Recordings], pairs: Pairs) -> None:
        """``channels`` holds the recordings of each modality."""
        self.fitted, self.channels, self.pairs = fitted, channels, pairs
        model = self.model = fitted.embedding
        self.sides = [
            steps.features(data) for steps, data in zip(model.steps, channels, strict=True)
        ]
        self.starts = starts(channels[0])
        self.is_training_data = is_fitted_on(fitted.fingerprint, model.steps[0], self.sides[0])
        self.has_training_rows = self.is_training_data
        if self.is_training_data:
            cut, seen, held_out = model.as_the_fit_split(channels[0], pairs)
        elif (is_trained := self._were_trained_on()).any():
            edges = np.flatnonzero(np.diff(is_trained, prepend=True, append=True))
            cut, (seen, held_out) = cut_at(channels[0], edges), pairs.split_at(edges.reshape(-1, 2))
            if min(len(seen), len(held_out)) < 2:
                raise InputError(
                    "The model was trained on all of these rows, so they would flatter it. Give "
                    "the whole data of the fit, or rows that it has not seen."
                )
            self.has_training_rows = True
        else:
            cut, (seen, held_out) = channels[0], pairs.split(0.5)
        self._cut = [
            cut,
            *channels[1:],
        ]  # in which no window reaches from seen rows to held-out ones
        if min(len(seen), len(held_out)) < 2:
            raise InputError(f"{len(pairs)} pairs are too few to diagnose. Give more rows.")
        self.n_held_out, rng = len(held_out), np.random.default_rng(0)
        self.seen, self.held_out = (
            seen.sample(SEEN_PAIRS, rng),
            held_out.sample(HELD_OUT_PAIRS, rng),
        )
        self.scored = held_out.sample(SCORED_PAIRS, rng)
        self.spread = pairs.sample(SPREAD_PAIRS, rng)  # over all of the time, seen or not
        self.factors = model.factors(channels[0])  # of every row
        self.values = self.factors[self.spread.first].astype(np.float64)
        self.in_time = Autocorrelation(self.factors, self.starts) if pairs.ordered else None
        self._other = None if model.critic.shared else model.factors(channels[1], side=1)

    def _were_trained_on(self) -> np.ndarray:
        if (landmarks := self.fitted.landmarks) is None or not self.pairs.ordered:
            return np.zeros(1, dtype=bool)
        return landmarks.were_trained_on(self.model.steps[0], self.channels[0])

    def halves(self, batch: Batch) -> moments.Halves:
        first = self.factors[batch.first].astype(np.float64)
        if self._other is None:
            return first, self.factors[batch.second].astype(np.float64)
        return first, self._other[batch.second - len(self.factors)].astype(np.float64)

    def disjoint_halves(self, batch: Batch) -> moments.Halves:
        """The factors as each half alone gives them. The usual ones draw on rows on both sides, and
        those of a multiscale model reach into the other half."""
        first, second = (self.model.read_out(z) for z in self.model.halves(self._cut, batch))
        return first.astype(np.float64), second.astype(np.float64)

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

    def at_lag(self, batch: Batch, lag: int) -> Batch:
        """From the same first rows, as far as their recordings go on."""
        ends = self.starts[np.searchsorted(self.starts, batch.first, side="right")]
        return Batch(*(one[batch.first + lag < ends] for one in (batch.first, batch.first + lag)))

    def bits(self) -> Estimate:
        return Estimate.of(self.model.bits_of_pairs(self._cut, self.scored))


class Baseline:
    """Slow feature analysis of the whitened windows; canonical correlation for two modalities."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.n_components = evidence, evidence.factors.shape[1]
        self.steps = list(map(_whitened, evidence.model.steps, evidence.sides))
        inputs, count = self._inputs(evidence.seen), self.n_components + FURTHER_DIRECTIONS
        self._linear = SlowFeatures.fit(inputs, shared=len(self.steps) == 1).slowest(count)
        self.seen = self._linear.project(inputs)

    def halves(self, batch: Batch) -> moments.Halves:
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

    def _inputs(self, batch: Batch) -> moments.Halves:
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
