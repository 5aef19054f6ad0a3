"""The solvers with one part taken out, for the ablations."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbraid.data import Batch, Pairs, uniform_batches
from unbraid.ica.solvers import Solvers
from unbraid.losses._equations import EQUATIONS
from unbraid.training import Soap


def _anywhere(
    pairs: Pairs, size: int, _: Any, __: int, rng: np.random.Generator, *___: Any
) -> Iterator[Batch]:
    return uniform_batches(pairs, size, rng)


def _unturned(first: np.ndarray, *_: Any) -> np.ndarray:
    return np.diag(1 / first.std(0).clip(min=1e-12))


# For each part, the values that take it out, under the way to their fields from `Solvers`.
PARTS: dict[str, dict[str, Any]] = {
    "straightening": {"exact.straighten.fewest_factors": math.inf},
    "growth": {"exact.growth.most_inputs": 0},
    "likelihood": {"exact.likelihood.fewest_factors": math.inf},
    "stretching": {"exact.close_pairs.fewest_bits": 100.0},
    "neighbourhoods": {"exact.close_pairs.neighbourhoods": _anywhere},
    "tempering": {"exact.close_pairs.tempering": 0.0},
    "alignment": {"exact.find_axes": _unturned},
    "realignment": {"exact.worth_a_turn": math.inf},
    "scl-schedule": {"exact.late_losses": ()},
    "soap": {"exact.optimiser": partial(Soap, rotate=False)},
    "cool-down": {"exact.cool_down": 0.0},
    "steadying": {"exact.close_pairs.equations": EQUATIONS},
    "readout-penalty": {"exact.keypoints.readout_penalty": 0.0},
    "extra-outputs": {"exact.keypoints.extra_outputs": 0},
    "compression": {"multiscale.knee": None},
    "decoder": {"multiscale.decoder_weight": 0.0},
    "channel-dropout": {"multiscale.channel_dropout": 0.0},
    "noise": {"multiscale.noise": 0.0},
    "decay-of-bends": {"multiscale.decay_of_bends": 0.0},
    "nearby-negatives": {"multiscale.stretch": 1.0},
    "gap": {"multiscale.planner.longest_gap": 1},
    "power": {"multiscale.planner.most_channels_for_power": 0},
}


def solvers_with(values: dict[str, Any]) -> Solvers:
    """The usual solvers, but with these values, as `PARTS` has them."""

    def changed(owner: Any, path: list[str], value: Any) -> Any:
        inner = changed(getattr(owner, path[0]), path[1:], value) if path[1:] else value
        return replace(owner, **{path[0]: inner})

    solvers = Solvers()
    for path, value in values.items():
        solvers = changed(solvers, path.split("."), value)
    return solvers
