"""n_components="auto": train a wide embedding briefly, and count the factors in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from unbraid._ranks import agreed
from unbraid.ica import _axes
from unbraid.ica._encoders import build_encoders, choose_architecture
from unbraid.ica._fit import Side, make_objective
from unbraid.ica._frame_frontend import AnyFrontend, FrameFrontend
from unbraid.ica._novelty import most_novel, novelty
from unbraid.ica._recipe import Recipe
from unbraid.ica._recordings import warn
from unbraid.ica._settings import Settings
from unbraid.sampling import Pairs
from unbraid.training import Progress, Watch, plain_torch

WIDTHS = (12, 32)  # the next is tried if one has under SPARE columns left over
SPARE = 2
SURELY_NEW, PERHAPS_NEW = 0.8, 0.25  # shares of a column that the slower ones leave
LACKING = 0.4  # the share that a flat embedding leaves, if it is one factor short


class _Embedding(NamedTuple):
    """With the slowest column first."""

    seen: np.ndarray  # rows of training pairs
    first: np.ndarray  # and the halves of the held-out pairs
    second: np.ndarray


@plain_torch()
def count_factors(
    settings: Settings,
    sides: Sequence[Side],
    pairs: Pairs,
    device: torch.device,
    rng: np.random.Generator,
    watch: Watch,
) -> int:
    """At least 1, so that even noise has a model to diagnose."""
    whitened = agreed([_with_rank(side) for side in sides])
    frontends, rank = [one for one, _ in whitened], min(rank for _, rank in whitened)
    if rank <= 1:
        return 1
    objective = make_objective(settings, sides, frontends, pairs, device, rng)
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    watch = replace(watch, on_progress=_as_one_stage(watch.on_progress))

    def survey(width: int) -> _Embedding:
        these = replace(settings, n_components=width, betas=None, box=False, offsets="learned")
        builds = [
            choose_architecture("fast", one.shape, width, len(pairs)) for one in objective.sides
        ]
        encoders = [one.to(device) for one in build_encoders(builds, (), generator)]
        critic = Recipe(these, objective, generator, watch).survey(encoders)
        seen, held_out = objective.halves(critic), objective.halves(critic, objective.held_out)
        slowest_first = _axes.slow_directions(*seen)
        return _Embedding(*(half @ slowest_first for half in (seen[0], *held_out)))

    for width in (min(width, rank) for width in WIDTHS):
        wide = survey(width)
        fewest, most = agreed([max(1, _count(wide, share)) for share in (SURELY_NEW, PERHAPS_NEW)])
        if fewest <= width - SPARE or width == rank:
            break
    else:
        warn(f"{fewest} factors were found among {width} tried; there may be more.", 2)
        return fewest
    # With columns to spare, an embedding curls up, and its slowest ones explain the rest poorly.
    # One without any must lie flat, so it shows whether the wide one holds something more.
    for count in range(fewest, most):
        seen, first, second = map(np.hstack, zip(survey(count), wide, strict=True))
        if agreed(most_novel(seen, (first, second), count)) < LACKING:
            return count
    return most


def _with_rank(side: Side) -> tuple[AnyFrontend, int]:
    if isinstance(side.frontend, FrameFrontend):
        return side.frontend, len(side.frontend.mean) if side.frontend.deviation.any() else 0
    return side.frontend.whitening(side.recordings, 1)


def _count(embedding: _Embedding, least_share: float) -> int:
    alive, share = novelty(embedding.seen, (embedding.first, embedding.second), new=least_share)
    return int((alive & (share > least_share)).sum())


def _as_one_stage(show: Callable[[Progress], None] | None) -> Callable[[Progress], None] | None:
    return show and (lambda progress: show(progress._replace(stage="count")))
