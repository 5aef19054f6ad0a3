"""Chooses a back end for the all-pairs reduction and ties it into autograd."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unbraid._errors import UnbraidWarning
from unbraid._kernels import products, tiled
from unbraid._kernels.problem import Operands, Problem

Backend = Callable[[Operands, Problem, bool], tuple[Tensor, Operands | None]]

PRODUCTS_FROM = 32  # axes
FEWEST_FOR_PRODUCTS = 256  # anchors, on a CPU; with fewer, torch's calls take most of the time


def all_pairs(operands: Operands, problem: Problem) -> Tensor:
    """Apply the reduction to each anchor's row of dissimilarities, and sum over the anchors."""
    if torch.compiler.is_compiling():
        # torch.compile cannot trace Numba, and would unroll the tiles.
        return torch.compiler.disable(_run)(operands, problem)
    return _run(operands, problem)


def each_row(
    operands: Operands, problem: Problem, with_gradients: bool = False
) -> tuple[Tensor, Operands | None]:
    """Each anchor's value and, if asked, the gradients of their sum; outside autograd."""
    backend, kind = _backend(operands.anchors, problem), operands.anchors.device.type
    with torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext():
        return backend(operands, problem, with_gradients)


def _run(operands: Operands, problem: Problem) -> Tensor:
    if torch.is_grad_enabled() and any(part.requires_grad for part in operands):
        return _AllPairs.apply(problem, *operands)
    return each_row(operands, problem)[0].sum().to(operands.anchors.dtype)


def _backend(anchors: Tensor, problem: Problem) -> Backend:
    if anchors.dtype != torch.float32:
        return tiled.reduce
    own = _cpu_backend() if anchors.is_cpu else _on_gpu if anchors.is_cuda else tiled.reduce
    if anchors.shape[1] < PRODUCTS_FROM or not set(problem.betas or ()) <= {2}:
        return own
    if anchors.is_cpu and has_numba():
        return (
            own if len(anchors) < FEWEST_FOR_PRODUCTS or _has_slow_products() else products.reduce
        )
    return products.reduce


@cache
def _has_slow_products() -> bool:
    """On AMD's processors, MKL reaches under half the rate of the Numba loop."""
    from llvmlite.binding import get_host_cpu_name

    return torch.backends.mkl.is_available() and get_host_cpu_name().startswith("znver")


def has_numba() -> bool:
    """Whether compiled loops work here. If not, there has been a warning."""
    return _cpu_backend() is not tiled.reduce


@cache
def _cpu_backend() -> Backend:
    try:
        from unbraid._kernels import cpu  # compiles the loops, or loads them from the disk cache
    except Exception as error:  # Numba and LLVM fail in too many ways to list
        _warn_of_fallback("Numba", error)
        return tiled.reduce
    return cpu.reduce


class _Triton:
    """Each variant is compiled when it is first called, so any call may be the one that fails."""

    has_failed = False

    def __call__(
        self, operands: Operands, problem: Problem, with_gradients: bool
    ) -> tuple[Tensor, Operands | None]:
        if not self.has_failed:
            try:
                from unbraid._kernels import gpu

                return gpu.reduce(operands, problem, with_gradients)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # from the import, the compilers or the driver
                self.has_failed = True
                _warn_of_fallback("Triton", error)
        return tiled.reduce(operands, problem, with_gradients)


_on_gpu = _Triton()


def _warn_of_fallback(compiler: str, error: Exception) -> None:
    reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    warnings.warn(
        f"The {compiler} kernels could not be compiled ({reason}). Plain PyTorch is used instead: "
        f"the same results, more slowly. `pip install --upgrade {compiler.lower()}` may help.",
        UnbraidWarning,
        stacklevel=3,
    )


class _AllPairs(torch.autograd.Function):
    """The result is a scalar, so forward finds the gradients and backward only scales them."""

    @staticmethod
    def forward(ctx: Any, problem: Problem, *operands: Tensor) -> Tensor:
        values, gradients = each_row(Operands(*operands), problem, True)
        assert gradients is not None
        ctx.save_for_backward(*gradients)
        return values.sum().to(operands[0].dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(scale * gradient for gradient in ctx.saved_tensors)
