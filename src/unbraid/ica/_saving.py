"""A fitted estimator as the content of a model file, and back."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from unbraid._errors import InputError
from unbraid.ica._model import FactorModel
from unbraid.io.model_file import SavedModel, damaged

NAME = "ContrastiveICA"
_PLAIN = (
    "n_features_in_",
    "n_components_",
    "held_out_bits_",
    "linear_",
    "n_steps_",
    "batch_size_",
    "weight_decay_",
    "history_",
)


def plain_params(estimator: Any) -> dict[str, Any]:
    """The arguments as JSON can hold them, without the device."""

    def plain(value: Any) -> Any:
        if isinstance(value, nn.Module):
            return "custom"
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None
        if isinstance(value, tuple | list):
            return [plain(entry) for entry in value]
        return value.tolist() if hasattr(value, "tolist") else value

    params = estimator.get_params(deep=False)
    return {name: plain(value) for name, value in params.items() if name != "device"}


def to_saved(estimator: Any) -> SavedModel:
    model, tensors = estimator._model.to_saved()
    names = getattr(estimator, "feature_names_in_", None)
    description = {
        "params": plain_params(estimator),
        "fitted": {name: getattr(estimator, name) for name in _PLAIN},
        "beta": estimator.beta_.tolist(),
        "channels": None if names is None else names.tolist(),
        "lag": list(estimator._lag),
        "model": model,
    }
    return SavedModel(NAME, description, tensors)


def restore(estimator: Any, path: Path, saved: SavedModel, encoder: nn.Module | None) -> None:
    """Make a new estimator into the saved one."""
    description = saved.description
    try:
        _check_own_encoder(path, description["model"]["encoder"], encoder)
        estimator._model = FactorModel.from_saved(description["model"], saved.tensors, encoder)
        params = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in description["params"].items()
        }
        estimator.set_params(**params | ({} if encoder is None else {"encoder": encoder}))
        for name in _PLAIN:
            setattr(estimator, name, description["fitted"][name])
        estimator.beta_, estimator._lag = np.array(description["beta"]), tuple(description["lag"])
        if description["channels"] is not None:
            estimator.feature_names_in_ = np.array(description["channels"], dtype=object)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        if encoder is not None and isinstance(error, RuntimeError):
            raise InputError(
                f"The encoder does not fit the weights in {path}. Build it as it was built for "
                f"fit. {error}"
            ) from None
        raise damaged(path, repr(error)) from None


def _check_own_encoder(path: Path, architecture: dict[str, Any], encoder: object) -> None:
    if architecture["kind"] == "custom" and not isinstance(encoder, nn.Module):
        raise InputError(
            f"{path} was fitted with your own encoder, and holds its weights but no code. Build "
            "the module again, and call unbraid.load(path, encoder=module)."
        )
    if architecture["kind"] != "custom" and encoder is not None:
        raise InputError(f"{path} has a built-in encoder. Load it without the encoder argument.")
