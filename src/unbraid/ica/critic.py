"""An encoder with its loss: what training changes, and what it is judged by."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from unbraid import _ranks
from unbraid.data import Batch
from unbraid.ica.inputs import Inputs
from unbraid.losses import DeltaLoss
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import infonce, infonce_of_each
from unbraid.losses._module import learned_contrast
from unbraid.nn import Head, compiled_networks
from unbraid.training import to_device

# Bits are measured among at most this many pairs, so they cannot pass its logarithm, 12.
SCORED_PAIRS = 4096
ROWS_AT_ONCE, FRAMES_AT_ONCE, _CELLS_AT_ONCE = 1024, 128, 2**22
_GROUPS_APART = 1000.0  # nats


class Critic(nn.Module):
    """``side`` is 0 for the first halves and 1 for the second. With one encoder it is ignored."""

    def __init__(self, encoders: Sequence[nn.Module], criterion: DeltaLoss, window: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.heads = nn.ModuleList(Head(criterion.n_components) for _ in encoders)
        self.criterion = criterion
        self.window = window  # the rows that one input draws on
        self.stretch: Tensor | None = None  # of each axis's steps, during training

    @property
    def shared(self) -> bool:
        return len(self.encoders) == 1

    @property
    def box(self) -> bool:
        return self.head(0).box

    def head(self, side: int) -> Head:
        head = self.heads[0 if self.shared else side]
        assert isinstance(head, Head)
        return head

    def set_box(self, box: bool) -> None:
        self.head(0).box = self.head(1).box = box

    def follow_with(self, centre: np.ndarray, matrix: np.ndarray) -> None:
        """Append the affine map ``(z - centre) @ matrix`` to the head of each encoder."""
        for side in range(len(self.heads)):
            self.head(side).follow_with(centre, matrix)

    def forward(self, inputs: Tensor, side: int) -> Tensor:
        return self.head(side)(self.encoders[0 if self.shared else side](inputs))

    def encode(self, inputs: Inputs, rows: np.ndarray, side: int) -> Tensor:
        """For training."""
        return _ranks.in_shares(lambda some: self(inputs(some), side), rows)

    @torch.no_grad()
    @compiled_networks()
    def embed(self, inputs: Inputs, rows: np.ndarray, side: int) -> Tensor:
        """Without dropout, batch statistics or gradients."""
        if was_training := self.training:
            self.eval()
        # Small chunks keep the hidden layers in cache.
        most = ROWS_AT_ONCE if len(inputs.shape) == 1 else FRAMES_AT_ONCE
        height = min(most, _CELLS_AT_ONCE // inputs.width + 1)

        def in_chunks(some: np.ndarray) -> Tensor:
            chunks = (some[start : start + height] for start in range(0, len(some), height))
            return torch.cat([self(inputs(chunk), side) for chunk in chunks])

        z = _ranks.in_shares(in_chunks, rows)
        if was_training:
            self.train()
        return z

    def contrast(self, z: Tensor, z_tilde: Tensor, batch: Batch) -> Contrast:
        if self.stretch is not None:
            z_tilde = z.lerp(z_tilde, self.stretch)
        return within(learned_contrast(self.criterion, z, z_tilde), batch, self.window)

    @torch.no_grad()
    def bits(self, z: Tensor, z_tilde: Tensor, batch: Batch) -> float:
        return bits(self.contrast(z, z_tilde, batch))

    @torch.no_grad()
    def unstretch(self) -> None:
        """Make the criterion one for the pairs as they are: as much sharper as they are closer."""
        if self.stretch is not None:
            assert self.criterion.log_scale is not None
            self.criterion.log_scale.add_(self.stretch.log())
            if self.criterion.c is not None:
                self.criterion.c.sub_(self.stretch.log().sum())
            self.stretch = None


def bits(delta: Contrast) -> float:
    """InfoNCE's bound on the information between the halves: log(candidates) less the loss.

    The four losses share their best delta up to a term that cancels here (Lemma 1), so one
    measure serves them all.
    """
    return float(_candidates(delta).log().mean() - infonce(delta).detach()) / math.log(2)


@torch.no_grad()
def bits_of_each(delta: Contrast) -> np.ndarray:
    """For each pair. Their mean is `bits`."""
    return (_candidates(delta).log() - infonce_of_each(delta)).double().numpy() / math.log(2)


def _candidates(delta: Contrast) -> Tensor:
    own = torch.arange(len(delta.z), device=delta.z.device)[:, None]
    return len(delta.z) - (delta.excluded != own).sum(1)


def within_groups(delta: Contrast, n_groups: int) -> Contrast:
    """With negatives only from an anchor's own group; the batch is so many, one after the other.

    The groups are set far apart along one more axis, where the kernels give the others no weight.
    The contrast must leave out no negatives but each anchor's own partner.
    """
    if n_groups == 1:
        return delta
    assert delta.betas is not None
    size, beta = len(delta.z) // n_groups, delta.betas[0]  # one exponent has a faster kernel
    groups = torch.arange(len(delta.z), device=delta.z.device) // size
    axis = (groups * _GROUPS_APART ** (1 / beta))[:, None].to(delta.z)
    assert delta.negatives is delta.z_tilde
    z_tilde = torch.cat([delta.z_tilde, axis], 1)
    return delta._replace(
        z=torch.cat([delta.z, axis], 1),
        z_tilde=z_tilde,
        negatives=z_tilde,
        betas=(*delta.betas, beta),
        n_negative_pairs=len(groups) * (size - 1),
    )


def within(delta: Contrast, batch: Batch, window: int) -> Contrast:
    """The contrast without the negatives that share a row with their anchor."""
    excluded, count = batch.not_negatives(window)
    delta = delta._replace(on_all_ranks=_ranks.are_together())
    return delta._replace(excluded=to_device(excluded, delta.z.device), n_negative_pairs=count)
