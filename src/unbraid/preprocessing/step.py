"""What all steps have: a name and a state in model files, and a reach in rows."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Step:
    """A subclass has `transform`, and `fit` if it learns from the data. Its fields are its state:
    arrays, tensors, whole numbers and tuples of those."""

    kind: ClassVar[str]

    @property
    def reach(self) -> int:
        """How many rows in a row one row of the output draws on."""
        return 1

    def state(self, prefix: str = "") -> dict[str, Tensor]:
        return {prefix + f.name: torch.as_tensor(getattr(self, f.name)) for f in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        def typed(kind: object, saved: Tensor) -> object:
            if kind == tuple[int, ...]:
                return tuple(map(int, saved.tolist()))
            return int(saved) if kind is int else saved if kind is Tensor else saved.numpy()

        kinds = {field.name: field.type for field in fields(cls)}
        return cls(**{name: typed(kinds[name], saved) for name, saved in state.items()})
