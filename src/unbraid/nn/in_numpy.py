"""A trained network as a function of float64 arrays.

For a single row, torch's cost for each call is many times that of the arithmetic. So the layers of
our own encoders run in NumPy, and any other module in torch.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import reduce

import numpy as np
import torch
from torch import nn

from unbraid.nn.encoders import FastEncoder, LinearEncoder
from unbraid.nn.layers import Head

Function = Callable[[np.ndarray], np.ndarray]


def in_numpy(module: nn.Module) -> Function:
    """It keeps a copy of the weights."""
    if type(module) is nn.Sequential:
        layers = [in_numpy(layer) for layer in module]
        return lambda rows: reduce(lambda x, layer: layer(x), layers, rows)
    if type(module) is nn.Linear or (type(module) is Head and not module.box):
        weight = module.weight.numpy(force=True).T.astype(np.float64, order="C")
        if module.bias is None:
            return lambda rows: rows @ weight
        bias = module.bias.numpy(force=True).astype(np.float64)
        return lambda rows: rows @ weight + bias
    if type(module) is LinearEncoder:
        return in_numpy(module.shortcut)
    if type(module) is FastEncoder:
        return _fast_encoder(module)
    copy = deepcopy(module).double().eval().requires_grad_(False)
    return lambda rows: copy(torch.from_numpy(rows)).numpy()


def _fast_encoder(module: FastEncoder) -> Function:
    shortcut, first, last = map(in_numpy, (module.shortcut, module.first, module.last))
    blocks = list(zip(map(in_numpy, module.inner), map(in_numpy, module.outer), strict=True))

    def forward(rows: np.ndarray) -> np.ndarray:
        hidden = first(rows)
        for inner, outer in blocks:
            hidden += outer(np.maximum(inner(hidden), 0))
        return shortcut(rows) + last(hidden)

    return forward
