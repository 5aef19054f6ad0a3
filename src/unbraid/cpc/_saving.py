"""A fitted CPC as the content of a model file, and back."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from unbraid.cpc._audio import Audio
from unbraid.cpc._image import Image
from unbraid.cpc._modality import Modality
from unbraid.cpc._network import Design, Network
from unbraid.cpc._series import Series
from unbraid.cpc._text import Text
from unbraid.io.models.file import SavedModel, plain_params
from unbraid.training import default_torch_state

NAME = "CPC"
MODALITIES: dict[str, type[Modality]] = {
    "audio": Audio,
    "series": Series,
    "image": Image,
    "text": Text,
}


def set_fitted(
    model: Any, steps_ahead: dict[str, list[float]], history: list[Any], too_short: list[str]
) -> None:
    index = pd.RangeIndex(1, len(steps_ahead["nats"]) + 1, name="steps_ahead")
    model.steps_ahead_ = pd.DataFrame(steps_ahead, index)
    model.history_, model.n_steps_, model.too_short_ = history, history[-1]["step"], too_short
    model.hop_ = getattr(model._network.encoder, "hop", None)
    model.sample_rate_ = model._modality.facts.get("rate")


@default_torch_state()
def to_saved(model: Any) -> SavedModel:
    description = {
        "params": plain_params(model),
        "modality": next(k for k, kind in MODALITIES.items() if kind is type(model._modality)),
        "inputs": model._modality.facts,
        "design": asdict(model._network.design),
        "seed": model._seed,
        "fitted": {
            "steps_ahead": model.steps_ahead_.to_dict("list"),
            "history": model.history_,
            "too_short": model.too_short_,
        },
    }
    return SavedModel(NAME, description, model._network.state_dict())


def restore(model: Any, saved: SavedModel) -> None:
    description = saved.description
    model.set_params(**description["params"])
    model._modality = MODALITIES[description["modality"]](description["inputs"])
    model._network = Network.holding(Design(**description["design"]), saved.tensors)
    model._seed = int(description["seed"])
    set_fitted(model, **description["fitted"])
