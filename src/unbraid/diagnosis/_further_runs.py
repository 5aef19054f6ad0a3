"""Fitting a model again under other seeds, side by side where that saves time."""

import warnings
from collections.abc import Callable
from numbers import Integral

import torch
from joblib import Parallel, delayed
from sklearn.base import clone

from unbraid import _ranks
from unbraid._errors import UnbraidWarning
from unbraid._kernels import team_size
from unbraid.ica import ContrastiveICA
from unbraid.training import Callbacks, Progress, choose_device

# A shorter fit ends before a new process has imported torch.
FEWEST_STEPS = 1000
# Each process has its own features, so larger data is not worth the memory.
MOST_VALUES = 2**25

Fit = Callable[[ContrastiveICA, Callbacks], ContrastiveICA]


def further_runs(
    model: ContrastiveICA,
    runs: int,
    fit: Fit,
    n_rows: int,
    callbacks_of_run: Callable[[int], Callbacks] = lambda _: Callbacks(),
) -> list[ContrastiveICA]:
    """Under the seeds after the model's own, with its number of factors.

    Most of a small step is spent in Python, so only processes can share such work. A run in one
    shows its last check alone, and is not in the checkpoint. Whether they are used depends on
    nothing that can change from one call to the next, so the same call gives the same bytes.
    """
    seed = int(model.random_state) if isinstance(model.random_state, Integral) else 0
    others = {
        number: clone(model).set_params(
            n_components=model.n_components_, random_state=seed + number - 1
        )
        for number in range(2, runs + 1)
    }
    n_jobs = min(team_size(), len(others)) if _suits_processes(model, n_rows) else 1
    if n_jobs < 2:
        return [_quietly(fit, other, callbacks_of_run(number)) for number, other in others.items()]
    jobs = (delayed(_on_one_thread)(fit, other) for other in others.values())
    fitted = []
    for number, other in zip(others, Parallel(n_jobs, return_as="generator")(jobs), strict=True):
        if show := callbacks_of_run(number).on_progress:
            show(Progress(total=other.n_steps_, **other.history_[-1]))
        fitted.append(other)
    return fitted


def _suits_processes(model: ContrastiveICA, n_rows: int) -> bool:
    is_here = choose_device(model.device).type == "cpu" and not _ranks.has_world()
    is_modest = model._model.embedding.is_small and n_rows * model.n_features_in_ <= MOST_VALUES
    return is_here and is_modest and model.n_steps_ >= FEWEST_STEPS


def _on_one_thread(fit: Fit, model: ContrastiveICA) -> ContrastiveICA:
    before = torch.get_num_threads()  # the caller's own, under a back end without processes
    torch.set_num_threads(1)
    try:
        return _quietly(fit, model, Callbacks())
    finally:
        torch.set_num_threads(before)


def _quietly(fit: Fit, model: ContrastiveICA, callbacks: Callbacks) -> ContrastiveICA:
    with warnings.catch_warnings():
        # The first run has given those about the data. A checkpoint can fail in any run.
        warnings.filterwarnings("ignore", category=UnbraidWarning, module=r"(?!.*\.checkpoint$)")
        return fit(model, callbacks)
