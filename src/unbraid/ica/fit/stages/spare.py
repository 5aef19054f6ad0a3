"""Replacing factors that are dead or duplicates by what the other factors leave unexplained.

A source without memory, such as the spikes of a heartbeat, is invisible to any loss on pairs.
Linear ICA of the rows finds it.
"""

import numpy as np
import torch

from unbraid._ranks import from_first_rank
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._novelty import is_alive, novelty, unexplained_shares
from unbraid.ica.fit.settings import Method
from unbraid.ica.fit.stages.axes import choose_exponents
from unbraid.ica.fit.state import State

FEWEST_DIRECTIONS = 16  # the strongest ones, among which ICA looks; or twice the factors
# The most of its slow variance that slower columns leave to a spare one. The diagnosis calls a
# column a duplicate sooner, but replacing such ones loses what they do hold, above all under noise.
SPARE, SPARE_UNDER_NOISE = 0.25, 0.1
# A look at so many pairs is enough, if the slower columns leave each one this share.
FIRST_LOOK, CLEARLY_NEW = 1500, 0.8
FEWEST_PAIRS = 100  # held out, to tell that a column is spare


def replace_spare_factors(state: State) -> State:
    objective = state.objective
    is_possible = state.traits[0].has_linear_path and not state.critic.box
    if not (is_possible and objective.training.ordered) or objective.n_held_out < FEWEST_PAIRS:
        return state
    if (replacement := from_first_rank(_replacement(state))) is not None:
        _replace_outputs(state, *replacement)
        choose_exponents(state, state.settings.loss)
    return state


def _replacement(state: State) -> tuple[np.ndarray, np.ndarray] | None:
    """The factors to replace, and for each a direction among the encoder's inputs; None if there
    are none."""
    objective = state.objective
    seen, held_out = (objective.halves(state.critic, b) for b in (None, objective.held_out))
    order = np.argsort(-_axes.correlations(*seen), kind="stable")
    first, second = (half[:, order] for half in held_out)
    few = slice(None, None, -(-len(first) // FIRST_LOOK))
    rough = novelty(seen[0][:: -(-len(seen[0]) // FIRST_LOOK), order], (first[few], second[few]))
    if rough.alive.all() and rough.share.min() > CLEARLY_NEW:
        return None
    found = novelty(seen[0][:, order], (first, second))
    # Too few held-out pairs can fail to show a memory that is there, so the others must lack it
    # too.
    is_dead = ~found.alive & ~is_alive(*seen)[order]
    # A linear column that others predict is still a strong direction of the features.
    most = SPARE_UNDER_NOISE if state.method == Method.DENOISING else SPARE
    is_spare = is_dead | (found.alive & (found.share < most) & (not state.is_linear))
    if not is_spare.any():
        return None
    sources, directions, strengths = _independent_sources(state, len(order))
    left = unexplained_shares(seen[0][:, order[~is_spare]], sources)
    best = np.argsort(-left * np.sqrt(strengths), kind="stable")[: is_spare.sum()]
    return order[is_spare], directions[:, best]


def _independent_sources(state: State, n_factors: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On the sample of training rows; their directions; and the variance that each carries."""
    objective, (side,) = state.objective, state.sides
    inputs = objective.sides[0](objective.sample.first).cpu()
    most = max(FEWEST_DIRECTIONS, 2 * n_factors)
    if side.steps.maps:
        basis = torch.diag(torch.from_numpy(side.steps.whitening.deviations).float())[:, :most]
    else:
        assert side.whitening is not None
        basis = side.whitening.directions[:, :most]
    components = (inputs @ basis).double().numpy()
    white = _axes.whitening(components)
    seed = int(state.generator.initial_seed() % 2**31)
    unmixing = white @ _axes.independent_directions(components @ white, seed, iterations=400)
    unmixing /= (components @ unmixing).std(0).clip(min=1e-12)
    strengths = np.square(np.linalg.pinv(unmixing)).sum(1)
    return components @ unmixing, basis.double().numpy() @ unmixing, strengths


@torch.no_grad()
def _replace_outputs(state: State, columns: np.ndarray, directions: np.ndarray) -> None:
    """The head is merged into the encoder first, so that each output is one factor and can be
    overwritten."""
    head, encoder = state.critic.head(0), state.critic.encoders[0]
    for name, weight in encoder.named_parameters():
        if name in ("shortcut.weight", "last.weight"):
            weight.copy_(head.weight @ weight)
            weight[columns] = 0
    shortcut = encoder.get_parameter("shortcut.weight")
    shortcut[columns] = shortcut.new_tensor(directions.T.copy())
    head.weight.copy_(torch.eye(len(head.weight)))
    head.bias[columns] = 0
