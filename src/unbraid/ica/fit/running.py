"""A whole fit: from checked recordings, by way of the choice of a candidate, to a model."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from unbraid._ranks import from_first_rank
from unbraid.data import Pairs, Recordings
from unbraid.ica import _data_checks
from unbraid.ica._fingerprint import Fingerprint
from unbraid.ica.analysis._rings import Ring, find_rings
from unbraid.ica.fit import pairing
from unbraid.ica.fit.candidates import Candidate
from unbraid.ica.fit.choosing import Choice, choose
from unbraid.ica.fit.counting import count_factors
from unbraid.ica.fit.counting_shared import count_shared_factors
from unbraid.ica.fit.features import check_counts, fit_features, per_channel
from unbraid.ica.fit.fitting import Fit, FitContext, fit_model
from unbraid.ica.fit.scan import scan
from unbraid.ica.fit.settings import UNSMOOTHED, Settings
from unbraid.ica.fit.state import THE_DATA, Side
from unbraid.ica.frames.inputs import FAST_PIXELS
from unbraid.ica.uses import _decoder
from unbraid.ica.uses._decoder import Decoder
from unbraid.ica.uses._single_rows import SingleRows
from unbraid.preprocessing import FrameScaling, Preprocessing, Scaling
from unbraid.preprocessing.frames import shrink_to
from unbraid.training import default_torch_state

FEW_CHANNELS = 12  # as many as the count by training first tries


class Result(NamedTuple):
    fit: Fit
    lag: tuple[int, int]
    candidates: list[dict[str, Any]]  # the rows of `candidates_`
    fingerprint: Fingerprint
    rings: list[Ring]
    single_rows: SingleRows | None  # for a model that smooths
    decoder: Decoder | None  # for all but frames


@default_torch_state()
def fit_in_time(settings: Settings, data: Recordings, context: FitContext) -> Result:
    if settings.features == "counts":
        check_counts(data)
    data = pairing.unbroken(data, settings.shortest_lag, settings.window, settings.gaps)
    narrowest = settings.widths[0]
    sample, pairs = pairing.pairs_in_time(
        data, settings.lag_at(narrowest), settings.window, narrowest
    )
    if (settings.widths, settings.features, len(settings.methods)) == (UNSMOOTHED, "levels", 1):
        return fit_as_given(settings, {THE_DATA: sample}, pairs, context)
    _data_checks.warn_if_turned(sample)
    pairing.check_enough(pairs)
    channels = _scaling(sample, "")
    found = from_first_rank(scan(settings, sample, channels))

    def at(kind: str, width: int) -> tuple[Recordings, Side, Pairs]:
        sizes = settings.window, width, per_channel(kind, width)
        rows, pairs = pairing.pairs_in_time(data, settings.lag_at(width), *sizes)
        features, steps = fit_features(rows, channels, kind, width, settings.window)
        return rows, Side(THE_DATA, features, steps), pairs

    # A few unsmoothed channels are too few to tell what they share from what each has alone.
    is_few = found.widths[0] == 1 and len(channels.mean) < FEW_CHANNELS
    if not settings.n_components and (found.is_noiseless or is_few):
        _, side, pairs = at(settings.features or "levels", 1)
        settings = _counted(settings, [side], pairs, context)
    elif not settings.n_components:
        _, side, pairs = at(found.features, found.peak)
        settings = _with_count(settings, from_first_rank(count_shared_factors(side, pairs)))

    choice = choose(settings, data, channels, found, context)
    winner = choice.winner
    rows, side, pairs = at(winner.features, winner.width)
    fit = winner.fit or fit_model(settings, winner.method, [side], pairs, context)
    return _result(settings, choice, fit, rows, side, channels, context.rng)


@default_torch_state()
def fit_as_given(
    settings: Settings, named: dict[str, Recordings], pairs: Pairs, context: FitContext
) -> Result:
    """Fit the rows as they are, with no search for smoothing or method. ``named`` holds the
    recordings of each modality, under its name in messages."""
    for data in named.values():
        _data_checks.warn_if_turned(data)
    pairing.check_enough(pairs)
    sides = []
    for name, data in named.items():
        if data.arrays[0].ndim == 2:
            steps = Preprocessing(_scaling(data, f" in {name}" if len(named) > 1 else ""))
        else:
            is_fast = settings.preset == "fast"
            shrink = shrink_to(data.arrays[0].shape[1:], FAST_PIXELS) if is_fast else 1
            steps = Preprocessing(FrameScaling.fit(data, shrink))
        sides.append(Side(name, data, replace(steps, window=settings.window)))
    if not settings.n_components:
        settings = _counted(settings, sides, pairs, context)
    only = Candidate(settings.methods[0], "levels", 1)
    fit = fit_model(settings, only.method, sides, pairs, context)
    first = sides[0]
    return _result(settings, Choice(only, {}), fit, first.features, first, None, context.rng)


def _scaling(data: Recordings, where: str) -> Scaling:
    scaling = Scaling.fit(data)
    _data_checks.warn_of_odd_channels(data, scaling, where)
    return scaling


def _counted(
    settings: Settings, sides: Sequence[Side], pairs: Pairs, context: FitContext
) -> Settings:
    """The settings with the number of factors filled in. Counting uses a copy of the generator, so
    the fit is the same as if that number had been given."""
    context = context._replace(rng=deepcopy(context.rng))
    return _with_count(settings, count_factors(settings, sides, pairs, context))


def _with_count(settings: Settings, count: int) -> Settings:
    return replace(settings, n_components=count, betas=settings.betas and settings.betas * count)


def _result(
    settings: Settings,
    choice: Choice,
    fit: Fit,
    data: Recordings,
    side: Side,
    channels: Scaling | None,
    rng: np.random.Generator,
) -> Result:
    """Add what is fitted once the factors are known: the decoder, the rings and the fallback for
    single rows. ``side`` has the features of ``data``."""
    candidates = [
        {
            "method": str(one.method),
            "features": one.features,
            "smoothing": one.width,
            "score": choice.scores.get(one),
            "chosen": one is choice.winner,
        }
        for one in choice.scores or [choice.winner]
    ]
    steps, factors, single_rows, decoder = fit.model.steps[0], fit.factors, None, None
    if channels is not None and steps.smoothing > 1:
        single_rows = SingleRows.fit(data, channels, factors, settings.max_steps, rng)
    if isinstance(steps.scaling, Scaling):
        # A fit that was told to be brief gets a brief decoder.
        n_steps = min(_decoder.STEPS, settings.max_steps or _decoder.STEPS) * (not fit.is_linear)
        decoder = Decoder.fit(data, side.features, steps, factors, n_steps, rng)
    lag, fingerprint = settings.lag_at(choice.winner.width), Fingerprint.of(steps, side.features)
    rings = from_first_rank(find_rings(factors))
    return Result(fit, lag, candidates, fingerprint, rings, single_rows, decoder)
