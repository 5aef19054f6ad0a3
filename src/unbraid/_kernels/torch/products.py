"""The all-pairs reduction by matrix products, for the dot product and for beta = 2.

With many axes nearly all the work is three products a tile, at which BLAS is best.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.torch.finishing import RATES, finish

CPU_TILE, GPU_TILE = 2**19, 2**25  # pairs
FEWEST_ROWS = 128  # of a tile; a thinner product waits on memory
NEGLIGIBLE = 50.0  # smaller weights than exp of minus this would be denormal in later products


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum."""
    anchors, negatives, own, other = (part.detach() for part in operands)
    is_distance = problem.betas is not None
    if is_distance:  # |a|^2 + |y|^2 - 2 a.y, about the centre so that little cancels
        centre = negatives.mean(0)
        anchors, negatives = anchors - centre, negatives - centre
        own, other = own + anchors.square().sum(1), other + negatives.square().sum(1)
    times = 2 if is_distance else 1
    # With the offsets as two more axes, one product gives delta, and one each side's gradients.
    left = torch.cat([-times * anchors, own[:, None], torch.ones_like(own)[:, None]], dim=1)
    right = torch.cat([negatives, torch.ones_like(other)[:, None], other[:, None]], dim=1)
    height = max(FEWEST_ROWS, (CPU_TILE if own.is_cpu else GPU_TILE) // len(right))
    tile = left.new_empty(min(height, len(left)), len(right))
    values, of_left, of_right = torch.empty_like(own), torch.empty_like(left), 0 * right
    for start in range(0, len(left), height):
        rows = slice(start, start + height)
        weights = torch.mm(left[rows], right.T, out=tile[: len(left) - start])
        least, total = _weigh(weights, problem.reduction, problem.excluded[rows])
        values[rows], factors = finish(problem.reduction, least, total)
        if with_gradients:
            factors = factors.masked_fill(factors.abs() < 1e-15, 0)[:, None]
            torch.mm(weights, right, out=of_left[rows]).mul_(factors)
            of_right.addmm_(weights.T, factors * left[rows])
    if not with_gradients:
        return values, None
    of_own, of_other = of_left[:, -2], of_right[:, -1]
    of_anchors, of_negatives = -times * of_left[:, :-2], of_right[:, :-2]
    if is_distance:
        of_anchors = of_anchors.addcmul(anchors, of_own[:, None], value=2)
        of_negatives = of_negatives.addcmul(negatives, of_other[:, None], value=2)
    return values, Operands(of_anchors, of_negatives, of_own, of_other)


def _weigh(delta: Tensor, reduction: Reduction, excluded: Tensor) -> tuple[Tensor, Tensor]:
    """Turn delta into weights in place. Returns what `finish` takes."""
    if reduction is Reduction.SUM_SQUARE:
        total = delta.scatter_(1, excluded, 0.0).square().sum(1)
        return total, total
    if reduction is Reduction.SUM_SOFTPLUS:
        scores = delta.clamp_(max=NEGLIGIBLE).neg_()
        total = softplus(scores).scatter_(1, excluded, 0.0).sum(1)
        scores.sigmoid_().scatter_(1, excluded, 0.0)
        return total, total
    least = delta.scatter_(1, excluded, torch.inf).amin(1).clamp_(max=1e30)
    steepness = RATES[reduction]
    torch.sub(steepness * least[:, None], delta, alpha=steepness, out=delta).clamp_(min=-NEGLIGIBLE)
    return least, delta.exp_().scatter_(1, excluded, 0.0).sum(1)
