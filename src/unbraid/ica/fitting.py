"""A whole fit: from checked recordings, by way of a count and a solver, to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import warn
from unbraid._ranks import from_first_rank
from unbraid.data import Pairs, Recordings
from unbraid.data.recordings import row_weights, starts
from unbraid.data.spool import stacked
from unbraid.ica import odd_channels, pairing
from unbraid.ica.choice import Measures, choose, measure
from unbraid.ica.counting import count_factors
from unbraid.ica.embedding import Embedding, MultiscaleEmbedding
from unbraid.ica.fingerprint import Fingerprint, Landmarks
from unbraid.ica.frames.inputs import FAST_PIXELS
from unbraid.ica.intake import Intake, completed
from unbraid.ica.model import FittedModel, Training
from unbraid.ica.order import rows_that_show_order
from unbraid.ica.settings import Settings
from unbraid.ica.smoothed import check_counts, looks_like_counts
from unbraid.ica.solvers import Solvers
from unbraid.ica.solvers.problem import THE_DATA, Context, Problem, Side, Solution, check_rank
from unbraid.ica.uses.calibration import fit_monitor
from unbraid.ica.uses.decoder import Decoder
from unbraid.ica.uses.sensors import SensorLimits
from unbraid.preprocessing import FrameScaling, Preprocessing, Scaling
from unbraid.preprocessing.frames import shrink_to
from unbraid.stats.rings import find_rings
from unbraid.stats.time_scales import Autocorrelation
from unbraid.training import default_torch_state


@default_torch_state()
def fit_in_time(
    settings: Settings, data: Recordings, solvers: Solvers, context: Context
) -> FittedModel:
    if settings.features == "counts":
        check_counts(data)
    intakes, sensors, is_counts, complete = [], None, False, data
    if data.arrays[0].ndim == 2:
        is_counts = settings.features == "counts" or (
            settings.features is None and looks_like_counts(data)
        )
        in_time, centres = not settings.asks_for_single_rows, settings.centres_recordings
        intakes = [from_first_rank(Intake.fit(data, in_time, centres, is_counts))]
        sensors, complete = SensorLimits.fit(data, is_counts), intakes[0].completed(data)
    kept = pairing.unbroken(complete, settings.shortest_lag, settings.window)
    pairing.warn_of_losses(complete, kept, settings.shortest_lag + settings.window)
    model = _fit_unbroken(settings, kept, is_counts, solvers, context)
    monitor = model.monitor and replace(model.monitor, sensors=sensors)
    units = data.units if any(data.units or ()) else None
    return replace(
        model, intakes=intakes, monitor=monitor, longest_step=data._longest_step, units=units
    )


def _fit_unbroken(
    settings: Settings, data: Recordings, is_counts: bool, solvers: Solvers, context: Context
) -> FittedModel:
    sample, pairs = pairing.pairs_in_time(data, settings.lags, settings.window, settings.widths[0])
    problem = Problem(settings, _sides(settings, {THE_DATA: sample}, pairs), pairs, context, data)
    channels = problem.sides[0].steps.scaling
    if not isinstance(channels, Scaling) or not (
        settings.has_small_steps or settings.asks_for_filters
    ):
        return _fit_as_given(problem, solvers)

    rows = pairing.multiscale_rows(data, settings.rows_of_a_pair)
    plan = from_first_rank(solvers.multiscale.planner.plan(settings, rows, channels, is_counts))
    problem = _counted(problem._replace(plan=plan), solvers)
    measures = from_first_rank(measure(problem))
    name = _as_allowed(choose(measures), settings)
    if name == "multiscale" and plan.kind != "power":
        check_rank(problem.sides[0], problem.settings, measures.linear)
    solution = getattr(solvers, name).solve(problem, settings.max_steps)
    return _finished(problem, solution, solvers, name, measures)


@default_torch_state()
def fit_pairs(
    settings: Settings,
    named: dict[str, Recordings],
    solvers: Solvers,
    context: Context,
) -> FittedModel:
    """``named`` holds the rows of each modality, under its name in messages."""
    tables = [data for data in named.values() if data.arrays[0].ndim == 2]
    intakes = [from_first_rank(Intake.fit(data, False, False, False)) for data in tables]
    intakes = intakes if len(tables) == len(named) else []
    whole, pairs = pairing.given_pairs(completed(intakes, list(named.values())))
    sides = _sides(settings, dict(zip(named, whole, strict=True)), pairs)
    model = _fit_as_given(Problem(settings, sides, pairs, context, sides[0].data), solvers)
    return replace(model, intakes=intakes)


@default_torch_state()
def refit(
    settings: Settings,
    sides: Sequence[Recordings],
    pairs: Pairs | None,
    like: FittedModel,
    solvers: Solvers,
    context: Context,
) -> Embedding:
    """By the same solver and kind of features, on complete rows: in time, or in explicit ``pairs``.
    Its factors have no particular scale, order or sign."""
    data = sides[0]
    if pairs is None:
        data = pairing.unbroken(data, settings.shortest_lag, settings.window)
        sample, pairs = pairing.pairs_in_time(
            data, settings.lags, settings.window, settings.widths[0]
        )
        sides = [sample]
    named = {f"side {number}": one for number, one in enumerate(sides)}
    problem = Problem(settings, _sides(settings, named, pairs), pairs, context, data)
    if like.solver == "multiscale":
        channels = problem.sides[0].steps.scaling
        assert isinstance(channels, Scaling)
        rows = pairing.multiscale_rows(data, settings.rows_of_a_pair)
        plan = solvers.multiscale.planner.plan(
            replace(settings, features=like.kind), rows, channels, like.kind == "counts"
        )
        problem = problem._replace(plan=plan)
    solvers = replace(solvers, exact=solvers.exact.as_for(like.embedding))
    return getattr(solvers, like.solver).solve(problem, settings.max_steps).embedding


def _fit_as_given(problem: Problem, solvers: Solvers) -> FittedModel:
    """For explicit pairs, frames, and encoders that expect the rows as they are."""
    problem = _counted(problem, solvers)
    name = _as_allowed("exact", problem.settings)
    solution = getattr(solvers, name).solve(problem, problem.settings.max_steps)
    return _finished(problem, solution, solvers, name, None)


def _as_allowed(name: str, settings: Settings) -> str:
    """That solver, or the nearest that the arguments leave."""
    if settings.asks_for_filters:
        return "multiscale"
    if name == "exact" and settings.encoder == "linear":
        return "linear"
    return "exact" if name == "linear" and (settings.box or settings.encoder == "fast") else name


def _sides(settings: Settings, named: dict[str, Recordings], pairs: Pairs) -> list[Side]:
    """Each modality with its scaling, after the checks that warn of odd data."""
    for data in named.values():
        odd_channels.warn_if_turned(data)
    pairing.check_enough(pairs)
    sides = []
    for name, data in named.items():
        if data.arrays[0].ndim == 2:
            scaling: Scaling | FrameScaling = Scaling.fit(data)
            assert isinstance(scaling, Scaling)
            odd_channels.warn_of_odd_channels(
                data, scaling, f" in {name}" if len(named) > 1 else ""
            )
        else:
            is_fast = settings.preset == "fast"
            scaling = FrameScaling.fit(
                data, shrink_to(data.arrays[0].shape[1:], FAST_PIXELS) if is_fast else 1
            )
        sides.append(Side(name, data, Preprocessing(scaling, settings.window)))
    return sides


def _counted(problem: Problem, solvers: Solvers) -> Problem:
    """With the number of factors filled in."""
    if (settings := problem.settings).n_components:
        return problem
    count = count_factors(problem, solvers.exact)
    betas = settings.betas and settings.betas * count
    return problem._replace(settings=replace(settings, n_components=count, betas=betas))


def _finished(
    problem: Problem,
    solution: Solution,
    solvers: Solvers,
    name: str,
    measures: Measures | None,
) -> FittedModel:
    """Add what is fitted once the factors are known."""
    settings, data, channels = problem.settings, solution.data, problem.sides[0].steps.scaling
    embedding, factors, order = _in_standard_form(solution, channels, problem.pairs.ordered)
    steps, decoder, monitor, enough = embedding.steps[0], None, None, None
    if isinstance(channels, Scaling):
        n_steps = (
            0
            if solution.is_linear
            else min(solvers.decoder_steps, settings.max_steps or solvers.decoder_steps)
        )
        decoder = Decoder.fit(data, channels, factors, n_steps, problem.context.rng)
        monitor = fit_monitor(embedding, decoder, data)
        enough = rows_that_show_order(data, channels) if embedding.reach > 1 else None
    history = [
        {k: v for k, v in check._asdict().items() if k != "total"} for check in solution.history
    ]
    betas = np.array(embedding.critic.criterion.beta)[order].tolist()
    return FittedModel(
        embedding=embedding,
        solver=name,
        lag=_lag(settings, embedding),
        period=data.period if problem.pairs.ordered else None,
        candidates=_candidates(name, steps, problem, measures),
        training=Training(
            betas,
            solution.bits,
            solution.is_linear,
            solution.batch_size,
            solution.weight_decay,
            history,
        ),
        fingerprint=Fingerprint.of(steps, steps.features(data, lazily=True)),
        landmarks=_landmarks(embedding, data, problem.pairs),
        rings=from_first_rank(find_rings(factors)),
        decoder=decoder,
        monitor=monitor,
        rows_that_show_order=enough,
    )


def _landmarks(embedding: Embedding, data: Recordings, pairs: Pairs) -> Landmarks | None:
    if not pairs.ordered:
        return None
    if isinstance(embedding, MultiscaleEmbedding):
        pairs = Pairs.of(data, (1, 1), 1)
    return Landmarks.of(embedding.steps[0], data, embedding.as_the_fit_split(data, pairs)[2])


def _lag(settings: Settings, embedding: Embedding) -> tuple[int, int]:
    """Between the middles of a pair's narrowest windows, with a warning if it is too short."""
    low, high = settings.lags
    reach = settings.widths[0] + settings.window - 1
    if isinstance(embedding, MultiscaleEmbedding):
        if low < reach:
            warn(f"A past and its future share no row, so the lag is raised from {low} to {reach}.")
        low, high = (gap + reach - 1 for gap in embedding.gap)
    elif low < reach:
        warn(
            f"At lag {low}, a pair's two windows of {reach} rows overlap, so even noise will look "
            f"slow and score well. Use a lag of at least {reach}."
        )
    return low, high


def _candidates(
    name: str, steps: Preprocessing, problem: Problem, measures: Measures | None
) -> list[dict[str, Any]]:
    """The rows of `candidates_`: each solver with the measure that speaks for it."""
    rows: dict[str, tuple[str, int, float | None]] = {name: (steps.kind, steps.smoothing, None)}
    if measures is not None and (plan := problem.plan) and not problem.settings.asks_for_filters:
        width = steps.smoothing if name == "multiscale" else plan.best_width
        rows = {
            "linear": ("levels", 1, measures.linear),
            "exact": ("levels", 1, measures.nonlinear),
            "multiscale": (plan.kind, width, plan.agreement),
        }
    return [
        {
            "method": method,
            "features": kind,
            "smoothing": width,
            "score": score,
            "chosen": method == name,
        }
        for method, (kind, width, score) in rows.items()
    ]


def _in_standard_form(
    solution: Solution, channels: Scaling | FrameScaling, in_time: bool
) -> tuple[Embedding, np.ndarray, Sequence[int]]:
    """Zero mean, unit variance, slowest first, and a sign that does not depend on the seed. Returns
    that embedding, its factors, and the column of the solution that each was."""
    embedding, data = solution.embedding, solution.data
    factors = embedding.factors(data)
    n_rows, weights = len(factors), row_weights(data)
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    chunks = [(shares[rows, None], factors[rows]) for rows in row_chunks(*factors.shape)]
    mean = np.sum([(share * chunk).sum(0) for share, chunk in chunks], 0)
    variance = np.sum([(share * np.square(chunk - mean)).sum(0) for share, chunk in chunks], 0)
    deviation = np.sqrt(variance).clip(min=1e-12)
    # By the time scales that the diagnosis shows. Those that outlast the recordings come first.
    scales = Autocorrelation(factors, starts(data)).time_scales() if in_time else 0 * mean
    order = np.lexsort([-solution.slowness, -np.nan_to_num(scales, nan=np.inf)])
    # Each factor rises with the channel that it is most correlated with. A rule on its own
    # distribution, such as positive skew, would be a coin toss for every symmetric factor.
    plain, is_power = Preprocessing(channels), embedding.steps[0].kind == "power"
    rows = np.arange(0, n_rows, 1 + n_rows * plain.width // 2**24)
    products = np.zeros((plain.width, len(mean)))
    for chunk in row_chunks(len(rows), plain.width):
        scaled = plain.scaled(data, rows[chunk]).double().numpy()
        products += (np.abs(scaled) if is_power else scaled).T @ (factors[rows[chunk]] - mean)
    strongest = products[np.abs(products).argmax(0), np.arange(len(mean))]
    gains = np.where(strongest < 0, -1, 1) / deviation
    centre = np.linalg.solve(embedding.readout.T, mean)
    readout = np.ascontiguousarray((embedding.readout * gains)[:, order])
    standard = stacked(((one - mean) * gains)[:, order].astype(np.float32) for _, one in chunks)
    return replace(embedding, centre=centre, readout=readout), standard, order.tolist()
