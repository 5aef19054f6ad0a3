"""Scoring a candidate without labels: how well its factors predict channels that it was not shown.

A quarter of the channels is hidden at a time, and predicted on held-out rows from the nearest
neighbours among the training rows. Only what channels share, and what recurs, can score.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels import side_by_side
from unbraid.data import Batch
from unbraid.ica.analysis import _axes
from unbraid.ica.fit.stages.linear import DAMPING
from unbraid.ica.fit.state import Side

QUARTERS = 4
REFERENCE_ROWS, QUERY_ROWS, NEIGHBOURS = 4000, 2000, 100
MOST_TARGETS = 256  # columns of a quarter
_QUERIES_AT_ONCE = 32  # whose distances stay in the cache

Embed = Callable[[Tensor], Tensor]  # from scaled windows to factors, up to an affine map


class Measurements(NamedTuple):
    """What is measured of one candidate on the held-out rows."""

    neighbours: list[Tensor]  # for each quarter, (judged rows, neighbours) among the reference rows
    bits: float  # that held-out pairs would share if the factors were Gaussian
    time_scale: float  # of its slowest direction, in lags


class ChannelPrediction:
    """Predicts hidden channels from a candidate's factors, by nearest neighbours.

    It holds the features at one width. The neighbours are sought among the ``reference`` rows of
    the training data, for the second halves of the ``held_out`` pairs.
    """

    def __init__(self, side: Side, reference: np.ndarray, held_out: Batch) -> None:
        self._whitening, self._n_reference = side.whitening, len(reference)
        self._lines = side.steps.scaled(side.features, np.concatenate([reference, held_out.second]))
        self._partners = side.steps.scaled(side.features, held_out.first)
        groups = side.steps.column_groups()
        quarters = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % QUARTERS
        self._hidden = [torch.from_numpy(quarters == at) for at in np.unique(quarters)]
        self._targets = [self._target(hidden) for hidden in self._hidden]

    @torch.no_grad()
    def measurements(self, *embeds: Embed) -> list[Measurements]:
        """Measure each of these candidates, with each quarter of the channels hidden in turn."""
        found = [
            side_by_side([partial(self._nearest, embed(lines)) for embed in embeds])
            for lines in self._imputed()
        ]
        neighbours = zip(*found, strict=True)
        return [
            Measurements(list(own), *self._slowness(embed))
            for own, embed in zip(neighbours, embeds, strict=True)
        ]

    @torch.no_grad()
    def explained(self, embed: Embed) -> float:
        """`score` with nothing hidden: how much of the features the factors hold."""
        return self.score(Measurements([self._nearest(embed(self._lines))] * QUARTERS, 0.0, 0.0))

    def score(self, measurements: Measurements) -> float:
        """The R² of the hidden features. The candidate may be of another width."""
        errors = total = 1e-12
        for target, nearest in zip(self._targets, measurements.neighbours, strict=False):
            known, true = target.tensor_split([self._n_reference])
            predicted = torch.nn.functional.embedding_bag(nearest, known, mode="mean")
            errors += float((true - predicted).square().sum())
            total += float(true.square().sum())
        return 1 - errors / total

    def _slowness(self, embed: Embed) -> tuple[float, float]:
        known, second = embed(self._lines).double().tensor_split([self._n_reference])
        steps = (second - embed(self._partners)).numpy() @ _axes.whitening(known.numpy())
        # Against the variance of the training rows, for a block sees little of a slow factor.
        rho = 1 - np.linalg.eigvalsh(steps.T @ steps / len(steps)).clip(1e-9, 2) / 2
        return float(-np.log2(1 - rho**2).sum() / 2), float(1 / (1 - rho.max()))

    def _target(self, hidden: Tensor) -> Tensor:
        """Partly whitened, as the decoder's is."""
        columns = self._lines[:, hidden][:, :: -(-int(hidden.sum()) // MOST_TARGETS)]
        columns = columns - columns[: self._n_reference].mean(0)
        known = columns[: self._n_reference].double().numpy()
        white = _axes.damped_whitening(known.T @ known / len(known), DAMPING)
        return columns @ torch.from_numpy(white).float()

    def _imputed(self) -> Iterator[Tensor]:
        """With each quarter replaced by its linear prediction from the rest, under probabilistic
        PCA. Zeros would wreck a candidate that subtracts one channel from another."""
        assert self._whitening is not None
        directions, known = self._whitening.directions, self._lines[: self._n_reference]
        variances = (known @ directions).square().mean(0).double()
        unexplained = float(known.square().mean(0).sum() - variances.sum())
        noise = max(unexplained / max(1, len(directions) - len(variances)), 1e-3)
        for hidden in self._hidden:
            shown = directions[~hidden].double()
            precision = shown.T @ shown + torch.diag(noise / variances.clamp(min=1e-12))
            weights = shown @ torch.linalg.solve(precision, directions[hidden].double().T)
            lines = self._lines.clone()
            lines[:, hidden] = self._lines[:, ~hidden] @ weights.float()
            yield lines

    def _nearest(self, factors: Tensor) -> Tensor:
        z = factors.double().numpy()
        z = (z - z[: self._n_reference].mean(0)) @ _axes.whitening(z[: self._n_reference])
        known, queries = torch.from_numpy(z).float().tensor_split([self._n_reference])
        count = max(1, min(NEIGHBOURS, len(known) // 20))
        return torch.from_numpy(nearest_rows(known.numpy(), queries.numpy(), count))


def nearest_rows(known: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each float32 query, so many nearest ``known`` rows, in no order.

    A row's number takes the place of the last bits of its squared distance, since partitioning
    values is several times as fast as partitioning their places. Among 4000 rows, distances that
    differ by under 0.03% may so be taken in the wrong order.
    """
    numbers, mask = np.arange(len(known), dtype=np.int32), 2 ** len(known).bit_length() - 1
    own, others = (np.square(one).sum(1, keepdims=True) for one in (queries, known))
    left = np.hstack([queries, own, np.ones_like(own)])
    right = np.hstack([-2 * known, np.ones_like(others), others]).T.copy()
    nearest = np.empty((len(queries), count), np.int64)
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        rows = slice(start, start + _QUERIES_AT_ONCE)
        keys = (left[rows] @ right).view(np.int32)  # floats above 0 sort as their bits do
        keys &= ~mask
        keys |= numbers
        keys.partition(count - 1)
        nearest[rows] = keys[:, :count] & mask
    return nearest
