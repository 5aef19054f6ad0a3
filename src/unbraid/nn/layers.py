"""Small parts: seeded layers, the offset network and the output head."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from unbraid._kernels import has_numba

Layer = TypeVar("Layer", bound=nn.Module)
_may_compile = ContextVar("may_compile", default=False)


def dense(
    n_in: int, n_out: int, generator: torch.Generator | None, bias: bool = True, gain: float = 1.0
) -> nn.Linear:
    """A linear layer with torch's usual first weights times ``gain``, drawn from ``generator``."""
    return seeded(nn.Linear(n_in, n_out, bias=bias, device="meta"), generator, gain)


def convolution(
    n_in: int,
    n_out: int,
    kernel: Any,
    stride: Any,
    padding: int,
    generator: torch.Generator | None,
    bias: bool = True,
) -> nn.Conv2d:
    """``kernel`` and ``stride`` are a number, or one for each axis."""
    layer = nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=bias, device="meta")
    return seeded(layer, generator)


def seeded(layer: Layer, generator: torch.Generator | None, gain: float = 1.0) -> Layer:
    """Fill a layer that was made on the meta device, where nothing is drawn."""
    bound = gain / math.prod(layer.get_parameter("weight").shape[1:]) ** 0.5
    for name, empty in list(layer.named_parameters()):
        values = torch.empty(empty.shape).uniform_(-bound, bound, generator=generator)
        setattr(layer, name, nn.Parameter(values))
    return layer


@contextmanager
def compiled_networks() -> Iterator[None]:
    """Within this, a network that has a compiled form runs as that, in the calling thread.

    Training enters it. Elsewhere networks are plain torch, which can be traced, exported and
    differentiated twice, and needs no Numba to start.
    """
    token = _may_compile.set(True)
    try:
        yield
    finally:
        _may_compile.reset(token)


def can_compile(inputs: Tensor) -> bool:
    if torch.compiler.is_compiling() or not _may_compile.get():
        return False
    return inputs.is_cpu and inputs.dtype is torch.float32 and has_numba()


class OffsetNetwork(nn.Module):
    """Appendix C: layers of 20, 20 and 1 units with GELUs, and a skip around the second."""

    def __init__(self, n_components: int, generator: torch.Generator | None) -> None:
        super().__init__()
        self.first = dense(n_components, 20, generator)
        self.second = dense(20, 20, generator)
        self.last = dense(20, 1, generator, bias=False)  # centring would cancel a bias

    def forward(self, z: Tensor) -> Tensor:
        hidden = gelu(self.first(z.to(self.first.weight.dtype)))
        offsets = self.last(hidden + gelu(self.second(hidden))).squeeze(-1)
        return offsets.to(torch.promote_types(offsets.dtype, torch.float32))


class Head(nn.Module):
    """An affine map that training sets in closed form, then a sigmoid if the output is a box."""

    weight: Tensor
    bias: Tensor

    def __init__(self, n_components: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.eye(n_components))
        self.register_buffer("bias", torch.zeros(n_components))
        self.box = False

    def forward(self, codes: Tensor) -> Tensor:
        z = linear(codes, self.weight, self.bias)
        # A uniform variable in this box has unit variance. The loss learns the sides' lengths.
        return (z.sigmoid() - 0.5) * 12**0.5 if self.box else z

    def follow_with(self, centre: np.ndarray, matrix: np.ndarray) -> None:
        """From now on, give ``(z - centre) @ matrix`` where the affine map gave z."""
        transform = self.weight.new_tensor(matrix.copy())
        self.weight.copy_(transform.T @ self.weight)
        self.bias.copy_((self.bias - self.bias.new_tensor(centre)) @ transform)
