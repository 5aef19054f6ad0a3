"""What the radius of a ring of factors stands for.

A ring fixes an angle and nothing else. A network then uses the radius for whatever else the
channels share, such as their gain, and puts high values on the inside as readily as on the outside.
Two fits of the same cells would disagree. So the radius is drawn to the one that a linear reading
of the angle has, which for tuned cells is the length of their population vector.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unbraid._ranks import from_first_rank
from unbraid.ica.analysis._random_features import ridge
from unbraid.ica.analysis._rings import Ring, find_rings
from unbraid.ica.fit.state import State

# From scaled windows and their factors, to a term of the loss.
Pull = Callable[[Tensor, Tensor], Tensor]
# Against the decoder, which wants the radius for itself. Chosen on head-direction cells.
WEIGHT, RIDGE = 50.0, 1e-2


def radius_pulls(state: State) -> list[Pull]:
    """One for each ring that the factors form."""
    objective = state.objective
    factors = objective.halves(state.critic)[0]
    if not (rings := from_first_rank(find_rings(factors))):
        return []
    lines = objective.sides[0](objective.sample.first).cpu().numpy()
    return [_pull(ring, lines, factors, objective.device) for ring in rings]


def _pull(ring: Ring, lines: np.ndarray, factors: np.ndarray, device: torch.device) -> Pull:
    angles = ring.angles(factors)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    slopes = ridge(lines - lines.mean(0), directions - directions.mean(0), RIDGE)
    offset = directions.mean(0) - lines.mean(0) @ slopes
    # The root keeps the ring open where the linear reading is short.
    usual = np.sqrt(np.hypot(*(lines @ slopes + offset).T)).mean()
    weights, bias, centre, matrix = (
        torch.tensor(from_first_rank(np.array(one)), dtype=torch.float32, device=device)
        for one in (slopes, offset, ring.centre, ring.matrix)
    )

    def pull(windows: Tensor, z: Tensor) -> Tensor:
        wanted = (windows @ weights + bias).norm(dim=1).sqrt() / usual
        radii = ((z[:, ring.factors] - centre) @ matrix).norm(dim=1)
        return WEIGHT * (radii - wanted).square().mean()

    return pull
