"""A fitted estimator as the content of a model file, and back: its arguments, its record of the
channels, and its `FittedModel`."""

from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid.ica.model import FittedModel
from unbraid.ica.settings import own_encoders
from unbraid.io.models.file import SavedModel, damaged, plain_params

NAME = "ContrastiveICA"


def to_saved(estimator: Any) -> SavedModel:
    description, tensors = estimator._model.to_saved()
    sides = [one for one in (estimator, estimator._second) if one is not None]
    own = {"params": plain_params(estimator), "sides": list(map(_record_of, sides))}
    return SavedModel(NAME, own | description, tensors)


def _record_of(side: Any) -> dict[str, Any]:
    names = getattr(side, "feature_names_in_", None)
    channels = None if names is None else names.tolist()
    return {"n_features": side.n_features_in_, "channels": channels, "labels": side._labels}


def restore(estimator: Any, path: Path, saved: SavedModel, encoder: object) -> None:
    """Make a new estimator into the saved one."""
    description = saved.description
    try:
        _check_own_encoder(path, description["model"]["encoders"], encoder)
        model = FittedModel.from_saved(description, saved.tensors, own_encoders(encoder))
        params = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in description["params"].items()
        }
        estimator.set_params(**params | ({} if encoder is None else {"encoder": encoder}))
        sides = [type(estimator)() for _ in description["sides"]]
        for side, record, steps in zip(
            sides, description["sides"], model.embedding.steps, strict=True
        ):
            side.n_features_in_, side._labels = record["n_features"], record["labels"]
            side.frame_shape_ = getattr(steps.scaling, "frame_shape", None)
            if record["channels"] is not None:
                side.feature_names_in_ = np.array(record["channels"], dtype=object)
        estimator._take_over(model, sides)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        if encoder is not None and isinstance(error, RuntimeError):
            raise InputError(
                f"The encoder does not fit the weights in {path}. Build it as it was built for "
                f"fit. {error}"
            ) from None
        raise damaged(path, repr(error)) from None


def _check_own_encoder(path: Path, architectures: list[dict[str, Any]], encoder: object) -> None:
    custom = architectures[0]["kind"] == "custom"
    if custom and not 1 <= len(own_encoders(encoder)) <= len(architectures):
        argument = "module" if len(architectures) == 1 else "(first, second)"
        raise InputError(
            f"{path} was fitted with your own encoder, and holds its weights but no code. Build "
            f"it again, and call unbraid.load(path, encoder={argument})."
        )
    if not custom and encoder is not None:
        raise InputError(f"{path} has a built-in encoder. Load it without the encoder argument.")
