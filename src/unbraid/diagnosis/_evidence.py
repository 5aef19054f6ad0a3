"""The pairs that a diagnosis rests on, and the linear baseline on the same pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._frames import Recording
from unbraid.ica import _axes
from unbraid.ica._critic import SCORED_PAIRS, gaussian_bits
from unbraid.ica._frame_frontend import AnyFrontend, FrameFrontend
from unbraid.ica._frontend import Frontend
from unbraid.ica._model import FactorModel
from unbraid.ica._objective import HELD_OUT_SHARE
from unbraid.sampling import Batch, Joined, Pairs

SEEN_PAIRS, HELD_OUT_PAIRS = 20_000, 8192
FURTHER_DIRECTIONS = 4  # of the linear solution, in which to look for factors that the model lacks


class Evidence:
    """The data of the fit is split as the fit split it. Other data is split in half, of which one
    serves to fit the baseline."""

    def __init__(self, model: FactorModel, recordings: Sequence[Recording], pairs: Pairs) -> None:
        self.model, self.pairs, self.data = model, pairs, Joined(recordings)
        self.sides = [recordings] if model.critic.shared else [[one] for one in recordings]
        self.is_training_data = _is_fitted_on(model.frontends[0], self.sides[0])
        seen, held_out = pairs.split(HELD_OUT_SHARE if self.is_training_data else 0.5)
        if min(len(seen), len(held_out)) < 2:
            raise InputError(f"{len(pairs)} pairs are too few to diagnose. Give more rows.")
        rng = np.random.default_rng(0)
        self.seen, self.held_out = (
            seen.sample(SEEN_PAIRS, rng),
            held_out.sample(HELD_OUT_PAIRS, rng),
        )
        self.scored = held_out.sample(SCORED_PAIRS, rng)
        self.factors = model.transform(self.sides[0])  # of every row
        self._other = None if model.critic.shared else model.transform(self.sides[1], side=1)

    def halves(self, batch: Batch) -> _axes.Halves:
        first = self.factors[batch.first].astype(np.float64)
        if self._other is None:
            return first, self.factors[batch.second].astype(np.float64)
        return first, self._other[batch.second - len(self.factors)].astype(np.float64)

    def apart(self, batch: Batch) -> Batch:
        """With halves that overlap moved apart, since shared rows make even noise look slow."""
        first = np.minimum(batch.first, batch.second - self.pairs.window)
        homes = np.searchsorted(self.data.starts, batch.second, side="right") - 1
        inside = first >= self.data.starts[homes]
        if not self.pairs.ordered or inside.sum() < 2:
            return batch
        return Batch(first[inside], batch.second[inside])

    def bits(self) -> float:
        z, z_tilde = (self.model.embed(self.data, self.scored[side], side) for side in (0, 1))
        return self.model.critic.bits(z, z_tilde, self.scored)


class Baseline:
    """Slow feature analysis of the whitened windows; canonical correlation for two modalities."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.n_components = evidence, evidence.factors.shape[1]
        self.frontends = list(map(_whitening, evidence.model.frontends, evidence.sides))
        first, second = self._inputs(evidence.seen)
        if len(self.frontends) == 1:
            directions = (_axes.slow_directions(first, second),) * 2
        else:
            directions = _axes.canonical_directions(first, second)
        self.directions = [one[:, : self.n_components + FURTHER_DIRECTIONS] for one in directions]
        self.centres = first.mean(0), second.mean(0)
        self.seen = self._project(first, second)

    def halves(self, batch: Batch) -> _axes.Halves:
        return self._project(*self._inputs(batch))

    def bits(self) -> float:
        scored, count = self.evidence.scored, self.n_components
        first, second = (half[:, :count] for half in self.halves(scored))
        rho = _axes.correlations(*self.seen)[:count]
        return gaussian_bits(first, second, rho, scored, self.evidence.pairs.window)

    def _project(self, first: np.ndarray, second: np.ndarray) -> _axes.Halves:
        centres, directions = self.centres, self.directions
        return (first - centres[0]) @ directions[0], (second - centres[1]) @ directions[1]

    def _inputs(self, batch: Batch) -> _axes.Halves:
        def half(frontend: AnyFrontend, rows: np.ndarray) -> np.ndarray:
            chunks = row_chunks(len(rows), frontend.window * len(frontend.mean))
            windows = (frontend.standardised(self.evidence.data, rows[one]) for one in chunks)
            return np.concatenate([frontend.project(one).numpy() for one in windows], dtype=float)

        return half(self.frontends[0], batch.first), half(self.frontends[-1], batch.second)


def _whitening(frontend: AnyFrontend, recordings: Sequence[Recording]) -> AnyFrontend:
    if isinstance(frontend, FrameFrontend):
        return frontend.whitening(recordings)
    if frontend.projection is None:
        return frontend.whitening(recordings, 1)[0]
    return replace(frontend, straightener=None)


def _is_fitted_on(frontend: AnyFrontend, recordings: Sequence[Recording]) -> bool:
    """A model holds the mean and the deviation of each channel that it was fitted on."""
    own: AnyFrontend
    if isinstance(frontend, FrameFrontend):
        own = FrameFrontend.standardising(recordings, frontend.window, frontend.shrink)
    else:
        own = Frontend.standardising(recordings, frontend.window)
    shape = len(own.deviation), -1  # for frames, a line for each colour
    means, deviation = frontend.mean.reshape(shape), frontend.deviation[:, None]
    moved = np.maximum(
        abs(own.mean.reshape(shape) - means), abs(own.deviation[:, None] - deviation)
    )
    return bool((moved <= 1e-6 * deviation + 1e-7 * np.abs(means)).all())
