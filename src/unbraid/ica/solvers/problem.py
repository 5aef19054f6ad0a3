"""What a solver gets, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._ranks import from_first_rank
from unbraid.data import Batch, Pairs, Recordings
from unbraid.ica.embedding import Embedding
from unbraid.ica.settings import Settings
from unbraid.preprocessing import FrameScaling, Preprocessing
from unbraid.stats.moments import Halves
from unbraid.training import Callbacks, Progress

if TYPE_CHECKING:
    from unbraid.ica.solvers.multiscale.plan import Plan

THE_DATA = "the data"  # what messages call a single modality


class Side(NamedTuple):
    """The data that one encoder gets. A fit has one side, or two for pairs of two modalities."""

    name: str  # in messages
    data: Recordings
    steps: Preprocessing

    def halves(self, batch: Batch, reduced: Callable[[np.ndarray], np.ndarray]) -> Halves:
        """The scaled windows of some pairs, ``reduced`` to fewer columns a chunk at a time."""
        return self.lines(batch.first, reduced), self.lines(batch.second, reduced)

    def lines(self, rows: np.ndarray, reduced: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        chunks = (rows[one] for one in row_chunks(len(rows), self.steps.width))
        return np.vstack([reduced(self.steps.scaled(self.data, one).numpy()) for one in chunks])


class Context(NamedTuple):
    """The device, the random generator and the callbacks of one fit."""

    device: torch.device
    rng: np.random.Generator
    callbacks: Callbacks


class Problem(NamedTuple):
    settings: Settings
    sides: Sequence[Side]  # the pairs count the rows of two, one after the other
    pairs: Pairs
    context: Context
    recordings: Recordings  # all of the first side's; the side itself may have an excerpt
    plan: "Plan | None" = None  # the features that suit the data, if it is a table in time


class Solution(NamedTuple):
    embedding: Embedding  # whose factors have no particular scale, order or sign yet
    data: Recordings  # the first modality's rows, as far as they were used
    slowness: np.ndarray  # of each factor, the correlation of a pair's halves
    bits: float  # on the held-out pairs
    history: list[Progress]
    batch_size: int
    weight_decay: float
    is_linear: bool


def whitened(side: Side, settings: Settings) -> Side:
    """The side with a whitening, if its encoder takes one: a user's expects their channels, and a
    network for frames their pixels. It is an error if its rank is below the number of factors."""
    scaling, (steps, rank) = side.steps.scaling, _whitened_steps(side, settings)
    if rank == 0:
        is_film = isinstance(scaling, FrameScaling)
        cause = "its frames are all the same" if is_film else "it has rank 0. Give other channels"
        raise InputError(f"Nothing varies in {side.name}: {cause}.{_of_precision(side)}")
    if rank < settings.n_components:
        raise InputError(
            f"{settings.n_components} factors were asked for, but {side.name} has rank {rank} "
            f"(n_features = {len(scaling.mean)}, window = {settings.window}). Ask for "
            f"at most that many, or use more channels or a longer window.{_of_precision(side)}"
        )
    return side._replace(steps=steps if settings.preset else replace(steps, maps=()))


def check_rank(side: Side, settings: Settings, explained: float) -> None:
    """Refuse more factors than the rank, for a solver that needs no whitening. ``explained`` is the
    share of the variance in that many directions; noisy channels are spared the cost."""
    if explained > 1 - 1e-4 or _of_precision(side):
        whitened(side, settings)


def rank_of(side: Side, settings: Settings) -> int:
    return _whitened_steps(side, settings)[1]


def _whitened_steps(side: Side, settings: Settings) -> tuple[Preprocessing, int]:
    """The number of pixels stands for the rank of frames that are not whitened."""
    scaling, count = side.steps.scaling, settings.n_components
    if isinstance(scaling, FrameScaling) and settings.preset != "linear":
        return side.steps, max(len(scaling.mean), count) if scaling.deviation.any() else 0
    return from_first_rank(side.steps.whitened(side.data, count))


def _of_precision(side: Side) -> str:
    """A remark, if rounding hides the variation, as in float32 under an offset of a million."""
    scaling, dtype = side.steps.scaling, side.data.arrays[0].dtype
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
