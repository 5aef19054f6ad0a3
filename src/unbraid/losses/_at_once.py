"""The usual case on the CPU as a single node of autograd.

For a small batch the arithmetic takes less time than torch's twenty calls around the kernel. The
results are those of `_equations.py`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.autograd.function import once_differentiable

from unbraid._kernels import Problem, Reduction, each_row_of_arrays

# For each loss, the reduction of its negatives; and a positive's term, with its derivative.
_Term = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
_PARTS: dict[str, tuple[Reduction, _Term | None]] = {
    "infonce": (Reduction.LOG1P_SUM_EXP, None),
    "nce": (Reduction.SUM_SOFTPLUS, lambda delta: (np.logaddexp(0, delta), expit(delta))),
    "scl": (Reduction.SUM_EXP_SQUARED, lambda delta: (-2 * np.exp(-delta), 2 * np.exp(-delta))),
    "nwj": (Reduction.SUM_EXP, lambda delta: (delta, np.ones_like(delta))),
}


def suits(z: Any, z_tilde: Any, *offsets: Any) -> bool:
    if torch.compiler.is_compiling() or not isinstance(z, Tensor) or z.ndim != 2:
        return False
    size, n_axes = shape = z.shape
    given = [(z, shape), (z_tilde, shape), *((one, (size,)) for one in offsets if one is not None)]
    return (size > 1 and n_axes > 0) and all(
        type(one) is Tensor and one.shape == wanted and one.dtype is torch.float32 and one.is_cpu
        for one, wanted in given
    )


@lru_cache(maxsize=8)
def _diagonal(size: int) -> Tensor:
    return torch.from_numpy(np.arange(size, dtype=np.int64)[:, None])


def _slopes(steps: np.ndarray, beta: float) -> np.ndarray:
    """The derivatives of ``|steps| ** beta``, over beta."""
    if beta == 1:  # a little faster than np.sign
        return ((steps > 0).view(np.int8) - (steps < 0)).astype(np.float32)
    if beta == 2:
        return steps
    if beta > 2:
        return steps * np.abs(steps) ** (beta - 2)
    return np.copysign(np.abs(steps) ** (beta - 1), steps)


class AtOnce(torch.autograd.Function):
    """For one exponent, of at least 1."""

    @staticmethod
    def forward(
        ctx: Any, name: str, beta: float, is_traced: bool, *inputs: Tensor | None
    ) -> Tensor:
        size, n_axes = inputs[0].shape  # type: ignore[union-attr]
        z, z_tilde, alpha, alpha_tilde = (
            np.zeros(size, np.float32) if one is None else one.numpy(force=True) for one in inputs
        )
        reduction, term = _PARTS[name]
        problem = Problem(reduction, (beta,) * n_axes, _diagonal(size))
        with np.errstate(all="ignore"):  # NaN and infinity pass, as they do in torch
            steps = z - z_tilde
            slopes = _slopes(steps, beta)
            rest = np.einsum("ij,ij->i", steps, slopes) + alpha_tilde
            own = alpha if term else -rest  # InfoNCE's is alpha less the positive
            wanted = is_traced and any(ctx.needs_input_grad)
            rows, gradients = each_row_of_arrays([z, z_tilde, own, alpha_tilde], problem, wanted)
            share = 1 / (size - 1) if term else 1.0  # of the negatives
            terms, pulls = term(rest + alpha) if term else (np.zeros(1), None)
            value = np.array((share * rows.sum() + terms.sum()) / size, np.float32)
            if gradients:
                of_z, of_z_tilde, of_alpha, of_alpha_tilde = gradients
                pulls = -of_alpha if pulls is None else pulls / share
                slopes *= (beta * pulls)[:, None]
                of_z += slopes
                of_z_tilde -= slopes
                of_alpha += pulls
                of_alpha_tilde += pulls
                ctx.save_for_backward(*map(torch.from_numpy, gradients))
                ctx.share = share / size
        return torch.from_numpy(value)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        factor = scale.item() * ctx.share
        wanted = zip(ctx.saved_tensors, ctx.needs_input_grad[3:], strict=True)
        parts = (torch.from_numpy(factor * one.numpy()) if need else None for one, need in wanted)
        return None, None, None, *parts
