"""What the estimator adds to Eqs. 3 to 6 so that a few thousand small batches are enough."""

import math

from torch import Tensor
from torch.nn.functional import logsigmoid

from unbraid._kernels import Reduction
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import EQUATIONS

NCE_NOISE_RATIO = 100
# The weight of `sharpness`. SCL needs more: its squared ratios rest on the very closest pairs.
TEMPERING = {"infonce": 0.25, "nce": 0.25, "nwj": 0.25, "scl": 1.0}
UNTEMPERED = 0.25


def steady_loss(name: str, delta: Contrast) -> Tensor:
    """A loss with the same best delta as the equation of that name."""
    if name == "nce":
        # Gutmann and Hyvärinen's NCE with many noise samples for each pair. At one for one, as in
        # Eq. 3, close pairs are told from noise too easily to teach much.
        shift = math.log(NCE_NOISE_RATIO)
        noise = delta._replace(alpha=delta.alpha + shift).mean_over_negatives(
            Reduction.SUM_SOFTPLUS
        )
        return NCE_NOISE_RATIO * noise - logsigmoid(-delta.positive - shift).mean()
    loss = EQUATIONS[name](delta)
    if name == "scl":
        # Its two terms range over orders of magnitude from batch to batch; bring their mean to 1.
        positives = (-delta.positive.detach()).exp().mean()
        negatives = loss.detach() + 2 * positives
        return loss / ((positives + negatives) / 2).clamp(min=1e-12)
    return loss


def sharpness(delta: Contrast) -> Tensor:
    """The positives' mean distance, as far as an axis has more than a quarter of its likeliest.

    With close pairs the best critic is so sharp that nearly every anchor is right and has no
    gradient. As a penalty, this widens it. For small steps that changes the best embedding only in
    scale, and the allowance keeps it from silencing a weak factor.
    """
    betas = delta.z.new_tensor(delta.betas)
    per_axis = (delta.z - delta.z_tilde).abs().clamp(min=1e-12).pow(betas).mean(0)
    return (per_axis - UNTEMPERED / betas).relu().sum()
