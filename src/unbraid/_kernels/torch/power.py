"""Powers of absolute differences in plain torch, with a zero gradient at ties."""

import torch
from torch import Tensor

from unbraid._kernels.torch.constants import constant


def powers(differences: Tensor, betas: tuple[float, ...]) -> Tensor:
    """``|differences[..., k]| ** betas[k]``."""
    is_one = all(beta == betas[0] for beta in betas)
    if is_one and betas[0] in (1, 2):
        return differences.abs() if betas[0] == 1 else differences.square()
    size = differences.abs()
    exponent = betas[0] if is_one else constant(betas, size.dtype, size.device)
    if min(betas) > 2:
        return size.pow(exponent)
    # At a tie the slope is infinite below 1, and the curvature below 2. Autograd would multiply
    # them by 0 into NaN. Only a square has a curvature there that is neither infinite nor 0.
    tie = size < torch.finfo(size.dtype).tiny
    at_ties = 0.0 if is_one else differences.square() * (exponent == 2)
    return torch.where(tie, at_ties, size.masked_fill(tie, 1).pow(exponent))
