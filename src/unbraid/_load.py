"""Opening a model file as the estimator that wrote it."""

from importlib import import_module
from pathlib import Path
from typing import Any

from torch import nn

from unbraid._errors import InputError
from unbraid.io.folders import Location
from unbraid.io.models.file import CHECKPOINT, damaged, read_model
from unbraid.training import default_torch_state

# Each estimator's package, which is imported only for a file of its kind; the module that restores
# it; and its command.
_ESTIMATORS = {
    "ContrastiveICA": ("ica", "ica.saving", "transform"),
    "CPC": ("cpc", "cpc._saving", "cpc"),
    "Word2Vec": ("words", "words._saving", "words"),
}


@default_torch_state()
def load(path: Location, encoder: nn.Module | tuple[nn.Module, nn.Module] | None = None) -> Any:
    """Read a file that an estimator's ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : the model file
    encoder : torch.nn.Module, or a pair for two modalities, optional
        For a model that was fitted with your own encoder, a module of the same build. A copy of it
        receives the saved weights.

    Returns
    -------
    ContrastiveICA, CPC or Word2Vec

    Examples
    --------
    >>> import numpy as np, tempfile, unbraid
    >>> X = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=0)
    >>> model = unbraid.ContrastiveICA(2, max_steps=20).fit(X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.safetensors")
    ...     again = load(f"{folder}/model.safetensors")
    >>> np.array_equal(again.transform(X), model.transform(X))
    True
    """
    saved = read_model(Path(path))
    if saved.estimator == CHECKPOINT:
        raise InputError(f"{path} is of an unfinished fit. Finish it with unbraid fit --resume.")
    if saved.estimator not in _ESTIMATORS:
        raise InputError(
            f"{path} holds a {saved.estimator!r} model, from a newer unbraid. Upgrade to open it."
        )
    package, saving = (import_module(f"unbraid.{one}") for one in _ESTIMATORS[saved.estimator][:2])
    estimator, restore = getattr(package, saved.estimator)(), saving.restore
    if saved.estimator == "ContrastiveICA":
        restore(estimator, Path(path), saved, encoder)
        return estimator
    if encoder is not None:
        raise InputError(f"{path} has a built-in encoder. Load it without the encoder argument.")
    try:
        restore(estimator, saved)
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(Path(path), repr(error)[:300]) from None
    return estimator


def load_as(name: str, path: Path) -> Any:
    """For a command that can use only one kind of model."""
    model = load(path)
    if (found := type(model).__name__) != name:
        raise InputError(
            f"{path} holds a {found} model, not a {name} one. "
            f"Use it with unbraid {_ESTIMATORS[found][2]}."
        )
    return model
