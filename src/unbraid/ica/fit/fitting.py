"""Following one recipe, from preprocessed recordings to a model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._ranks import from_first_rank
from unbraid.data import Pairs, Recordings
from unbraid.data.recordings import row_weights, starts
from unbraid.ica._inputs import inputs_of
from unbraid.ica._model import FactorModel
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._time_scales import Autocorrelation
from unbraid.ica.fit import budget, recipes
from unbraid.ica.fit.objective import Objective
from unbraid.ica.fit.settings import LINEAR, Method, Settings
from unbraid.ica.fit.state import Side, State
from unbraid.ica.frames.inputs import FrameInputs
from unbraid.preprocessing import FrameScaling
from unbraid.training import Callbacks, Progress, private_torch_seed, quickest_type


class FitContext(NamedTuple):
    """The device, the random generator and the callbacks of one fit."""

    device: torch.device
    rng: np.random.Generator
    callbacks: Callbacks


class Fit(NamedTuple):
    model: FactorModel
    betas: np.ndarray  # in the order of the output
    bits: float  # on the held-out pairs
    history: list[Progress]
    batch_size: int
    weight_decay: float
    is_linear: bool
    factors: np.ndarray  # of the rows of the first modality


def fit_model(
    settings: Settings, method: Method, sides: Sequence[Side], pairs: Pairs, context: FitContext
) -> Fit:
    """``sides`` holds one modality, or two whose rows the pairs count one after the other."""
    steps = settings.max_steps or (
        budget.denoising_steps(len(pairs), sides[0].steps.smoothing)
        if method == Method.DENOISING
        else None
    )
    state = first_state(settings, method, sides, pairs, context, steps)
    recipe = recipes.FRAMES if state.objective.has_frames else recipes.RECIPES[method]
    seed = state.generator.initial_seed()
    with nullcontext() if settings.preset else private_torch_seed(seed, context.device):
        return _finished(recipes.follow(recipe, state))


def first_state(
    settings: Settings,
    method: Method,
    sides: Sequence[Side],
    pairs: Pairs,
    context: FitContext,
    steps: int | None = None,
    holds_out: bool = True,
) -> State:
    """The state before the first stage. ``steps`` replaces the automatic budget."""
    if method in LINEAR:
        settings = replace(settings, encoder="linear")
    sides = [prepared(side, settings) for side in sides]
    if method == Method.DENOISING:
        # Stretching makes up for pairs that are too close, which dropout sees to.
        size = settings.batch_size or budget.denoising_batch_size(len(pairs))
        settings = replace(settings, batch_size=size, without=settings.without | {"stretching"})
    elif settings.preset:  # a user's encoder expects their channels, and dropout needs channels
        sides = [side.whitened() for side in sides]
    inputs = [inputs_of(side.steps, side.features, context.device) for side in sides]
    if settings.preset:
        quick = quickest_type(context.device)
        inputs = [replace(i, dtype=quick) if isinstance(i, FrameInputs) else i for i in inputs]
    inputs[1:] = [replace(second, start=len(pairs)) for second in inputs[1:]]
    has_frames = any(isinstance(one, FrameInputs) for one in inputs)
    batch_size = settings.batch_size or (
        budget.batch_size_on_frames(len(pairs))
        if has_frames
        else budget.auto_batch_size(len(pairs), settings.n_components)
    )
    objective = Objective(inputs, pairs, batch_size, settings.without, context.rng, holds_out)
    generator = torch.Generator().manual_seed(int(context.rng.integers(2**63)))
    return State.first(settings, method, sides, objective, generator, context.callbacks, steps)


def prepared(side: Side, settings: Settings) -> Side:
    """The side with its whitening fitted. It is an error if its rank is below the number of
    factors."""
    if side.whitening is not None:
        return side
    side, rank = with_whitening(side, settings)
    if rank == 0:
        is_film = isinstance(side.steps.scaling, FrameScaling)
        cause = "its frames are all the same" if is_film else "it has rank 0. Give other channels"
        raise InputError(f"Nothing varies in {side.name}: {cause}.{_of_precision(side)}")
    if rank < settings.n_components:
        raise InputError(
            f"{settings.n_components} factors were asked for, but {side.name} has rank {rank} "
            f"(n_features = {len(side.steps.scaling.mean)}, window = {settings.window}). Ask for "
            f"at most that many, or use more channels or a longer window.{_of_precision(side)}"
        )
    return side


def _of_precision(side: Side) -> str:
    """A remark, if rounding hides the variation, as in float32 under an offset of a million."""
    scaling, dtype = side.steps.scaling, side.features.arrays[0].dtype
    if isinstance(scaling, FrameScaling) or dtype.kind != "f":
        return ""
    rounding = float(np.finfo(dtype).eps) * np.abs(scaling.mean)
    if not (rounding > 0.01 * scaling.deviation)[scaling.deviation > 0].any():
        return ""
    return (
        f" The precision of {dtype} is too low here: beside an offset of "
        f"{np.abs(scaling.mean).max():.3g} it rounds to steps of up to {rounding.max():.1g}. Take "
        "the offset away before the values are stored in that type, or keep them in float64."
    )


def with_whitening(side: Side, settings: Settings) -> tuple[Side, int]:
    """The side with its whitening fitted, and its rank. Frames for a network are not whitened, and
    their number of pixels stands for the rank."""
    scaling = side.steps.scaling
    if isinstance(scaling, FrameScaling) and settings.preset != "linear":
        return side, max(len(scaling.mean), settings.n_components) * int(scaling.deviation.any())
    steps, rank = from_first_rank(side.steps.whitened(side.features, max(1, settings.n_components)))
    return side._replace(steps=replace(steps, maps=()), whitening=steps.whitening), rank


def _finished(state: State) -> Fit:
    critic, objective = state.critic, state.objective
    bits = objective.evaluate(critic)[0]
    last_rotation = np.eye(state.settings.n_components) if state.readout is None else state.readout
    sample = objective.halves(critic)
    objective.sides.clear()  # frees the inputs
    steps = [side.steps for side in state.sides]
    model = FactorModel(
        steps, state.architectures, critic.cpu().eval(), np.zeros(len(last_rotation)), last_rotation
    )
    features = state.sides[0].features
    model, order = _in_standard_form(model, features, sample, objective.training.ordered)
    betas = np.array(critic.criterion.beta)[order]
    decay = state.schedule.weight_decay if state.schedule else 0.0
    training = state.trainer.history, objective.batch_size, decay
    return Fit(model, betas, bits, *training, state.is_linear, model.factors(features))


def _in_standard_form(
    model: FactorModel, features: Recordings, sample: _axes.Halves, in_time: bool
) -> tuple[FactorModel, np.ndarray]:
    """Zero mean, unit variance, slowest first, and a sign that does not depend on the seed."""
    factors = model.factors(features)
    n_rows, weights = len(factors), row_weights(features)
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    chunks = [(shares[rows, None], factors[rows]) for rows in row_chunks(*factors.shape)]
    mean = np.sum([(share * chunk).sum(0) for share, chunk in chunks], 0)
    variance = np.sum([(share * np.square(chunk - mean)).sum(0) for share, chunk in chunks], 0)
    deviation = np.sqrt(variance).clip(min=1e-12)
    slowness = _axes.correlations(*(half @ model.readout for half in sample))
    # By the time scales that the diagnosis shows. Those that outlast the recordings come first.
    scales = Autocorrelation(factors, starts(features)).time_scales() if in_time else 0 * slowness
    order = np.lexsort([-slowness, -np.nan_to_num(scales, nan=np.inf)])
    # Each factor rises with the channel that it is most correlated with. A rule on its own
    # distribution, such as positive skew, would be a coin toss for every symmetric factor.
    channels = replace(model.steps[0], window=1)
    products = np.zeros((channels.width, len(mean)))
    for chunk in row_chunks(n_rows, len(products)):
        scaled = channels.scaled(features, np.arange(chunk.start, chunk.stop))
        products += scaled.double().numpy().T @ (factors[chunk] - mean)
    strongest = products[np.abs(products).argmax(0), np.arange(len(mean))]
    readout = model.readout * np.where(strongest < 0, -1, 1) / deviation
    centre = np.linalg.solve(model.readout.T, mean)
    return replace(model, centre=centre, readout=np.ascontiguousarray(readout[:, order])), order
