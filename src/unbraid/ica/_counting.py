"""n_components="auto": train a wide embedding briefly, and count the factors in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from unbraid.ica import _axes
from unbraid.ica._encoders import build_encoders, choose_architecture
from unbraid.ica._fit import Side, make_objective
from unbraid.ica._novelty import novelty
from unbraid.ica._recipe import Recipe
from unbraid.ica._recordings import warn
from unbraid.ica._settings import Settings
from unbraid.sampling import Pairs
from unbraid.training import Progress, Watch, plain_torch

WIDTHS = (12, 32)  # the next is tried if one has under SPARE columns left over
SPARE = 2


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
    whitened = [side.frontend.whitening(side.recordings, 1) for side in sides]
    frontends, rank = [one for one, _ in whitened], min(rank for _, rank in whitened)
    if rank <= 1:
        return 1
    objective = make_objective(settings, sides, frontends, pairs, device, rng)
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    watch = replace(watch, on_progress=_as_one_stage(watch.on_progress))
    for width in (min(width, rank) for width in WIDTHS):
        wide = replace(settings, n_components=width, betas=None, box=False, offsets="learned")
        builds = [choose_architecture("fast", side.width, width) for side in objective.sides]
        encoders = [one.to(device) for one in build_encoders(builds, (), generator)]
        critic = Recipe(wide, objective, generator, watch).survey(encoders)
        seen = objective.halves(critic)
        slowest_first = _axes.slow_directions(*seen)
        first, second = (z @ slowest_first for z in objective.halves(critic, objective.held_out))
        count = int(novelty(seen[0] @ slowest_first, (first, second)).is_factor.sum())
        if count <= width - SPARE or width == rank:
            return max(count, 1)
    warn(f"{count} factors were found among {width} tried, so there may be more. Give a number.", 2)
    return count


def _as_one_stage(show: Callable[[Progress], None] | None) -> Callable[[Progress], None] | None:
    return show and (lambda progress: show(progress._replace(stage="count")))
