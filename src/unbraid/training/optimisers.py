"""What the loop needs of an optimiser, and those that are not plain SOAP."""

from collections.abc import Iterable
from typing import Protocol, cast

import torch
from torch import Tensor

from unbraid.training.checkpoint import State, Stateful
from unbraid.training.soap import Soap


class Optimiser(Protocol):
    def step(self, learning_rate: float, decay: float) -> None:
        """Step the parameters along their ``.grad``, and clear it."""


class Adam:
    """torch's Adam as it comes, which is the paper's optimiser."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._adam = torch.optim.Adam([{"params": list(parameters)}])

    def step(self, learning_rate: float, decay: float) -> None:
        self._adam.param_groups[0].update(lr=learning_rate, weight_decay=decay)
        self._adam.step()
        self._adam.zero_grad()

    def state(self) -> State:
        return {str(at): moments for at, moments in self._adam.state_dict()["state"].items()}

    def restore(self, state: State) -> None:
        moments = {int(at): saved for at, saved in state.items()}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})


class Decayed:
    """An optimiser, with further weight decay for some of its parameters."""

    def __init__(self, optimiser: Soap, parameters: Iterable[Tensor], decay: float) -> None:
        self._optimiser, self._parameters, self._decay = optimiser, list(parameters), decay
        self.state, self.restore = optimiser.state, optimiser.restore

    def step(self, learning_rate: float, decay: float) -> None:
        for parameter in self._parameters:
            parameter.detach().mul_(1 - learning_rate * self._decay)
        self._optimiser.step(learning_rate, decay)


class Together:
    """Several optimisers, each at its own multiple of the rate."""

    def __init__(self, *parts: tuple[Optimiser, float]) -> None:
        self._parts = parts

    def step(self, learning_rate: float, decay: float) -> None:
        for optimiser, multiple in self._parts:
            optimiser.step(multiple * learning_rate, decay)

    def state(self) -> State:
        return {"parts": [part.state() for part in self._stateful()]}

    def restore(self, state: State) -> None:
        for part, saved in zip(self._stateful(), state["parts"], strict=True):
            part.restore(saved)

    def _stateful(self) -> list[Stateful]:
        return [cast(Stateful, optimiser) for optimiser, _ in self._parts]
