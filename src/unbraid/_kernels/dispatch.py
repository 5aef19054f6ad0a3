"""Chooses a back end for the all-pairs reduction."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from unbraid._errors import UnbraidWarning
from unbraid._kernels.problem import Operands, Problem
from unbraid._kernels.torch import products, tiled
from unbraid._kernels.tracing import is_traced

Backend = Callable[[Operands, Problem, bool], tuple[Tensor, Operands | None]]

PRODUCTS_FROM = 32  # axes
FEWEST_FOR_PRODUCTS = 256  # anchors, on a CPU; with fewer, torch's calls take most of the time
WORK_FOR_A_CALL = 2**13  # pairs times axes; many smaller batches are quicker together in torch


def each_row(
    operands: Operands,
    problem: Problem,
    with_gradients: bool = False,
    weights: Tensor | None = None,
) -> tuple[Tensor, Operands | None]:
    """Each anchor's value and, if asked, the gradients of their sum; outside autograd.

    The compiled kernels give all anchors one weight, and so unequal ``weights`` take plain torch.
    """
    anchors = operands.anchors
    if torch.is_autocast_enabled(kind := "cpu" if anchors.is_cpu else anchors.device.type):
        with torch.autocast(kind, enabled=False):
            return each_row(operands, problem, with_gradients, weights)
    if anchors.ndim > 2:
        return _each_batch(operands, problem, with_gradients, weights)
    if weights is not None and not bool((weights == weights[0]).all()):
        return tiled.reduce(operands, problem, with_gradients, weights)
    values, gradients = _backend(anchors, problem)(operands, problem, with_gradients)
    if weights is not None and gradients is not None:
        gradients = Operands(*(weights[0] * part for part in gradients))
    return values, gradients


def _each_batch(
    operands: Operands, problem: Problem, with_gradients: bool, weights: Tensor | None
) -> tuple[Tensor, Operands | None]:
    if operands.anchors.shape[-2:].numel() * operands.negatives.shape[-2] < WORK_FOR_A_CALL:
        return tiled.reduce(operands, problem, with_gradients, weights)
    values, gradients = [], []
    for at, parts in enumerate(zip(*operands, strict=True)):
        own = None if weights is None else weights[at]
        rows, pulls = each_row(Operands(*parts), problem, with_gradients, own)
        values.append(rows)
        gradients.append(pulls or ())
    stacked = [torch.stack(parts) for parts in zip(*gradients, strict=True)]
    return torch.stack(values), Operands(*stacked) if stacked else None


def can_be_relative(anchors: Tensor, betas: tuple[float, ...] | None) -> bool:
    """Whether the back end for these anchors knows `Problem.is_relative`."""
    if is_traced() or anchors.dtype != torch.float32 or not anchors.is_cpu:
        return False
    return has_numba() and not _suits_products(anchors, betas)


def _backend(anchors: Tensor, problem: Problem) -> Backend:
    if anchors.dtype != torch.float32:
        return tiled.reduce
    if _suits_products(anchors, problem.betas):
        return products.reduce
    return _cpu_backend() if anchors.is_cpu else _on_gpu if anchors.is_cuda else tiled.reduce


def _suits_products(anchors: Tensor, betas: tuple[float, ...] | None) -> bool:
    n_anchors, n_axes = anchors.shape[-2:]
    if n_axes < PRODUCTS_FROM or not (betas is None or set(betas) == {2}):
        return False
    if anchors.is_cpu and has_numba():
        return n_anchors >= FEWEST_FOR_PRODUCTS and not _has_slow_products()
    return True


@cache
def _has_slow_products() -> bool:
    """With MKL on AMD's processors, `products.reduce` is slower than the Numba loop."""
    from llvmlite.binding import get_host_cpu_name

    return torch.backends.mkl.is_available() and get_host_cpu_name().startswith("znver")


def has_numba() -> bool:
    """Whether compiled loops work here. If not, there has been a warning."""
    return _cpu_backend() is not tiled.reduce


@cache
def _cpu_backend() -> Backend:
    try:
        from unbraid._kernels.cpu import reduction  # compiles the loops, or loads them from disk
    except Exception as error:  # Numba and LLVM fail in too many ways to list
        _warn_of_fallback("Numba", error)
        return tiled.reduce
    return reduction.reduce


class _Triton:
    """Each variant is compiled when it is first called, so any call may be the one that fails."""

    has_failed = False

    def __call__(
        self, operands: Operands, problem: Problem, with_gradients: bool
    ) -> tuple[Tensor, Operands | None]:
        if not self.has_failed:
            try:
                from unbraid._kernels.triton import reduction as gpu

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
