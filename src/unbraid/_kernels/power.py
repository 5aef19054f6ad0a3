"""Powers of absolute differences in plain torch, with a zero gradient at ties."""

import torch
from torch import Tensor


def sum_of_powers(differences: Tensor, betas: tuple[float, ...]) -> Tensor:
    """``sum_k |differences[..., k]| ** betas[k]``."""
    size = differences.abs()
    exponent = betas[0] if len(set(betas)) == 1 else size.new_tensor(betas)
    if min(betas) >= 1:
        return size.pow(exponent).sum(-1)
    # Below 1 the slope at a tie is infinite, and autograd would multiply it by 0 into NaN.
    tie = size < torch.finfo(size.dtype).tiny
    return size.masked_fill(tie, 1).pow(exponent).masked_fill(tie, 0).sum(-1)
