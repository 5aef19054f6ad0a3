"""A fitted estimator as the content of a model file, and back."""

from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid.ica._fingerprint import Fingerprint
from unbraid.ica._model import FactorModel
from unbraid.ica.analysis._rings import Ring
from unbraid.ica.fit.settings import own_encoders
from unbraid.ica.uses._decoder import Decoder
from unbraid.ica.uses._single_rows import SingleRows
from unbraid.io.models.file import SavedModel, damaged, plain_params
from unbraid.training import default_torch_state

NAME = "ContrastiveICA"
_PLAIN = (
    "n_features_in_",
    "n_components_",
    "held_out_bits_",
    "linear_",
    "shared_",
    "n_steps_",
    "batch_size_",
    "weight_decay_",
    "history_",
)


@default_torch_state()
def to_saved(estimator: Any) -> SavedModel:
    model, tensors = estimator._model.to_saved()
    second, single_rows = estimator._second, None
    if estimator._single_rows is not None:
        single_rows, more = estimator._single_rows.to_saved()
        tensors |= more
    decoder = None
    if estimator._decoder is not None:
        decoder, more = estimator._decoder.to_saved()
        tensors |= more
    description = {
        "params": plain_params(estimator),
        "fitted": {name: getattr(estimator, name) for name in _PLAIN},
        "beta": estimator.beta_.tolist(),
        "channels": _names(estimator),
        "labels": estimator._labels,
        "second": second and {"n_features": second.n_features_in_, "channels": _names(second)},
        "lag": list(estimator._lag),
        "period": estimator._period,
        "fingerprint": estimator._fingerprint,
        "candidates": estimator._candidates,
        "single_rows": single_rows,
        "decoder": decoder,
        "rings": estimator._rings,
        "model": model,
    }
    return SavedModel(NAME, description, tensors)


def _names(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist()


def _set_names(estimator: Any, names: list[str] | None) -> None:
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def restore(estimator: Any, path: Path, saved: SavedModel, encoder: object) -> None:
    """Make a new estimator into the saved one."""
    description = saved.description
    try:
        _check_own_encoder(path, description["model"]["encoders"], encoder)
        own = own_encoders(encoder)
        tensors, single_rows = dict(saved.tensors), description["single_rows"]
        estimator._single_rows = single_rows and SingleRows.from_saved(single_rows, tensors)
        decoder, rings = description["decoder"], description["rings"]
        estimator._decoder = decoder and Decoder.from_saved(decoder, tensors)
        estimator._rings = rings and [Ring(*ring) for ring in rings]
        estimator._model = FactorModel.from_saved(description["model"], tensors, own)
        estimator._candidates, estimator._warned = list(description["candidates"]), set()
        params = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in description["params"].items()
        }
        estimator.set_params(**params | ({} if encoder is None else {"encoder": encoder}))
        for name in _PLAIN:
            setattr(estimator, name, description["fitted"][name])
        estimator.beta_, estimator._lag = np.array(description["beta"]), tuple(description["lag"])
        marks = description["fingerprint"]
        estimator._period = description["period"]
        estimator._fingerprint = marks and Fingerprint(*marks)
        _set_names(estimator, description["channels"])
        estimator._second, estimator._labels = None, description.get("labels")
        estimator._was_split = False
        if second := description["second"]:
            estimator._second = type(estimator)()
            estimator._second.n_features_in_ = second["n_features"]
            _set_names(estimator._second, second["channels"])
        sides = (estimator, estimator._second)
        for side, steps in zip(sides, estimator._model.steps, strict=False):
            side.frame_shape_ = getattr(steps.scaling, "frame_shape", None)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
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
