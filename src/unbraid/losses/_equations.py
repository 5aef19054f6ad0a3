"""Eqs. 3 to 6 of Matthes et al. 2023."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from unbraid._checks import check_choice
from unbraid._kernels import Reduction
from unbraid.losses._contrast import REDUCTIONS, Contrast


def nce(delta: Contrast, noise_ratio: float = 1) -> Tensor:
    """Eq. 3: ``-E log sig(-delta+) - E log(1 - sig(-delta-))``.

    With ``noise_ratio`` noise samples for each pair, the best delta is still the same.
    """
    if noise_ratio != 1:
        delta = delta._replace(alpha=delta.alpha + math.log(noise_ratio))
    attraction = -delta.mean(logsigmoid(-delta.positive))
    return attraction.add(delta.mean_over_negatives(Reduction.SUM_SOFTPLUS), alpha=noise_ratio)


def infonce(delta: Contrast) -> Tensor:
    """Eq. 4, divided through by its numerator: ``E log(1 + sum exp(delta+ - delta-))``."""
    return delta.less_positives().total(Reduction.LOG1P_SUM_EXP, 1 / delta.n_anchors)


def infonce_of_each(delta: Contrast) -> Tensor:
    """Each anchor's term of Eq. 4, outside autograd."""
    return delta.less_positives().rows(Reduction.LOG1P_SUM_EXP)[0]


def scl(delta: Contrast) -> Tensor:
    """Eq. 5: ``-2 E exp(-delta+) + E exp(-2 delta-)``."""
    if delta.betas is None:
        return _original_scl(delta)
    attraction = -2 * delta.mean((-delta.positive).exp())
    return attraction + delta.mean_over_negatives(Reduction.SUM_EXP_SQUARED)


def nwj(delta: Contrast) -> Tensor:
    """Eq. 6: ``E delta+ + E exp(-delta-)``."""
    return delta.mean(delta.positive) + delta.mean_over_negatives(Reduction.SUM_EXP)


def _original_scl(delta: Contrast) -> Tensor:
    """Eq. 5 with the similarity itself where ``exp(-d)`` stands, as in HaoChen et al. 2021."""

    def weighted(points: Tensor, offsets: Tensor) -> Tensor:
        return points * (-offsets).exp()[..., None]

    z, z_tilde = weighted(delta.z, delta.alpha), weighted(delta.z_tilde, delta.alpha_tilde)
    products = delta._replace(
        z=z,
        negatives=weighted(delta.negatives, delta.alpha_negatives),
        alpha=torch.zeros_like(delta.alpha),
        alpha_negatives=torch.zeros_like(delta.alpha_negatives),
    )
    attraction = -2 * delta.mean((z * z_tilde).sum(-1))
    return attraction + products.mean_over_negatives(Reduction.SUM_SQUARE)


EQUATIONS: dict[str, Callable[[Contrast], Tensor]] = {
    "infonce": infonce,
    "nce": nce,
    "scl": scl,
    "nwj": nwj,
}


def reduced(name: str, delta: Contrast, reduction: str) -> Tensor:
    """The loss as torch's own are reduced: the mean over the anchors, their sum, or each."""
    if check_choice("reduction", reduction, REDUCTIONS) == "none":
        return EQUATIONS[name](delta._replace(per_anchor=True))
    loss = EQUATIONS[name](delta)
    if reduction == "sum":
        return delta.n_anchors * loss.sum()
    return loss.mean() if loss.ndim else loss
