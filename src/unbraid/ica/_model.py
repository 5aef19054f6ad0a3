"""A fitted model: all that `transform` and `score` need, and its form in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import n_rows
from unbraid.data.spool import stacked
from unbraid.ica._critic import FRAMES_AT_ONCE, SCORED_PAIRS, Critic, bits_of_each
from unbraid.ica._encoders import Architecture, build_encoders, check_architectures
from unbraid.losses import DeltaLoss
from unbraid.preprocessing import FrameScaling, Preprocessing
from unbraid.training import default_torch_state

CHUNK_ROWS = 960
_CHUNK_CELLS = 2**23
_CHUNKS_AT_ONCE = 64
_TILE_ROWS = 48


def in_whole_tiles(height: int) -> int:
    """BLAS takes 6, 8 or 16 rows at a time, and rounds any that are left over differently."""
    return height - height % _TILE_ROWS or height


@dataclass(frozen=True)
class FactorModel:
    """`score` takes channels. The other methods take what `features` makes of them."""

    steps: Sequence[Preprocessing]  # one, or one for each of two modalities
    architectures: Sequence[Architecture]
    critic: Critic  # on the CPU, in evaluation mode
    centre: np.ndarray  # factors = (embedding - centre) @ readout
    readout: np.ndarray

    @property
    def is_small(self) -> bool:
        """Whether its operations are too small for torch's threads to pay."""
        return all(one["kind"] in ("fast", "linear") for one in self.architectures)

    @default_torch_state()
    @torch.no_grad()
    def embed(
        self, features: Recordings, rows: np.ndarray, side: int = 0, chunk_rows: int = CHUNK_ROWS
    ) -> Tensor:
        steps = self.steps[0 if self.critic.shared else side]
        if isinstance(steps.scaling, FrameScaling):
            chunk_rows = min(chunk_rows, FRAMES_AT_ONCE)
        chunk_rows = in_whole_tiles(min(chunk_rows, _CHUNK_CELLS // steps.width + 1))
        z = torch.empty(len(rows), len(self.centre))
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
            inputs = steps.project(steps.scaled(features, chunk, height=chunk_rows))
            z[start : start + len(chunk)] = self.critic(inputs, side)[: len(chunk)]
        return z

    def factors(
        self, features: Recordings, side: int = 0, chunk_rows: int = CHUNK_ROWS
    ) -> np.ndarray:
        """Of all rows, end to end; if they are many, in a temporary file."""
        count = n_rows(features)

        def piece(start: int) -> np.ndarray:
            rows = np.arange(start, min(start + _CHUNKS_AT_ONCE * chunk_rows, count))
            z = self.embed(features, rows, side, chunk_rows).numpy()
            with np.errstate(over="ignore", invalid="ignore"):
                factors = np.einsum("ij,jk->ik", z - self.centre, self.readout).astype(np.float32)
            return check_no_overflow(factors, rows)

        return stacked(map(piece, range(0, max(1, count), _CHUNKS_AT_ONCE * chunk_rows)))

    @default_torch_state()
    def score(self, sides: Sequence[Recordings], pairs: Pairs) -> float:
        if len(pairs) < 2:
            raise InputError("A score compares pairs with each other, but the data holds only one.")
        batch = pairs.sample(SCORED_PAIRS, np.random.default_rng(0))
        return float(self.bits_of_pairs(self.features(sides), batch).mean())

    def features(self, sides: Sequence[Recordings]) -> list[Recordings]:
        """From the channels of each modality."""
        return [steps.features(data) for steps, data in zip(self.steps, sides, strict=True)]

    @torch.no_grad()
    def bits_of_pairs(self, sides: Sequence[Recordings], batch: Batch) -> np.ndarray:
        """``sides`` has the features of each modality, whose rows the batch counts in turn."""
        before = sum(map(n_rows, sides[:-1]))
        z = self.embed(sides[0], batch.first, side=0)
        z_tilde = self.embed(sides[-1], batch.second - before, side=1)
        return bits_of_each(self.critic.contrast(z, z_tilde, batch))

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        criterion = self.critic.criterion
        saved = [steps.to_saved(f"steps.{side}.") for side, steps in enumerate(self.steps)]
        description = {
            "steps": [kinds for kinds, _ in saved],
            "window": self.steps[0].window,
            "encoders": list(self.architectures),
            "box": self.critic.box,
            "loss": criterion.loss,
            "beta": list(criterion.beta),
            "offsets": criterion.offsets,
        }
        tensors = {name: tensor for _, own in saved for name, tensor in own.items()}
        tensors["output.centre"] = torch.tensor(self.centre)
        tensors["output.readout"] = torch.tensor(self.readout)
        return description, tensors | self.critic.state_dict()

    @classmethod
    @default_torch_state()
    def from_saved(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], own: Sequence[nn.Module]
    ) -> "FactorModel":
        rest, unused, architectures = dict(tensors), torch.Generator(), description["encoders"]
        check_architectures(architectures, sum(tensor.numel() for tensor in tensors.values()))
        steps = [
            Preprocessing.from_saved(kinds, rest, f"steps.{side}.", description["window"])
            for side, (kinds, _) in enumerate(zip(description["steps"], architectures, strict=True))
        ]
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
        critic = Critic(build_encoders(architectures, own, unused), criterion, steps[0].reach)
        critic.set_box(description["box"])
        critic.load_state_dict(rest)
        return cls(steps, architectures, critic.eval(), centre, readout)


def check_no_overflow(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if len(lost := rows[~np.isfinite(factors).all(1)]):
        raise InputError(
            f"Row {lost[0]} lies so far outside the training data that its factors overflow. "
            "Check the units, and look for a placeholder such as 1e38."
        )
    return factors
