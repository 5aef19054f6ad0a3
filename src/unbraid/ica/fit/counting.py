"""n_components="auto" on rows without noise: train a wide embedding briefly, and count in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbraid._errors import warn
from unbraid._ranks import from_first_rank
from unbraid.data import Pairs
from unbraid.ica.analysis import _axes
from unbraid.ica.analysis._novelty import most_novel, novelty
from unbraid.ica.fit import recipes
from unbraid.ica.fit.fitting import FitContext, first_state, with_whitening
from unbraid.ica.fit.settings import Method, Settings
from unbraid.ica.fit.state import Side, State

WIDTHS = (12, 32)  # the next is tried if one has under SPARE columns left over
SPARE = 2
SURELY_NEW, PERHAPS_NEW = 0.8, 0.25  # shares of a column that the slower ones leave
LACKING = 0.4  # the share of the wide embedding that a narrow one leaves, if it lacks a factor


class _Embedding(NamedTuple):
    """With the slowest column first."""

    seen: np.ndarray  # rows of training pairs
    first: np.ndarray  # and the halves of the held-out pairs
    second: np.ndarray


def count_factors(
    settings: Settings, sides: Sequence[Side], pairs: Pairs, context: FitContext
) -> int:
    """At least 1, so that even noise has a model to diagnose."""
    settings = replace(settings, encoder="fast", betas=None, box=False, offsets="learned")
    whitened = [with_whitening(side, settings) for side in sides]
    if (rank := min(rank for _, rank in whitened)) <= 1:
        return 1
    callbacks, one = context.callbacks.under_stage_name("count"), replace(settings, n_components=1)
    state = first_state(one, Method.PLAIN, [side for side, _ in whitened], pairs, context)
    objective = state.objective

    def survey(width: int) -> _Embedding:
        these = replace(settings, n_components=width)
        first = State.first(these, Method.PLAIN, state.sides, objective, state.generator, callbacks)
        critic = recipes.follow(recipes.SURVEY, first).critic
        seen, held_out = objective.halves(critic), objective.halves(critic, objective.held_out)
        slowest_first = _axes.slow_directions(*seen)
        return _Embedding(*(half @ slowest_first for half in (seen[0], *held_out)))

    for width in (min(width, rank) for width in WIDTHS):
        wide = survey(width)
        fewest, most = from_first_rank(
            [max(1, _count(wide, share)) for share in (SURELY_NEW, PERHAPS_NEW)]
        )
        if fewest <= width - SPARE or width == rank:
            break
    else:
        warn(f"{fewest} factors were found among {width} tried; there may be more.")
        return fewest
    # Spare outputs become nonlinear functions of the others, so a wide embedding overcounts.
    # One with no spare output cannot do that, and shows whether the wide one holds anything more.
    for count in range(fewest, most):
        seen, first, second = map(np.hstack, zip(survey(count), wide, strict=True))
        if from_first_rank(most_novel(seen, (first, second), count)) < LACKING:
            return count
    return most


def _count(embedding: _Embedding, least_share: float) -> int:
    alive, share = novelty(embedding.seen, (embedding.first, embedding.second), new=least_share)
    return int((alive & (share > least_share)).sum())
