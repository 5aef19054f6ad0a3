"""From checked recordings to a fitted model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._frames import Recording
from unbraid._ranks import agreed
from unbraid.ica import _axes
from unbraid.ica._budget import auto_batch_size
from unbraid.ica._critic import Critic
from unbraid.ica._encoders import build_encoders, check_encoder, choose_architecture
from unbraid.ica._frame_frontend import (
    FAST_PIXELS,
    AnyFrontend,
    FrameFrontend,
    FrameInputs,
    shrink_to,
)
from unbraid.ica._frontend import Frontend
from unbraid.ica._model import FactorModel
from unbraid.ica._objective import Objective
from unbraid.ica._recipe import Recipe
from unbraid.ica._settings import Settings
from unbraid.sampling import Joined, Pairs
from unbraid.training import Progress, Watch, plain_torch, private_torch_seed, quickest_type


class Side(NamedTuple):
    """The data of one modality."""

    name: str  # in messages
    recordings: Sequence[Recording]
    frontend: AnyFrontend  # standardising


def standardising(recordings: Sequence[Recording], settings: Settings) -> AnyFrontend:
    if recordings[0].ndim == 2:
        return Frontend.standardising(recordings, settings.window)
    is_fast = settings.encoder == "fast"
    shrink = shrink_to(recordings[0].shape[1:], FAST_PIXELS) if is_fast else 1
    return FrameFrontend.standardising(recordings, settings.window, shrink)


class Fit(NamedTuple):
    model: FactorModel
    betas: np.ndarray  # in the order of the output
    bits: float  # on the held-out pairs
    history: list[Progress]
    batch_size: int
    weight_decay: float
    is_linear: bool


@plain_torch()
def fit_model(
    settings: Settings,
    sides: Sequence[Side],
    pairs: Pairs,
    device: torch.device,
    rng: np.random.Generator,
    watch: Watch,
) -> Fit:
    """``sides`` holds one modality, or two whose rows the pairs count one after the other."""
    preset = settings.encoder if isinstance(settings.encoder, str) else None
    frontends = agreed([_prepared(side, settings, preset) for side in sides])
    objective = make_objective(settings, sides, frontends, pairs, device, rng)
    inputs = objective.sides
    seed = int(rng.integers(2**63))
    generator = torch.Generator().manual_seed(seed)
    recipe = Recipe(settings, objective, generator, watch)
    # Two modalities have no steps within either, which is what a straightener learns from.
    plain = frontends[0] if preset and len(sides) == 1 else None
    if isinstance(plain, Frontend) and (straightener := recipe.straighten()) is not None:
        frontends = [replace(plain, straightener=straightener.cpu())]
        inputs.clear()  # frees the old table first
        inputs.append(frontends[0].inputs(sides[0].recordings, device))

    architectures = [
        choose_architecture(preset, one.shape, settings.n_components, len(pairs)) for one in inputs
    ]
    with nullcontext() if preset else private_torch_seed(seed, device):
        own = () if preset else settings.encoder
        encoders = [e.to(device) for e in build_encoders(architectures, own, generator)]
        for at, encoder in enumerate(encoders):
            check_encoder(encoder, inputs[at](objective.sample[at][:8]), settings.n_components)
        critic = recipe.fit(encoders)
    bits = objective.evaluate(critic)[0]
    turn = _turn_round_axes(critic, objective, settings)
    sample = objective.halves(critic)
    inputs.clear()
    model = FactorModel(frontends, architectures, critic.cpu().eval(), np.zeros(len(turn)), turn)
    model, order = _in_standard_form(model, sides[0].recordings, sample)
    betas = np.array(critic.criterion.beta)[order]
    history = recipe.trainer.history
    return Fit(
        model, betas, bits, history, objective.batch_size, recipe.weight_decay, recipe.is_linear
    )


def make_objective(
    settings: Settings,
    sides: Sequence[Side],
    frontends: Sequence[AnyFrontend],
    pairs: Pairs,
    device: torch.device,
    rng: np.random.Generator,
) -> Objective:
    inputs = [
        one.inputs(side.recordings, device) for one, side in zip(frontends, sides, strict=True)
    ]
    if isinstance(settings.encoder, str):
        quick = quickest_type(device)
        inputs = [replace(i, dtype=quick) if isinstance(i, FrameInputs) else i for i in inputs]
    inputs[1:] = [replace(second, start=len(pairs)) for second in inputs[1:]]
    has_frames = any(isinstance(one, FrameFrontend) for one in frontends)
    batch_size = settings.batch_size or auto_batch_size(len(pairs), has_frames)
    return Objective(inputs, pairs, batch_size, settings.without, rng)


def _prepared(side: Side, settings: Settings, preset: str | None) -> AnyFrontend:
    if isinstance(side.frontend, FrameFrontend):
        if not side.frontend.deviation.any():
            raise InputError(f"Nothing varies in {side.name}: its frames are all the same.")
        return side.frontend
    whitening, rank = side.frontend.whitening(side.recordings, settings.n_components)
    if rank == 0:
        raise InputError(f"Nothing varies in {side.name}: it has rank 0. Give other channels.")
    if rank < settings.n_components:
        raise InputError(
            f"{settings.n_components} factors were asked for, but {side.name} has rank {rank} "
            f"(n_features = {len(side.frontend.mean)}, window = {settings.window}). Ask for at "
            "most that many, or use more channels or a longer window."
        )
    return whitening if preset else side.frontend  # a user's encoder expects the user's channels


def _turn_round_axes(critic: Critic, objective: Objective, settings: Settings) -> np.ndarray:
    """Axes with beta = 2 can drift round each other at no cost in loss; set them once more."""
    round_ = np.array(critic.criterion.beta) == 2
    turn = np.eye(len(round_))
    if round_.sum() > 1 and not critic.box and "alignment" not in settings.without:
        first, second = (half[:, round_] for half in objective.halves(critic))
        turn[np.ix_(round_, round_)] = _axes.find_axes(first, second, box=False, seed=0)
    return turn


def _in_standard_form(
    model: FactorModel, recordings: Sequence[Recording], sample: _axes.Halves
) -> tuple[FactorModel, np.ndarray]:
    """Zero mean, unit variance, slowest first, and a sign that does not depend on the seed."""
    data, factors = Joined(recordings), model.transform(recordings)
    chunks, n_rows = [factors[rows] for rows in row_chunks(*factors.shape)], len(factors)
    mean = np.sum([chunk.sum(0, dtype=np.float64) for chunk in chunks], 0) / n_rows
    variance = np.sum([np.square(chunk - mean).sum(0) for chunk in chunks], 0) / n_rows
    deviation = np.sqrt(variance).clip(min=1e-12)
    slowness = _axes.correlations(*(half @ model.readout for half in sample))
    order = np.argsort(-slowness, kind="stable")
    # Each factor rises with the channel that it is most correlated with. A rule on its own
    # distribution, such as positive skew, would be a coin toss for every symmetric factor.
    channels = replace(model.frontends[0], window=1)
    products = np.zeros((len(channels.mean), len(mean)))
    for chunk in row_chunks(n_rows, len(products)):
        standard = channels.standardised(data, np.arange(chunk.start, chunk.stop))
        products += standard.double().numpy().T @ (factors[chunk] - mean)
    strongest = products[np.abs(products).argmax(0), np.arange(len(mean))]
    readout = model.readout * np.where(strongest < 0, -1, 1) / deviation
    centre = np.linalg.solve(model.readout.T, mean)
    return replace(model, centre=centre, readout=np.ascontiguousarray(readout[:, order])), order
