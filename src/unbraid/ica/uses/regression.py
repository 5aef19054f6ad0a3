"""A small network, or a linear map, fitted by least squares once the factors are known."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.ica.embedding import CHUNK_ROWS, in_whole_tiles
from unbraid.ica.encoders import Architecture, build_encoders, check_architectures
from unbraid.stats.moments import least_squares
from unbraid.training import Soap, Stage, Trainer, default_torch_state

BATCH, LEARNING_RATE, WEIGHT_DECAY = 256, 1e-2, 0.1
_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class Regression:
    """Its inputs and targets have about zero mean and unit variance."""

    architecture: Architecture
    network: nn.Module

    @classmethod
    @default_torch_state()
    def linear(cls, inputs: Tensor, targets: Tensor) -> Self:
        sizes = {"n_inputs": inputs.shape[1], "n_outputs": targets.shape[1]}
        return cls.from_saved(
            {"kind": "linear", **sizes}, {"shortcut.weight": _least_squares(inputs, targets)}
        )

    @classmethod
    @default_torch_state()
    def trained(
        cls,
        inputs: Tensor,
        targets: Tensor,
        steps: int,
        rng: np.random.Generator,
    ) -> Self:
        """It starts from the linear map."""
        sizes = {"n_inputs": inputs.shape[1], "n_outputs": targets.shape[1]}
        architecture = {"kind": "fast", **sizes, "width": 48, "hidden": 64, "depth": 2}
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        (network,) = build_encoders([architecture], (), generator)
        network.get_parameter("shortcut.weight").data[:] = _least_squares(inputs, targets)

        def losses() -> Iterator[Tensor]:
            while True:
                some = rng.integers(len(inputs), size=BATCH)
                yield nn.functional.mse_loss(network(inputs[some]), targets[some])

        stage = Stage(
            "regression", steps, LEARNING_RATE, steps, WEIGHT_DECAY, 10, 0.7, tolerance=math.inf
        )
        optimiser = Soap(network.parameters())
        Trainer(steps).run(stage, network, optimiser, losses(), lambda: (0, 0))
        return cls(architecture, network.requires_grad_(False))

    @classmethod
    @default_torch_state()
    def from_saved(cls, architecture: Architecture, state: dict[str, Tensor]) -> Self:
        check_architectures([architecture], sum(tensor.numel() for tensor in state.values()))
        (network,) = build_encoders([architecture], (), torch.Generator())
        network.requires_grad_(False).load_state_dict(state)
        return cls(architecture, network)

    @property
    def is_linear(self) -> bool:
        return self.architecture["kind"] == "linear"

    @default_torch_state()
    @torch.no_grad()
    def __call__(self, inputs: Tensor | np.ndarray) -> np.ndarray:
        widest = max(self.architecture["n_inputs"], self.architecture["n_outputs"])
        height = in_whole_tiles(min(CHUNK_ROWS, _CHUNK_CELLS // widest + 1))
        outputs = np.empty((len(inputs), self.architecture["n_outputs"]), np.float32)
        for start in range(0, len(inputs), height):
            # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
            some, chunk = inputs[start : start + height], torch.zeros(height, inputs.shape[1])
            chunk.numpy()[: len(some)] = np.asarray(some)
            outputs[start : start + height] = self.network(chunk)[: len(some)].numpy()
        return outputs


def _least_squares(inputs: Tensor, targets: Tensor) -> Tensor:
    """As the weight of a linear layer. Inputs that repeat each other share their weight."""
    return torch.tensor(least_squares(inputs.numpy(), targets.numpy()).T).float().contiguous()
