"""Small tensors that every step of training needs, and that are made once. Never change one."""

from functools import lru_cache

import torch
from torch import Tensor

from unbraid._kernels.tracing import is_traced


def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """A copy to a GPU would make every step wait."""
    return (_constant if is_traced() else _kept_constant)(values, dtype, device)


def diagonal(size: int, device: torch.device) -> Tensor:
    """The column of each row's own entry, of shape (size, 1)."""
    return (_diagonal if is_traced() else _kept_diagonal)(size, device)


def _constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def _diagonal(size: int, device: torch.device) -> Tensor:
    return torch.arange(size, device=device)[:, None]


_kept_constant = lru_cache(maxsize=64)(torch.inference_mode(False)(_constant))
_kept_diagonal = lru_cache(maxsize=64)(torch.inference_mode(False)(_diagonal))
