"""The all-pairs reduction in plain torch, a few anchors at a time, for any device and dtype."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.torch.power import powers

# Differences alive at once. The CPU wants them in cache; a GPU wants few, large launches.
CPU_TILE = 2**20
GPU_TILE = 2**25


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool, weights: Tensor | None = None
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum, which may be a weighted one."""
    anchors, negatives, anchor_offsets, negative_offsets = (part.detach() for part in operands)
    budget = CPU_TILE if anchors.is_cpu else GPU_TILE
    row_size = len(negatives) if problem.betas is None else negatives.numel()
    height = max(1, budget // row_size)
    values = torch.empty_like(anchor_offsets)
    gradients = Operands(*map(torch.zeros_like, operands)) if with_gradients else None
    for start in range(0, len(anchors), height):
        rows = slice(start, start + height)
        tile = Operands(anchors[rows], negatives, anchor_offsets[rows], negative_offsets)
        with torch.set_grad_enabled(with_gradients):
            for part in tile:
                part.requires_grad_(with_gradients)
            row_values = _row_values(tile, problem._replace(excluded=problem.excluded[rows]))
        values[rows] = row_values.detach()
        if gradients is not None:
            own = torch.ones_like(row_values) if weights is None else weights[rows]
            pulls = Operands(*torch.autograd.grad(row_values, tile, own))
            gradients.anchors[rows] = pulls.anchors
            gradients.anchor_offsets[rows] = pulls.anchor_offsets
            gradients.negatives.add_(pulls.negatives)
            gradients.negative_offsets.add_(pulls.negative_offsets)
    return values, gradients


def _row_values(tile: Operands, problem: Problem) -> Tensor:
    if problem.betas is None:
        delta = -tile.anchors @ tile.negatives.T
    else:
        delta = powers(tile.anchors[:, None] - tile.negatives, problem.betas).sum(-1)
    delta = delta + tile.anchor_offsets[:, None] + tile.negative_offsets
    if problem.reduction is Reduction.SUM_SQUARE:
        return delta.scatter(1, problem.excluded, 0.0).square().sum(1)
    delta = delta.scatter(1, problem.excluded, torch.inf)
    if problem.reduction is Reduction.LOG1P_SUM_EXP:
        return -logsigmoid(-torch.logsumexp(-delta, 1))
    if problem.reduction is Reduction.SUM_SOFTPLUS:
        return -logsigmoid(delta).sum(1)
    steepness = 2 if problem.reduction is Reduction.SUM_EXP_SQUARED else 1
    return torch.exp(-steepness * delta).sum(1)
