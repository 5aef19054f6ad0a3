"""The map from channels to factors, with the critic that was trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import cut_at, n_rows
from unbraid.data.spool import stacked
from unbraid.ica import pairing
from unbraid.ica.critic import FRAMES_AT_ONCE, Critic, bits_of_each
from unbraid.ica.encoders import Architecture, build_encoders, check_architectures
from unbraid.losses import DeltaLoss
from unbraid.preprocessing import FrameScaling, Multiscale, Preprocessing, Scaling
from unbraid.preprocessing.chain import take_out
from unbraid.preprocessing.views import map_views
from unbraid.training import default_torch_state

CHUNK_ROWS = 960
_CHUNK_CELLS = 2**23
_CHUNKS_AT_ONCE = 64
_TILE_ROWS = 48


def in_whole_tiles(height: int) -> int:
    """BLAS takes 6, 8 or 16 rows at a time, and rounds any that are left over differently."""
    return height - height % _TILE_ROWS or height


@dataclass(frozen=True)
class Embedding:
    """One whose encoder sees a row, or a window around it."""

    steps: Sequence[Preprocessing]  # one, or one for each of two modalities
    architectures: Sequence[Architecture]
    critic: Critic  # on the CPU, in evaluation mode
    centre: np.ndarray  # factors = (codes - centre) @ readout
    readout: np.ndarray

    @property
    def is_small(self) -> bool:
        """Whether its operations are too small for torch's threads to pay."""
        return all(one["kind"] in ("fast", "linear") for one in self.architectures)

    @property
    def reach(self) -> int:
        """The rows that a row's factors draw on; 1 for a model without memory."""
        return self.steps[0].reach

    @property
    def widths(self) -> list[int]:
        """Over which it smooths."""
        return [self.steps[0].smoothing]

    def factors(self, data: Recordings, side: int = 0) -> np.ndarray:
        """Of all rows, end to end; if they are many, in a temporary file."""
        features, size = self.steps[-side].features(data, lazily=True), _CHUNKS_AT_ONCE * CHUNK_ROWS
        firsts = range(0, max(1, n_rows(data)), size)
        pieces = (np.arange(first, min(first + size, n_rows(data))) for first in firsts)
        return stacked(
            check_no_overflow(self.read_out(self.codes(features, rows, side)), rows)
            for rows in pieces
        )

    def factors_at(self, data: Recordings, rows: np.ndarray) -> np.ndarray:
        return self.read_out(self.codes(self.steps[0].features(data, lazily=True), rows))

    def halves(self, sides: Sequence[Recordings], batch: Batch) -> tuple[Tensor, Tensor]:
        """The codes of some pairs. The batch counts the rows of each modality in turn."""
        features = [steps.features(data) for steps, data in zip(self.steps, sides, strict=True)]
        before = sum(map(n_rows, sides[:-1]))
        return self.codes(features[0], batch.first), self.codes(
            features[-1], batch.second - before, 1
        )

    def pairs_in_time(self, data: Recordings, lag: tuple[int, int]) -> tuple[Recordings, Pairs]:
        """The rows that the fit would have taken of these, and their pairs."""
        (steps,) = self.steps
        return pairing.pairs_in_time(data, lag, steps.window, steps.smoothing, steps.per_channel)

    def as_the_fit_split(self, data: Recordings, pairs: Pairs) -> tuple[Recordings, Pairs, Pairs]:
        """For the rows of the fit: those rows with any breaks that it made, the training pairs, and
        the held-out ones."""
        return data, *pairs.split(pairing.HELD_OUT_SHARE)

    @default_torch_state()
    @torch.no_grad()
    def bits_of_pairs(self, sides: Sequence[Recordings], batch: Batch) -> np.ndarray:
        return bits_of_each(self.critic.contrast(*self.halves(sides, batch), batch))

    @default_torch_state()
    @torch.no_grad()
    def codes(self, features: Recordings, rows: np.ndarray, side: int = 0) -> Tensor:
        """What the critic takes, from what the steps' filters have made of the channels."""
        steps = self.steps[-side]
        most = FRAMES_AT_ONCE if isinstance(steps.scaling, FrameScaling) else CHUNK_ROWS
        height = in_whole_tiles(min(most, _CHUNK_CELLS // steps.width + 1))
        z = torch.empty(len(rows), len(self.centre))
        for start in range(0, len(rows), height):
            chunk = rows[start : start + height]
            # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
            inputs = steps.project(steps.scaled(features, chunk, height=height))
            z[start : start + len(chunk)] = self.critic(inputs, side)[: len(chunk)]
        return z

    def read_out(self, codes: Tensor) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.einsum("ij,jk->ik", codes.numpy() - self.centre, self.readout).astype(
                np.float32
            )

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
            "multiscale": None,
        }
        tensors = {name: tensor for _, own in saved for name, tensor in own.items()}
        tensors["output.centre"] = torch.tensor(self.centre)
        tensors["output.readout"] = torch.tensor(self.readout)
        return description, tensors | self.critic.state_dict()


@dataclass(frozen=True)
class MultiscaleEmbedding(Embedding):
    """One whose encoder sees a row's past or its future. The factors are the mean of the two, which
    has no delay.

    Its ``steps`` do not lead to the encoder. They smooth the channels at the width that weighs
    most, for the diagnosis, and pairs are counted by the middles of
    those windows.
    """

    channels: Scaling
    multiscale: Multiscale
    gap: tuple[int, int]  # the range of rows from the end of a past to the start of its future
    shortest: int  # the rows in a pair of the narrowest windows
    held_out: np.ndarray  # the blocks of rows that the fit held out

    @property
    def reach(self) -> int:
        return self.multiscale.reach

    @property
    def widths(self) -> list[int]:
        return sorted({one.width for one in self.multiscale.windows})

    @default_torch_state()
    @torch.no_grad()
    def factors(self, data: Recordings, side: int = 0) -> np.ndarray:
        found = stacked(map_views(self.channels, self.multiscale, data, self._of_both))
        return check_no_overflow(found, range(len(found)))

    @default_torch_state()
    @torch.no_grad()
    def factors_at(self, data: Recordings, rows: np.ndarray) -> np.ndarray:
        rising, places = np.unique(rows, return_inverse=True)
        pieces = map_views(self.channels, self.multiscale, data, self._of_both, (rising, rising))
        return np.concatenate(list(pieces))[places]

    def _of_both(self, past: Tensor, future: Tensor) -> np.ndarray:
        return self.read_out((self._encoded(past) + self._encoded(future)) / 2)

    @default_torch_state()
    @torch.no_grad()
    def halves(self, sides: Sequence[Recordings], batch: Batch) -> tuple[Tensor, Tensor]:
        width = self.steps[0].smoothing
        ends = batch.first + (width - 1) // 2
        (lasts, of_first), (firsts, of_second) = (
            np.unique(rows, return_inverse=True)
            for rows in (ends, np.maximum(batch.second - width // 2, ends + 1))
        )

        def of_both(past: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
            return self._encoded(past), self._encoded(future)

        pieces = map_views(self.channels, self.multiscale, sides[0], of_both, (lasts, firsts))
        pasts, futures = map(torch.cat, zip(*pieces, strict=True))
        return pasts[of_first], futures[of_second]

    def pairs_in_time(self, data: Recordings, lag: tuple[int, int]) -> tuple[Recordings, Pairs]:
        data, width = pairing.multiscale_rows(data, self.shortest), self.steps[0].smoothing
        pairing.check_room(data, self.gap[0] + width - 1, width, width)
        return data, Pairs.of(data, (self.gap[0] + width - 1, self.gap[1] + width - 1), width)

    def as_the_fit_split(self, data: Recordings, pairs: Pairs) -> tuple[Recordings, Pairs, Pairs]:
        return cut_at(data, self.held_out.ravel()), *pairs.split_at(self.held_out)

    def _encoded(self, lines: Tensor) -> Tensor:
        height = in_whole_tiles(min(CHUNK_ROWS, _CHUNK_CELLS // 16 // lines.shape[1] + _TILE_ROWS))
        *whole, last = lines.split(height)
        # Always a whole chunk: BLAS rounds differently when it is given only a few rows.
        chunks = *whole, nn.functional.pad(last, (0, 0, 0, height - len(last)))
        return torch.cat([self.critic(chunk, 0) for chunk in chunks])[: len(lines)]

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description, tensors = super().to_saved()
        own = {"gap": list(self.gap), "shortest": self.shortest, "held_out": self.held_out.tolist()}
        tensors |= self.channels.state("channels.") | self.multiscale.state("multiscale.")
        return description | {"multiscale": own}, tensors


@default_torch_state()
def embedding_from_saved(
    description: dict[str, Any], tensors: dict[str, Tensor], own: Sequence[nn.Module]
) -> Embedding:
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
    more = description["multiscale"]
    of_filters = [take_out(rest, f"{name}.") for name in ("channels", "multiscale")]
    encoders = build_encoders(architectures, own, unused)
    critic = Critic(encoders, criterion, 1 if more else steps[0].reach)
    critic.set_box(description["box"])
    critic.load_state_dict(rest)
    parts = steps, architectures, critic.eval(), centre, readout
    if not more:
        return Embedding(*parts)
    filters = Scaling.from_state(of_filters[0]), Multiscale.from_state(of_filters[1])
    low, high = more["gap"]
    return MultiscaleEmbedding(
        *parts, *filters, (low, high), more["shortest"], np.array(more["held_out"])
    )


def check_no_overflow(factors: np.ndarray, rows: np.ndarray | range) -> np.ndarray:
    for chunk in row_chunks(*factors.shape):
        if len(lost := np.flatnonzero(~np.isfinite(factors[chunk]).all(1))):
            raise InputError(
                f"Row {rows[chunk.start + lost[0]]} lies so far outside the training data, or so "
                "near such a row, that its factors overflow. Check the units, and look for a "
                "placeholder such as 1e38."
            )
    return factors
