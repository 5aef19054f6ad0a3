"""Training one half's critic. Only its training and stopping rows are looked at."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import product

import numpy as np
import torch
from torch import Tensor

from unbraid._errors import DivergenceError
from unbraid._kernels import Reduction
from unbraid.information._bounds import BOUNDS
from unbraid.information._critic import Critic
from unbraid.information._folds import Fold
from unbraid.information._views import views
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import infonce, infonce_of_each, nwj
from unbraid.losses._steadying import nce_with_more_noise
from unbraid.stats.moments import least_squares
from unbraid.training import Soap, Stage, Trainer, to_device

STEPS = 4800
ROUND = 1200  # steps, over which the learning rate rises and falls
BATCH = 512
LEARNING_RATE, DECAY = 3e-3, 0.3
CHECK_EVERY, PATIENCE = 20, 160
OWN_SHARE = 0.25  # of a round, under the bound's own loss
# A trained critic is the best of many looks at the stopping rows, so it must beat its start by this
# many standard errors of their difference.
WORTH_TRAINING = 1.5


def _dv(delta: Contrast) -> Tensor:
    return delta.positive.mean() + (delta.mean_over_negatives(Reduction.SUM_EXP) + 1e-30).log()


LOSSES = {"infonce": infonce, "nwj": nwj, "dv": _dv, "nce": nce_with_more_noise}


def fit_critic(
    x: np.ndarray,
    y: np.ndarray,
    fold: Fold,
    bound: str,
    steps: int,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[Critic, bool]:
    """Also whether the last round of training still gained.

    InfoNCE, the steadiest, finds the critic's shape. Its best delta is every loss's, up to the
    offset of x (Lemma 1), which the bound's own loss then learns."""
    trained, stopping = (x[fold.trained], y[fold.trained]), (x[fold.stopping], y[fold.stopping])
    seed = int(rng.integers(2**31))
    generator = torch.Generator().manual_seed(seed)
    choices = product(views(trained[0], seed), views(trained[1], seed))
    starts = (Critic(pair, *trained, generator).to(device) for pair in choices)
    critic = max(starts, key=lambda one: _nats(one, one.inputs(*stopping), "infonce")[0])
    inputs, held_out = critic.inputs(*trained), critic.inputs(*stopping)

    def losses(equation: Callable[[Contrast], Tensor]) -> Iterator[Tensor]:
        while True:
            rows = to_device(rng.permutation(len(inputs[0]))[:BATCH], device)
            yield equation(critic.contrast(inputs[0][rows], inputs[1][rows]))

    def train(name: str, count: int, learning_rate: float) -> bool:
        def evaluate() -> tuple[float, float]:
            seen = inputs[0][: len(held_out[0])], inputs[1][: len(held_out[0])]
            unseen, known = (_nats(critic, rows, name)[0] for rows in (held_out, seen))
            return unseen / math.log(2), known / math.log(2)

        stage = Stage(
            name, count, learning_rate, CHECK_EVERY, DECAY, 20, cool_down=0.5, patience=PATIENCE
        )
        start, before = deepcopy(critic.state_dict()), _nats(critic, held_out, name)
        try:
            Trainer(count).run(
                stage, critic, Soap(critic.parameters()), losses(LOSSES[name]), evaluate
            )
        except DivergenceError:  # the critic before this stage still gives a bound
            critic.load_state_dict(start)
            critic.zero_grad()
        after = _nats(critic, held_out, name)
        error = (after[1] - before[1]).std() / len(after[1]) ** 0.5
        has_gained = after[0] - before[0] > WORTH_TRAINING * error
        if name == "infonce" and not has_gained:
            critic.load_state_dict(start)
        return bool(has_gained)

    own = 0 if bound == "infonce" else math.ceil(OWN_SHARE * min(steps, ROUND))
    n_rounds = max(2, math.ceil((steps - own) / ROUND))
    count = (steps - own) // n_rounds
    train("infonce", count, LEARNING_RATE)
    critic.uses_waves = True
    inputs, held_out = critic.inputs(*trained), critic.inputs(*stopping)
    is_rising = all(train("infonce", count, LEARNING_RATE / 3) for _ in range(n_rounds - 1))
    if own:
        _normalise(critic, inputs)
        with suppress(DivergenceError):
            train(bound, own, LEARNING_RATE / 2)
    return critic, is_rising


@torch.no_grad()
def _nats(critic: Critic, inputs: tuple[Tensor, Tensor], bound: str) -> tuple[float, np.ndarray]:
    """What to stop by. NCE's estimate is no bound, and would reward boasting."""
    delta = critic.contrast(*inputs)
    if bound == "nce":
        return -float(nce_with_more_noise(delta)), np.zeros(1)
    return BOUNDS[bound](delta, False)


@torch.no_grad()
def _normalise(critic: Critic, inputs: tuple[Tensor, Tensor]) -> None:
    """Refit the last layer of the offset of x, so that each row's ratios have mean 1."""
    x, y = (side[:8192] for side in inputs)
    encoder, found = critic.encoders[0], []
    last = encoder.get_submodule("last")
    with last.register_forward_hook(lambda _, given, __: found.append(given[0])):
        delta = critic.contrast(x, y)
    log_means = infonce_of_each(delta).to(x) - delta.positive - math.log(len(x))
    # On the CPU, as Apple's GPUs have no float64.
    features, log_means = found[0].cpu().double(), log_means.cpu().double()
    centred = features - features.mean(0)
    change = torch.from_numpy(least_squares(centred.numpy(), log_means.numpy(), 1e-3))
    last.get_parameter("weight")[-1] += change.float().to(x.device)
    critic.level.add_(float((log_means - features @ change).mean()))
