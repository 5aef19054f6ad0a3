"""Where the denoising network starts: from PCA, or from regularised slow features.

If the start maps two distant places to the same point, training does not separate them, and either
start can do that. Nor does training bring back a strong, fast factor that slow features lack.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from unbraid._ranks import from_first_rank
from unbraid.ica.fit.ranking import QUERY_ROWS, REFERENCE_ROWS, ChannelPrediction, Embed
from unbraid.ica.fit.settings import Method
from unbraid.ica.fit.stages.denoise import denoise_briefly, with_decoder
from unbraid.ica.fit.stages.linear import linear_weights
from unbraid.ica.fit.state import State
from unbraid.training import Trainer

JUDGED_SHARE = 0.25  # of the training pairs, on which linear starts are compared
TRIED_STEPS = 150  # fewer do not show whether a map of place cells will come out right
TRIES = 4  # over all starts; from any one, about one try in four ends with merged places
SAME_SUBSPACE = 0.95  # the least canonical correlation of two starts that need no comparing


def start_from_the_better(state: State) -> State:
    """Start from the linear map that predicts hidden channels better, untrained."""
    starts = _starts(state)
    seen, unseen = state.objective.training.split(JUDGED_SHARE)
    if len(starts) == 1 or len(seen) < 2:
        return with_decoder(state, starts[0])
    rng = np.random.default_rng(0)
    reference, queries = seen.sample(REFERENCE_ROWS // 2, rng), unseen.sample(QUERY_ROWS // 2, rng)
    prediction = ChannelPrediction(state.sides[0], reference.second, queries)
    embeds = [partial(torch.matmul, other=start) for start in starts]
    return with_decoder(state, starts[_best(prediction, embeds)])


def start_from_both(state: State) -> State:
    """Train briefly from each start, and go on from the best try. Whether distant places stay
    merged shows only after some training."""
    objective, steps = state.objective, TRIED_STEPS
    if state.trainer.total < 2 * steps:
        return start_from_the_better(state)
    callbacks = state.trainer.callbacks.under_stage_name("candidates")
    tried = [
        denoise_briefly(
            with_decoder(replace(state, trainer=Trainer(steps, callbacks, objective)), one)
        )
        for one in islice(cycle(_starts(state)), TRIES)
    ]
    rng = np.random.default_rng(0)
    reference = objective.training.sample(REFERENCE_ROWS // 2, rng).second
    prediction = ChannelPrediction(state.sides[0], reference, objective.held_out)

    def embed(one: State, lines: Tensor) -> Tensor:
        return one.critic(lines.to(objective.device), 0).cpu()

    best = tried[_best(prediction, [partial(embed, one) for one in tried])]
    return replace(best, trainer=state.trainer)


def _starts(state: State) -> list[Tensor]:
    """As matrices from the scaled windows to the factors; only PCA's, if the two are alike."""
    objective, methods = state.objective, (Method.PCA, Method.DAMPED_SLOW)
    starts = linear_weights(
        state.sides[0], objective.training, methods, state.settings.n_components
    )
    lines = objective.sides[0](objective.seen.first).cpu()
    first, second = (torch.linalg.qr(lines @ start).Q for start in starts)
    is_alike = torch.linalg.svdvals(first.T @ second).min() > SAME_SUBSPACE
    return from_first_rank(starts[:1] if is_alike else starts)


def _best(prediction: ChannelPrediction, embeds: Sequence[Embed]) -> int:
    return from_first_rank(
        int(np.argmax([prediction.score(one) for one in prediction.measurements(*embeds)]))
    )
