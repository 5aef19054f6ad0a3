"""A fitted model: all that `transform` and `score` need, and its form in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid._frames import Recording
from unbraid._limits import check_window
from unbraid.ica._critic import FRAMES_AT_ONCE, SCORED_PAIRS, Critic
from unbraid.ica._encoders import Architecture, build_encoders, check_architectures
from unbraid.ica._frame_frontend import AnyFrontend, FrameFrontend
from unbraid.ica._frontend import Frontend
from unbraid.io.spool import stacked
from unbraid.losses import DeltaLoss
from unbraid.sampling import Joined, Pairs
from unbraid.training import plain_torch

CHUNK_ROWS = 1024
_CHUNK_CELLS = 2**23
_CHUNKS_AT_ONCE = 64


@dataclass(frozen=True)
class FactorModel:
    frontends: Sequence[AnyFrontend]  # one, or one for each of two modalities
    architectures: Sequence[Architecture]
    critic: Critic  # on the CPU, in evaluation mode
    centre: np.ndarray  # factors = (embedding - centre) @ readout
    readout: np.ndarray

    @plain_torch()
    @torch.no_grad()
    def embed(
        self, data: Joined, rows: np.ndarray, side: int, chunk_rows: int = CHUNK_ROWS
    ) -> Tensor:
        frontend = self.frontends[0 if self.critic.shared else side]
        if isinstance(frontend, FrameFrontend):
            chunk_rows = min(chunk_rows, FRAMES_AT_ONCE)
        chunk_rows = min(chunk_rows, _CHUNK_CELLS // (frontend.window * len(frontend.mean)) + 1)
        z = torch.empty(len(rows), len(self.centre))
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
            inputs = frontend.project(frontend.standardised(data, chunk, height=chunk_rows))
            z[start : start + len(chunk)] = self.critic(inputs, side)[: len(chunk)]
        return z

    def transform(
        self, recordings: Sequence[Recording], side: int = 0, chunk_rows: int = CHUNK_ROWS
    ) -> np.ndarray:
        """The factors of all rows, end to end; if they are many, in a temporary file."""
        data = Joined(recordings)

        def piece(start: int) -> np.ndarray:
            rows = np.arange(start, min(start + _CHUNKS_AT_ONCE * chunk_rows, len(data)))
            z = self.embed(data, rows, side, chunk_rows).numpy()
            with np.errstate(over="ignore", invalid="ignore"):
                factors = np.einsum("ij,jk->ik", z - self.centre, self.readout).astype(np.float32)
            if len(lost := rows[~np.isfinite(factors).all(1)]):
                raise InputError(
                    f"Row {lost[0]} lies so far outside the training data that its factors "
                    "overflow. Check the units, and look for a placeholder such as 1e38."
                )
            return factors

        return stacked(map(piece, range(0, max(1, len(data)), _CHUNKS_AT_ONCE * chunk_rows)))

    @plain_torch()
    def score(self, recordings: Sequence[Recording], pairs: Pairs) -> float:
        if len(pairs) < 2:
            raise InputError("A score compares pairs with each other, but the data holds only one.")
        batch = pairs.sample(SCORED_PAIRS, np.random.default_rng(0))
        z, z_tilde = (self.embed(Joined(recordings), batch[side], side) for side in (0, 1))
        return self.critic.bits(z, z_tilde, batch)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        criterion = self.critic.criterion
        description = {
            "window": self.critic.window,
            "encoders": list(self.architectures),
            "box": self.critic.box,
            "loss": criterion.loss,
            "beta": list(criterion.beta),
            "offsets": criterion.offsets,
        }
        tensors = {
            "output.centre": torch.tensor(self.centre),
            "output.readout": torch.tensor(self.readout),
        }
        for side, frontend in enumerate(self.frontends):
            tensors |= {f"inputs.{side}.{name}": t for name, t in frontend.to_tensors().items()}
        return description, tensors | self.critic.state_dict()

    @classmethod
    @plain_torch()
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], own: Sequence[nn.Module]
    ) -> "FactorModel":
        rest, unused = dict(tensors), torch.Generator()
        architectures, window = description["encoders"], description["window"]
        check_architectures(architectures, sum(tensor.numel() for tensor in tensors.values()))
        frontends = []
        for side in range(len(architectures)):
            prefix = f"inputs.{side}."
            names = [name for name in rest if name.startswith(prefix)]
            parts = {name.removeprefix(prefix): rest.pop(name) for name in names}
            kind = FrameFrontend if "frame_shape" in parts else Frontend
            frontends.append(kind.from_tensors(parts, window))
            check_window(window, len(frontends[-1].deviation))
        centre, readout = rest.pop("output.centre").numpy(), rest.pop("output.readout").numpy()
        if readout.shape != (len(centre),) * 2:
            raise ValueError("the readout does not fit the factors")
        criterion = DeltaLoss(
            len(centre),
            description["loss"],
            beta=description["beta"],
            offsets=description["offsets"],
            learn_scale=True,
            generator=unused,
        )
        critic = Critic(build_encoders(architectures, own, unused), criterion, window)
        critic.set_box(description["box"])
        critic.load_state_dict(rest)
        return cls(frontends, architectures, critic.eval(), centre, readout)
