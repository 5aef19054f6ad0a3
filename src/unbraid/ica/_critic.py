"""An encoder with its loss: what training changes, and what it is judged by."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._checks import row_chunks
from unbraid.ica._frontend import Inputs
from unbraid.losses import DeltaLoss
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import infonce
from unbraid.losses._module import learned_contrast
from unbraid.nn import Head
from unbraid.sampling import Batch

# Bits are measured among at most this many pairs, so they cannot pass its logarithm, 12.
SCORED_PAIRS = 4096


class Critic(nn.Module):
    def __init__(self, encoder: nn.Module, criterion: DeltaLoss, window: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = Head(criterion.n_components)
        self.criterion = criterion
        self.window = window

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.encoder(inputs))

    @torch.no_grad()
    def embed(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """Without dropout, batch statistics or gradients."""
        was_training = self.training
        self.eval()
        # Small chunks keep the hidden layers in cache.
        chunks = row_chunks(len(rows), max(inputs.width, 2048))
        z = torch.cat([self(inputs(rows[chunk])) for chunk in chunks])
        self.train(was_training)
        return z

    def contrast(self, z: Tensor, z_tilde: Tensor, batch: Batch) -> Contrast:
        excluded, count = batch.not_negatives(self.window)
        delta = learned_contrast(self.criterion, z, z_tilde)
        excluded_here = torch.from_numpy(excluded).to(z.device)
        return delta._replace(excluded=excluded_here, n_negative_pairs=count)

    @torch.no_grad()
    def bits(self, z: Tensor, z_tilde: Tensor, batch: Batch) -> float:
        """InfoNCE's bound on the information between the halves: log(candidates) less the loss.

        The four losses share their best delta up to a term that cancels here (Lemma 1), so one
        measure serves them all.
        """
        delta = self.contrast(z, z_tilde, batch)
        own = torch.arange(len(z), device=z.device)[:, None]
        candidates = len(z) - (delta.excluded != own).sum(1)
        return float(candidates.log().mean() - infonce(delta)) / math.log(2)
