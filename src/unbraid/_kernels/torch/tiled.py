"""The all-pairs reduction in plain torch, a few anchors at a time, for any device and dtype.

`row_values` is the definition. The first derivative is written out, as autograd does not work
inside an operator; the higher ones come from ``torch.func``. All take leading batch dimensions.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.func import vjp
from torch.nn.functional import logsigmoid

from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.torch.constants import constant
from unbraid._kernels.torch.finishing import RATES
from unbraid._kernels.torch.power import powers

# Differences alive at once. The CPU wants them in cache; a GPU wants few, large launches.
CPU_TILE = 2**20
GPU_TILE = 2**25
FAR = 1e30  # the delta of an excluded pair; infinity would make second derivatives NaN


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool, weights: Tensor | None = None
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum, which may be a weighted one."""
    operands = Operands(*(part.detach() for part in operands))

    def of_tile(rows: slice) -> tuple[Tensor, Operands]:
        tile = operands.of(rows)
        delta = _delta(problem, rows, tile)
        of_delta = _slopes(problem.reduction, delta, own := _reduced(problem.reduction, delta))
        if weights is not None:
            of_delta *= weights.detach()[..., rows, None]
        if problem.is_relative:
            of_delta.diagonal(rows.start, -2, -1).sub_(of_delta.sum(-1))
        of_offsets = of_delta.sum(-1), of_delta.sum(-2)
        return own, Operands(*_of_points(tile, problem, of_delta), *of_offsets)

    if with_gradients:
        return _joined(of_tile, operands, problem)
    values = torch.empty_like(operands.anchor_offsets)
    for rows in _tiles(operands, problem):
        values[..., rows] = row_values(problem, rows, operands.of(rows))
    return values, None


def second_order(
    operands: Operands, problem: Problem, weights: Tensor, direction: Operands
) -> tuple[Tensor, Operands]:
    """The derivatives in one direction of what `reduce` gives: of the rows' values, and of the
    gradients of their weighted sum. It can itself be differentiated."""

    def gradients(rows: slice, tile: Operands, own: Tensor) -> Operands:
        return vjp(partial(row_values, problem, rows), tile)[1](own)[0]

    def of_tile(rows: slice) -> tuple[Tensor, Operands]:
        pull = vjp(partial(gradients, rows), operands.of(rows), weights[..., rows])[1]
        curvature, slope = pull(direction.of(rows))  # the Hessian is its own transpose
        return slope, curvature

    return _joined(of_tile, operands, problem)


def row_values(problem: Problem, rows: slice, tile: Operands) -> Tensor:
    """For the anchors of ``tile``, which are these rows of the problem."""
    return _reduced(problem.reduction, _delta(problem, rows, tile))


def _delta(problem: Problem, rows: slice, tile: Operands) -> Tensor:
    if problem.betas is None:
        delta = -tile.anchors @ tile.negatives.mT
    else:
        delta = powers(_differences(tile), problem.betas).sum(-1)
    delta = delta + tile.anchor_offsets[..., None] + tile.negative_offsets[..., None, :]
    if problem.is_relative:
        delta = delta - delta.diagonal(rows.start or 0, -2, -1)[..., None]
    excluded = problem.excluded[rows].expand(*delta.shape[:-1], -1)
    return delta.scatter(-1, excluded, 0.0 if problem.reduction is Reduction.SUM_SQUARE else FAR)


def _differences(tile: Operands) -> Tensor:
    return tile.anchors[..., None, :] - tile.negatives[..., None, :, :]


def _reduced(reduction: Reduction, delta: Tensor) -> Tensor:
    if reduction is Reduction.SUM_SQUARE:
        return delta.square().sum(-1)
    if reduction is Reduction.SUM_SOFTPLUS:
        return -logsigmoid(delta).sum(-1)
    if reduction is Reduction.LOG1P_SUM_EXP:
        return -logsigmoid(-torch.logsumexp(-delta, -1))
    return torch.exp(-RATES[reduction] * delta).sum(-1)


def _slopes(reduction: Reduction, delta: Tensor, values: Tensor) -> Tensor:
    """Of the rows' values in delta."""
    if reduction is Reduction.SUM_SQUARE:
        return 2 * delta
    if reduction is Reduction.SUM_SOFTPLUS:
        return -torch.sigmoid(-delta)
    if reduction is Reduction.LOG1P_SUM_EXP:
        return -torch.exp(-delta - values[..., None])
    return -RATES[reduction] * torch.exp(-RATES[reduction] * delta)


def _of_points(tile: Operands, problem: Problem, of_delta: Tensor) -> tuple[Tensor, Tensor]:
    """From the gradient in delta to those in the anchors and the negatives."""
    if problem.betas is None:
        return -of_delta @ tile.negatives, -of_delta.mT @ tile.anchors
    differences, betas = (
        _differences(tile),
        constant(problem.betas, of_delta.dtype, of_delta.device),
    )
    pulls = differences.sign().mul_(of_delta[..., None])
    if not problem.has_only(1):
        pulls *= powers(differences, tuple(beta - 1 for beta in problem.betas))
    return betas * pulls.sum(-2), -betas * pulls.sum(-3)


def _tiles(operands: Operands, problem: Problem) -> Iterator[slice]:
    row = operands.negative_offsets if problem.betas is None else operands.negatives
    height = max(1, (CPU_TILE if row.is_cpu else GPU_TILE) // row.numel())
    return (slice(start, start + height) for start in range(0, len(problem.excluded), height))


def _joined(
    of_tile: Callable[[slice], tuple[Tensor, Operands]], operands: Operands, problem: Problem
) -> tuple[Tensor, Operands]:
    """From each tile's values and gradients to the whole's. They are added in place, as small
    results that stay between the tiles' large blocks would keep that memory from being used again.
    """
    wholes: list[Tensor] = []
    for rows in _tiles(operands, problem):
        own, gradients = of_tile(rows)
        parts, shapes = (own, *gradients), (operands.anchor_offsets, *operands)
        wholes = wholes or [
            one.new_zeros(like.shape) for one, like in zip(parts, shapes, strict=True)
        ]
        places = wholes[0].narrow(-1, rows.start, own.shape[-1]), *Operands(*wholes[1:]).of(rows)
        for place, part in zip(places, parts, strict=True):
            place.add_(part)
    return wholes[0], Operands(*wholes[1:])
