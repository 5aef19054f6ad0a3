"""A trained network as a function of float64 arrays.

For a single row, torch's cost for each call is many times that of the arithmetic. So the layers of
our own encoders run in NumPy, and any other module in torch.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import nn

from unbraid.nn.encoders import FastEncoder, LinearEncoder
from unbraid.nn.layers import Head

Function = Callable[[np.ndarray], np.ndarray]


def in_numpy(module: nn.Module) -> Function:
    """It keeps a copy of the weights, and can be pickled."""
    if type(module) is nn.Sequential:
        return partial(_in_turn, [in_numpy(layer) for layer in module])
    if type(module) is nn.Linear or (type(module) is Head and not module.box):
        weight = module.weight.numpy(force=True).T.astype(np.float64, order="C")
        bias = None if module.bias is None else module.bias.numpy(force=True).astype(np.float64)
        return partial(_affine, weight, bias)
    if type(module) is LinearEncoder:
        return in_numpy(module.shortcut)
    if type(module) is FastEncoder:
        ends = [in_numpy(layer) for layer in (module.shortcut, module.first, module.last)]
        blocks = zip(map(in_numpy, module.inner), map(in_numpy, module.outer), strict=True)
        return partial(_fast_encoder, ends, list(blocks))
    return partial(_in_torch, deepcopy(module).double().eval().requires_grad_(False))


def _in_turn(layers: list[Function], rows: np.ndarray) -> np.ndarray:
    for layer in layers:
        rows = layer(rows)
    return rows


def _affine(weight: np.ndarray, bias: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    return rows @ weight if bias is None else rows @ weight + bias


def _fast_encoder(
    ends: list[Function], blocks: list[tuple[Function, Function]], rows: np.ndarray
) -> np.ndarray:
    shortcut, first, last = ends
    hidden = first(rows)
    for inner, outer in blocks:
        hidden += outer(np.maximum(inner(hidden), 0))
    return shortcut(rows) + last(hidden)


def _in_torch(module: nn.Module, rows: np.ndarray) -> np.ndarray:
    return module(torch.from_numpy(rows)).numpy()
