"""SlowVAE (Klindt et al. 2021), the baseline of Table 3 that is not contrastive."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from unbraid.nn import KittiEncoder
from unbraid.nn.convolutional import in_the_type_of
from unbraid.nn.layers import dense, seeded

GAMMA, RATE = 10.0, 6.0  # the weight of the Laplace prior, and its rate


class SlowVAE(nn.Module):
    """For masks of shape (batch, 1, 64, 64). A call gives the means of their codes."""

    def __init__(self, n_components: int, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self.encoder = KittiEncoder((1, 64, 64), 2 * n_components, generator)
        widths = pairwise((KittiEncoder.HIDDEN, *KittiEncoder.WIDTHS[::-1], 1))
        layers = [
            nn.ConvTranspose2d(n_in, n_out, 4, 2 if at else 1, 1 if at else 0, device="meta")
            for at, (n_in, n_out) in enumerate(widths)
        ]
        self.decoder = nn.Sequential(
            dense(n_components, KittiEncoder.HIDDEN, generator),
            nn.Unflatten(1, (-1, 1, 1)),
            *(part for layer in layers for part in (nn.ReLU(), seeded(layer, generator))),
        )

    def forward(self, masks: Tensor) -> Tensor:
        return self.encoder(masks).chunk(2, dim=1)[0]

    def loss(self, masks: Tensor) -> Tensor:
        """For a pair, on average. The first halves are above the second ones."""
        means, log_variances = self.encoder(masks).chunk(2, dim=1)
        noise = torch.randn(means.shape, generator=self.generator).to(means)
        with in_the_type_of(masks):
            logits = self.decoder(means + (log_variances / 2).exp() * noise)
        misfit = binary_cross_entropy_with_logits(logits.float(), masks.float(), reduction="sum")
        partners = means.roll(len(means) // 2, dims=0)
        slow = kl_to_laplace(means - partners, log_variances, RATE)
        return 2 * (misfit + (kl_to_normal(means, log_variances) + GAMMA * slow).sum()) / len(means)


def kl_to_normal(means: Tensor, log_variances: Tensor) -> Tensor:
    return (means.square() + log_variances.exp() - log_variances - 1) / 2


def kl_to_laplace(means: Tensor, log_variances: Tensor, rate: float) -> Tensor:
    """From normal distributions to the density ``rate / 2 * exp(-rate * |z|)``."""
    spread = (log_variances / 2).exp() * math.sqrt(2)
    ratio = means / spread
    mean_size = spread / math.sqrt(math.pi) * (-ratio.square()).exp() + means * ratio.erf()
    entropy = (log_variances + math.log(2 * math.pi * math.e)) / 2
    return rate * mean_size - math.log(rate / 2) - entropy
