"""A fitted model: all that `transform` and `score` need, and its form in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.ica._critic import SCORED_PAIRS, Critic
from unbraid.ica._encoders import Architecture, build_encoder
from unbraid.ica._frontend import Frontend
from unbraid.losses import DeltaLoss
from unbraid.sampling import Pairs
from unbraid.training import plain_torch

CHUNK_ROWS = 1024


@dataclass(frozen=True)
class FactorModel:
    frontend: Frontend
    architecture: Architecture
    critic: Critic  # on the CPU, in evaluation mode
    centre: np.ndarray  # factors = (embedding - centre) @ readout
    readout: np.ndarray

    @plain_torch()
    @torch.no_grad()
    def embed(
        self, recording: np.ndarray, rows: np.ndarray, chunk_rows: int = CHUNK_ROWS
    ) -> Tensor:
        z = torch.empty(len(rows), len(self.centre))
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
            inputs = self.frontend.encoder_input(recording, chunk, height=chunk_rows)
            z[start : start + len(chunk)] = self.critic(inputs)[: len(chunk)]
        return z

    def transform(self, recording: np.ndarray, chunk_rows: int = CHUNK_ROWS) -> np.ndarray:
        factors = self.embed(recording, np.arange(len(recording)), chunk_rows).numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(factors), chunk_rows):
                chunk = factors[start : start + chunk_rows]
                chunk[:] = np.einsum("ij,jk->ik", chunk - self.centre, self.readout)
        lost = np.flatnonzero(~np.isfinite(factors).all(1))
        if len(lost):
            raise InputError(
                f"Row {lost[0]} lies so far outside the training data that its factors overflow. "
                "Check the units, and look for a placeholder such as 1e38."
            )
        return factors

    @plain_torch()
    def score(self, recordings: Sequence[np.ndarray], pairs: Pairs) -> float:
        if len(pairs) < 2:
            raise InputError("A score compares pairs with each other, but the data holds only one.")
        batch = pairs.sample(SCORED_PAIRS, np.random.default_rng(0))
        z, z_tilde = (self._embed_joined(recordings, rows) for rows in batch)
        return self.critic.bits(z, z_tilde, batch)

    def _embed_joined(self, recordings: Sequence[np.ndarray], rows: np.ndarray) -> Tensor:
        starts = np.cumsum([0, *map(len, recordings)])
        homes = np.searchsorted(starts, rows, side="right") - 1
        z = torch.empty(len(rows), len(self.centre))
        for home in np.unique(homes):
            here = np.flatnonzero(homes == home)
            z[here] = self.embed(recordings[home], rows[here] - starts[home])
        return z

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        criterion = self.critic.criterion
        description = {
            "window": self.frontend.window,
            "encoder": self.architecture,
            "box": self.critic.head.box,
            "loss": criterion.loss,
            "beta": list(criterion.beta),
            "offsets": criterion.offsets,
        }
        arrays = {
            "input.mean": self.frontend.mean,
            "input.deviation": self.frontend.deviation,
            "input.limits": self.frontend.limits,
            "output.centre": self.centre,
            "output.readout": self.readout,
        }
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        if self.frontend.projection is not None:
            tensors["input.projection"] = self.frontend.projection
        return description, tensors | self.critic.state_dict()

    @classmethod
    @plain_torch()
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], own: nn.Module | None
    ) -> "FactorModel":
        rest, unused = dict(tensors), torch.Generator()
        frontend = Frontend(
            rest.pop("input.mean").numpy(),
            rest.pop("input.deviation").numpy(),
            rest.pop("input.limits").numpy(),
            description["window"],
            rest.pop("input.projection", None),
        )
        centre, readout = rest.pop("output.centre").numpy(), rest.pop("output.readout").numpy()
        criterion = DeltaLoss(
            len(centre),
            description["loss"],
            beta=description["beta"],
            offsets=description["offsets"],
            learn_scale=True,
            generator=unused,
        )
        critic = Critic(
            build_encoder(description["encoder"], own, unused), criterion, frontend.window
        )
        critic.head.box = description["box"]
        critic.load_state_dict(rest)
        return cls(frontend, description["encoder"], critic.eval(), centre, readout)
