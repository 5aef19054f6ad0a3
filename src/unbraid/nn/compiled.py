"""`FastEncoder` and its gradient as chains of compiled products, for training on the CPU.

Importing this module compiles them, or loads them from the disk cache.
"""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unbraid._kernels import aligned, chains
from unbraid._kernels.chains import Layout, Matrix, Then, product
from unbraid._kernels.threads import run_shares

WORK_PER_THREAD = 2**22  # rows times weights

# Of the parameters: shortcut; first and its bias; inner, its bias and outer for each block; last.
Shapes = tuple[tuple[int, ...], ...]


class _Plan:
    """Where everything lies for one thread's rows, and the products that it takes."""

    def __init__(self, shapes: Shapes, n_rows: int, is_traced: bool) -> None:
        self.room, self.n_rows, self.shapes = Layout(), n_rows, shapes
        self.ends = np.cumsum([prod(shape) for shape in shapes]).tolist()
        weights, turned = self._lay_out_constants()
        (n_outputs, n_inputs), (width, _), (hidden, _) = shapes[0], shapes[1], shapes[3]
        self.inputs, self.outputs = self._rows(n_inputs), self._rows(n_outputs)
        self.blocks = range(3, len(shapes) - 1, 3)  # the place of each one's first parameter
        depth, kept = len(self.blocks), len(self.blocks) * is_traced
        # Without a gradient to come, all blocks use the same room.
        self.streams = ([self._rows(width) for _ in range(kept + 1)] * (depth + 1))[: depth + 1]
        self.hidden = ([self._rows(hidden) for _ in range(max(1, kept))] * depth)[:depth]
        self.forward = np.array(self._forward(weights, turned), np.int64)
        if is_traced:
            self.of_outputs = self._rows(n_outputs)
            gradients = [self.room.matrix(*matrix.shape) for matrix in weights]
            self.gradients = np.concatenate([matrix.places().ravel() for matrix in gradients])
            self.backward = np.array(self._backward(weights, gradients), np.int64)

    def _rows(self, width: int) -> Matrix:
        return self.room.matrix(self.n_rows, width)

    def _lay_out_constants(self) -> tuple[list[Matrix], list[Matrix]]:
        """``sources`` indexes the parameters end to end, followed by a 0 and a 1."""
        weights = [self.room.matrix(*(1, *shape)[-2:]) for shape in self.shapes]
        turned = [
            self.room.matrix(*shape[::-1]) if len(shape) == 2 else bias.T
            for shape, bias in zip(self.shapes, weights, strict=True)
        ]
        self.zeros, one = self.room.matrix(1, max(map(max, self.shapes))), self.room.matrix(1, 1)
        self.ones = Matrix(one.start, (1, self.n_rows), (0, 0))
        self.sources = np.full(self.room.size, self.ends[-1])
        self.sources[one.start] = self.ends[-1] + 1
        for copies in (weights, [matrix.T for matrix in turned]):
            places = np.concatenate([matrix.places().ravel() for matrix in copies])
            self.sources[places] = np.arange(len(places))
        return weights, turned

    def _forward(self, weights: list[Matrix], turned: list[Matrix]) -> list[tuple[int, ...]]:
        links = [product(self.streams[0], self.inputs, turned[1], weights[2])]
        for block, at in enumerate(self.blocks):
            stream, hidden = self.streams[block], self.hidden[block]
            links.append(product(hidden, stream, turned[at], weights[at + 1], Then.RELU))
            links.append(product(self.streams[block + 1], hidden, turned[at + 2], stream))
        links.append(product(self.outputs, self.inputs, turned[0], self.zeros))
        return [*links, product(self.outputs, self.streams[-1], turned[-1], self.outputs)]

    def _backward(self, weights: list[Matrix], gradients: list[Matrix]) -> list[tuple[int, ...]]:
        of_stream, of_hidden = (self._rows(one[0].shape[1]) for one in (self.streams, self.hidden))
        zeros = self.zeros
        links = [
            product(gradients[0], self.of_outputs.T, self.inputs, zeros),
            product(gradients[-1], self.of_outputs.T, self.streams[-1], zeros),
            product(of_stream, self.of_outputs, weights[-1], zeros),
        ]
        for block, at in reversed(list(enumerate(self.blocks))):
            hidden = self.hidden[block]
            links += [
                product(gradients[at + 2], of_stream.T, hidden, zeros),
                product(of_hidden, of_stream, weights[at + 2], zeros, Then.GATED, hidden.start),
                product(gradients[at], of_hidden.T, self.streams[block], zeros),
                product(gradients[at + 1], self.ones, of_hidden, zeros),
                product(of_stream, of_hidden, weights[at], of_stream),
            ]
        links.append(product(gradients[1], of_stream.T, self.inputs, zeros))
        return [*links, product(gradients[2], self.ones, of_stream, zeros)]


_plan = lru_cache(maxsize=16)(_Plan)
_CONSTANTS = np.array([0, 1], np.float32)


def encode(inputs: Tensor, parameters: list[Tensor]) -> Tensor:
    """The inputs get no gradient."""
    if torch.is_grad_enabled():
        return _Encode.apply(inputs, *parameters)
    return _forward(inputs, parameters, False)[0]


def _forward(
    inputs: Tensor, parameters: list[Tensor], is_traced: bool
) -> tuple[Tensor, _Plan, list[np.ndarray]]:
    rows, values = inputs.numpy(), [one.detach().numpy() for one in parameters]
    source = np.concatenate([*values, _CONSTANTS], axis=None)
    n_threads = max(1, min(torch.get_num_threads(), len(rows) * len(source) // WORK_PER_THREAD))
    plan = _plan(tuple(one.shape for one in values), -(-len(rows) // n_threads), is_traced)
    flats = aligned.empty(n_threads * [plan.room.size])
    constants = source.take(plan.sources, mode="clip")
    for flat in flats:
        flat[: len(constants)] = constants
    _deal(rows, plan.inputs, flats)
    run_shares(lambda thread: chains.run(plan.forward, flats[thread]), n_threads)
    shares = [plan.outputs.of(flat)[:, : plan.outputs.shape[1]] for flat in flats]
    return torch.from_numpy(np.concatenate(shares)[: len(rows)]), plan, flats


def _deal(rows: np.ndarray, matrix: Matrix, flats: list[np.ndarray]) -> None:
    """Give each thread its rows. Left-over bits in the padding could be slow denormals."""
    height, width = matrix.shape
    for thread, flat in enumerate(flats):
        own = rows[thread * height : (thread + 1) * height]
        matrix.clear(flat)
        matrix.of(flat)[: len(own), :width] = own


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, *parameters: Tensor) -> Tensor:
        outputs, ctx.plan, ctx.flats = _forward(inputs, list(parameters), True)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_outputs: Tensor) -> tuple[Tensor | None, ...]:
        plan, flats = ctx.plan, ctx.flats
        _deal(of_outputs.numpy(), plan.of_outputs, flats)
        run_shares(lambda thread: chains.run(plan.backward, flats[thread]), len(flats))
        total, *others = (flat.take(plan.gradients, mode="clip") for flat in flats)
        for other in others:
            total += other
        parts = zip([0, *plan.ends], plan.ends, plan.shapes, strict=False)
        return None, *(torch.from_numpy(total[a:b].reshape(shape)) for a, b, shape in parts)
