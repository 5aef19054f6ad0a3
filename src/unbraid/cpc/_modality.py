"""What a modality supplies: its reader, its presets, and the customary baseline of its probes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from unbraid._errors import InputError
from unbraid.cpc._network import Design


class Items(NamedTuple):
    """Clips, recordings, images or documents, checked and in their modality's own form."""

    names: Sequence[str]
    data: Any


@dataclass
class Modality(ABC):
    """``facts`` holds what was learned of the inputs, such as their rate or their words. It is
    empty until `learn`, and plain JSON after it."""

    facts: dict[str, Any]

    noun: ClassVar[str]
    baseline_name: ClassVar[str]
    if_too_short: ClassVar[str]
    probed: ClassVar[str] = "context"  # the output that probes take unless told otherwise
    usual_negatives: ClassVar[str] = "batch"  # unless the preset is the paper's
    in_mixed_precision: ClassVar[bool] = False  # on a GPU

    @abstractmethod
    def read(self, X: Any, params: Mapping[str, Any]) -> Items: ...

    @abstractmethod
    def learn(self, items: Items, params: Mapping[str, Any]) -> Design: ...

    @abstractmethod
    def lengths(self, items: Items, encoder: Any) -> np.ndarray:
        """The steps of each item."""

    @abstractmethod
    def pieces(
        self, items: Items, which: np.ndarray, starts: np.ndarray, count: int, encoder: Any
    ) -> tuple[Tensor, ...]:
        """The encoder's input for ``count`` steps of these items; padded, past an item's end."""

    @abstractmethod
    def baseline(self, items: Items, encoder: Any, pooled: bool) -> Any:
        """A table with a row for each item; or, not pooled, for each step of all items."""

    def calibrate(self, items: Items, encoder: Any, rng: np.random.Generator) -> None:  # noqa: B027
        """Set what a new encoder takes from the data before training."""


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def listed(X: Any, what: str) -> list[Any]:
    if is_path(X):
        return [X]
    try:
        entries = list(X)
    except TypeError:
        raise InputError(f"X must be a list of {what}, not {type(X).__name__}.") from None
    if not entries:
        raise InputError(f"X is empty. Give a list of {what}.")
    return entries


def steps_for(n_frames: int, per_step: int, epochs: float, most: int) -> int:
    return int(np.clip(epochs * n_frames / per_step, 100, most))
