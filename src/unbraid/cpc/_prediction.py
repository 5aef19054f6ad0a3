"""The heart of CPC: from each context, pick the encodings some steps ahead out of the others."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unbraid import _ranks
from unbraid._checks import row_chunks
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import infonce_of_each
from unbraid.losses._steadying import STEADY
from unbraid.training import to_device


class Sequences(NamedTuple):
    """A batch. An image is a sequence of rows, each with several places."""

    z: Tensor  # (sequences, steps, [places,] width)
    contexts: Tensor
    lengths: np.ndarray  # what follows is padding
    pools: np.ndarray  # sequences with the same number here are each other's negatives


class Predictor(nn.Module):
    """Log-bilinear: ``delta = -z . W_k c + alpha_k(c)`` for k steps ahead.

    alpha cancels in InfoNCE. The other three losses need it to normalise the ratio.
    """

    def __init__(self, n_contexts: int, width: int, ahead: int) -> None:
        super().__init__()
        self.ahead, self.width = ahead, width
        self.maps = nn.Linear(n_contexts, ahead * (width + 1))

    def loss(
        self, batch: Sequences, name: str, most_contexts: int, rng: np.random.Generator
    ) -> Tensor:
        """The mean over all predictions, from at most so many contexts."""
        deltas = [delta for delta, _ in self.contrasts(batch, most_contexts, rng)]
        losses = [
            len(delta.z) * STEADY[name](delta._replace(on_all_ranks=_ranks.are_together()))
            for delta in deltas
        ]
        return torch.stack(losses).sum() / sum(len(delta.z) for delta in deltas)

    def contrasts(
        self, batch: Sequences, most_contexts: int, rng: np.random.Generator
    ) -> Iterator[tuple[Contrast, np.ndarray]]:
        """For each pool, its predictions, and how far ahead each is. Padding is in neither the
        contexts, nor the targets, nor the negatives."""
        n_steps, device = batch.z.shape[1], batch.z.device
        n_places = math.prod(batch.z.shape[2:-1])
        z, contexts = batch.z.flatten(0, -2), batch.contexts.flatten(0, -2)
        sequences, steps, _ = np.indices((len(batch.z), n_steps, n_places)).reshape(3, -1)
        room = batch.lengths[sequences] - 1 - steps  # the steps that follow
        chosen = np.sort(rng.permutation(np.flatnonzero(room > 0))[:most_contexts])
        for pool in np.unique(batch.pools[sequences[chosen]]):
            is_here = batch.pools[sequences] == pool
            members, own = np.flatnonzero(is_here & (room >= 0)), chosen[is_here[chosen]]
            which, ahead = np.nonzero(np.arange(self.ahead) < room[own, None])
            targets = to_device(
                np.searchsorted(members, own[which] + (ahead + 1) * n_places), device
            )
            outputs = self.maps(contexts.index_select(0, to_device(own, device))).view(
                -1, self.width + 1
            )
            outputs = outputs.index_select(0, to_device(which * self.ahead + ahead, device))
            guesses, alpha = outputs[:, :-1] / self.width**0.5, outputs[:, -1]
            negatives = z.index_select(0, to_device(members, device))
            true = negatives.index_select(0, targets)
            delta = Contrast(
                z=guesses,
                z_tilde=true,
                negatives=negatives,
                alpha=alpha,
                alpha_tilde=alpha.new_zeros(len(alpha)),
                alpha_negatives=alpha.new_zeros(len(members)),
                betas=None,
                excluded=targets[:, None],
                n_negative_pairs=len(which) * (len(members) - 1),
            )
            yield delta, ahead + 1


class Scores(NamedTuple):
    """For each step ahead; NaN where no sequence is that long."""

    accuracy: np.ndarray
    chance: np.ndarray
    nats: np.ndarray  # log N - L
    ceiling: np.ndarray  # log N
    counts: np.ndarray

    @property
    def bits(self) -> float:
        return float(np.nansum(self.nats * self.counts) / self.counts.sum() / math.log(2))


def scores(contrasts: Sequence[tuple[Contrast, np.ndarray]], most_ahead: int) -> Scores:
    sums = np.zeros((5, most_ahead))
    for delta, ahead in contrasts:
        size = len(delta.negatives)
        chunks = row_chunks(len(delta.z), size)
        picked = torch.cat([(delta.z[rows] @ delta.negatives.T).argmax(1) for rows in chunks])
        right = (picked == delta.excluded[:, 0]).cpu().numpy()
        nats = math.log(size) - infonce_of_each(delta).cpu().numpy()
        for row, values in zip(sums, (right, 1 / size, nats, math.log(size), 1), strict=True):
            np.add.at(row, ahead - 1, np.asarray(values))
    means = sums[:4] / np.where(sums[4] > 0, sums[4], np.nan)
    return Scores(means[0], means[1], means[2], means[3], sums[4])
