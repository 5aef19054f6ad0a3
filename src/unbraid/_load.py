"""Opening a model file as the estimator that wrote it."""

import os
from pathlib import Path

from torch import nn

from unbraid._errors import InputError
from unbraid.ica import ContrastiveICA, _saving
from unbraid.io.model_file import CHECKPOINT, read_model


def load(
    path: str | os.PathLike[str], encoder: nn.Module | tuple[nn.Module, nn.Module] | None = None
) -> ContrastiveICA:
    """Read a file that an estimator's ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : the model file
    encoder : torch.nn.Module, or a pair for two modalities, optional
        For a model that was fitted with your own encoder, a module of the same build. A copy of it
        receives the saved weights.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> X = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=0)
    >>> model = ContrastiveICA(2, max_steps=20).fit(X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.safetensors")
    ...     again = load(f"{folder}/model.safetensors")
    >>> np.array_equal(again.transform(X), model.transform(X))
    True
    """
    saved = read_model(Path(path))
    if saved.estimator == CHECKPOINT:
        raise InputError(f"{path} is of an unfinished fit. Finish it with unbraid fit --resume.")
    if saved.estimator != _saving.NAME:
        raise InputError(
            f"{path} holds a {saved.estimator!r} model, from a newer unbraid. Upgrade to open it."
        )
    estimator = ContrastiveICA()
    _saving.restore(estimator, Path(path), saved, encoder)
    return estimator
