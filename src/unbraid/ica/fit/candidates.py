"""The candidates at each width, fitted on the same rows and scored on the same held-out ones."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unbraid._ranks import from_first_rank
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import starts
from unbraid.ica.fit import pairing, recipes
from unbraid.ica.fit.features import fit_features, per_channel
from unbraid.ica.fit.fitting import Fit, FitContext, first_state, fit_model, prepared
from unbraid.ica.fit.ranking import (
    QUERY_ROWS,
    REFERENCE_ROWS,
    ChannelPrediction,
    Embed,
    Measurements,
)
from unbraid.ica.fit.settings import LINEAR, Method, Settings
from unbraid.ica.fit.stages.linear import linear_weights
from unbraid.ica.fit.state import THE_DATA, Side
from unbraid.preprocessing import Scaling

TRIAL_STEPS = 450


@dataclass(frozen=True, eq=False)
class Candidate:
    method: Method
    features: str
    width: int
    measurements: Measurements | None = (
        None  # this and the measures are empty for one that had no rival
    )
    score: float = math.nan  # at its own width
    bits: float = math.nan
    visits: float = math.nan  # how many time scales of its slowest factor the data spans
    fit: Fit | None = None  # if it has been through its whole recipe already
    explained: tuple[float, float] = math.nan, math.nan  # with nothing hidden: by it, and by PCA


class Trials:
    """Fits and scores candidates. All are scored on the held-out blocks of the narrowest width, and
    wider ones train on no row of those."""

    def __init__(
        self,
        settings: Settings,
        data: Recordings,
        channels: Scaling,
        features: str,
        widths: Sequence[int],
        share: float,
        context: FitContext,
    ) -> None:
        """``widths`` are those that will surely be tried, and ``share`` is held out."""
        self._settings, self._channels, self._context = settings, channels, context
        self.features, self.n_components, narrowest = features, settings.n_components, widths[0]
        sizes = settings.window, narrowest, per_channel(features, narrowest)
        self._data, self._pairs = pairing.pairs_in_time(data, settings.lag_at(narrowest), *sizes)
        self._held_out, rng = self._pairs.split(share)[1], np.random.default_rng(0)
        self._queries = self._held_out.sample(QUERY_ROWS, rng).second
        self._reference = self._training_pairs(widths[-1]).sample(REFERENCE_ROWS, rng).second
        self._predictions: dict[int, ChannelPrediction] = {}
        self._latest: tuple[tuple[str, int], Side] | None = None

    def plain(self, features: str) -> Candidate:
        """The plain network as a candidate. It is fitted in full, so that it need not be fitted
        again if it wins."""
        side = self._side(features, 1)
        context = self._context._replace(rng=deepcopy(self._context.rng))
        fit = fit_model(self._settings, Method.PLAIN, [side], self._pairs, context)
        (steps,) = fit.model.steps
        is_same = features == self.features
        prediction = self._prediction(1) if is_same else self._new_prediction(side, 1)

        def embed(lines: Tensor) -> Tensor:
            return fit.model.critic(steps.project(lines), 0)

        strongest = steps.whitening.projection[:, : self._settings.n_components]
        held = from_first_rank(
            [prediction.explained(one) for one in (embed, lambda x: x @ strongest)]
        )
        candidate = self._candidate(Method.PLAIN, 1, *prediction.measurements(embed))
        return replace(candidate, features=features, fit=fit, explained=(held[0], held[1]))

    def at(self, width: int, methods: Sequence[Method]) -> list[Candidate]:
        """The linear candidates at this width, and a briefly trained denoising network."""
        side, training = self._side(self.features, width), self._training_pairs(width)
        linear, count = [one for one in methods if one in LINEAR], self._settings.n_components
        embeds: dict[Method, Embed] = {
            method: partial(torch.matmul, other=weights)
            for method, weights in zip(
                linear, linear_weights(side, training, linear, count), strict=True
            )
        }
        if Method.DENOISING in methods:
            embeds[Method.DENOISING] = self._denoising(side, training)
        found = self._prediction(width).measurements(*embeds.values()) if embeds else []
        return [
            self._candidate(one, width, measurements)
            for one, measurements in zip(embeds, found, strict=True)
        ]

    def score(self, candidate: Candidate, width: int) -> float:
        """The candidate's R² for the hidden features of this width, which need not be its own."""
        assert candidate.measurements is not None
        return from_first_rank(self._prediction(width).score(candidate.measurements))

    def _candidate(self, method: Method, width: int, measurements: Measurements) -> Candidate:
        visits = len(self._pairs) / self._settings.lag_at(width)[0] / measurements.time_scale
        measures = from_first_rank(
            (self._prediction(width).score(measurements), measurements.bits, visits)
        )
        return Candidate(method, self.features, width, measurements, *measures)

    def _prediction(self, width: int) -> ChannelPrediction:
        if width not in self._predictions:
            self._predictions[width] = self._new_prediction(self._side(self.features, width), width)
        return self._predictions[width]

    def _new_prediction(self, side: Side, width: int) -> ChannelPrediction:
        edges, rows = starts(self._data), self._queries
        beginnings = edges[np.searchsorted(edges, rows, side="right") - 1]
        partners = np.maximum(rows - self._settings.lag_at(width)[0], beginnings)
        return ChannelPrediction(side, self._reference, Batch(partners, rows))

    def _side(self, kind: str, width: int) -> Side:
        """Only the latest is kept, for the features can be as large as the data."""
        if self._latest is None or self._latest[0] != (kind, width):
            self._latest, settings = None, self._settings
            made = fit_features(self._data, self._channels, kind, width, settings.window)
            self._latest = (kind, width), prepared(Side(THE_DATA, *made), settings)
        return self._latest[1]

    def _training_pairs(self, width: int) -> Pairs:
        reach = width + self._settings.window - 1
        pairs = Pairs.of(self._data, self._settings.lag_at(width), reach)
        return pairs.clear_of(self._held_out.second)

    def _denoising(self, side: Side, training: Pairs) -> Embed:
        settings, context = self._settings, self._context
        callbacks = context.callbacks.under_stage_name("candidates")
        context = FitContext(context.device, deepcopy(context.rng), callbacks)
        steps = min(TRIAL_STEPS, settings.max_steps or TRIAL_STEPS)
        # Its own checks decide nothing, so they may as well be on pairs that it trains on.
        state = first_state(settings, Method.DENOISING, [side], training, context, steps, False)
        critic = recipes.follow(recipes.TRIAL, state).critic.cpu().eval()

        def embed(lines: Tensor) -> Tensor:
            return critic(lines, 0)

        return embed
