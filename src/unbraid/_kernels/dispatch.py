"""Chooses a back end for the all-pairs reduction and ties it into autograd."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unbraid._errors import UnbraidWarning
from unbraid._kernels import tiled
from unbraid._kernels.problem import Operands, Problem

Backend = Callable[[Operands, Problem, bool], tuple[Tensor, Operands | None]]


def all_pairs(operands: Operands, problem: Problem) -> Tensor:
    """Apply the reduction to each anchor's row of dissimilarities, and sum over the anchors."""
    if torch.compiler.is_compiling():
        # torch.compile cannot trace Numba, and would unroll the tiles.
        return torch.compiler.disable(_run)(operands, problem)
    return _run(operands, problem)


def _run(operands: Operands, problem: Problem) -> Tensor:
    anchors = operands.anchors
    backend = _cpu_backend() if anchors.is_cpu and anchors.dtype == torch.float32 else tiled.reduce
    with torch.autocast(anchors.device.type, enabled=False):
        if torch.is_grad_enabled() and any(part.requires_grad for part in operands):
            return _AllPairs.apply(backend, problem, *operands)
        return backend(operands, problem, False)[0]


@cache
def _cpu_backend() -> Backend:
    try:
        from unbraid._kernels import cpu  # compiles the loops, or loads them from the disk cache
    except Exception as error:  # Numba and LLVM fail in too many ways to list
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        warnings.warn(
            f"The Numba kernels could not be compiled ({reason}). Plain PyTorch is used instead: "
            "the same results, more slowly. `pip install --upgrade numba` may help.",
            UnbraidWarning,
            stacklevel=2,
        )
        return tiled.reduce
    return cpu.reduce


class _AllPairs(torch.autograd.Function):
    """The result is a scalar, so forward finds the gradients and backward only scales them."""

    @staticmethod
    def forward(ctx: Any, backend: Backend, problem: Problem, *operands: Tensor) -> Tensor:
        value, gradients = backend(Operands(*operands), problem, True)
        assert gradients is not None
        ctx.save_for_backward(*gradients)
        return value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(scale * gradient for gradient in ctx.saved_tensors)
