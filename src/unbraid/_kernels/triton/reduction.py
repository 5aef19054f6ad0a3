"""The all-pairs reduction in Triton, for float32 on CUDA.

One kernel sums each anchor's row. Another makes delta again and sums the pulls on one side; it runs
once for each, so no two programs write to one place and the result repeats to the bit.
"""

from contextlib import nullcontext

import torch
import triton
import triton.language as tl
from torch import Tensor

from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.torch.finishing import RATES, finish
from unbraid._kernels.torch.power import constant

OWN, OTHER = 32, 128  # the sides of a tile
GROUP = 16  # axes whose pulls one program keeps in registers
# Twice the exponents that have code of their own. 0 is the dot product, and -1 any exponents.
KINDS = (1, 2, 3, 4, 6, 8, 10)
EXP, SOFTPLUS, SQUARE = (tl.constexpr(number) for number in range(3))


@triton.jit
def _term(a: tl.tensor, y: tl.tensor, beta: tl.tensor, kind: tl.constexpr) -> tuple:
    """One axis of d, and its slope in ``a``, which is 0 at a tie."""
    difference = a - y
    size = tl.abs(difference)
    sign = tl.where(difference > 0, 1.0, tl.where(difference < 0, -1.0, 0.0))
    if kind == 0:
        term, slope = -a * y, 0 * a - y
    else:
        if kind == 1:
            lower = 1 / tl.sqrt(tl.maximum(size, 1e-37))
        elif kind == 2:
            lower = 1.0
        elif kind == 3:
            lower = tl.sqrt(size)
        elif kind == 4:
            lower = size
        elif kind == 6:
            lower = size * size
        elif kind == 8:
            lower = size * size * size
        elif kind == 10:
            lower = (size * size) * (size * size)
        else:
            lower = tl.exp2((beta - 1) * tl.log2(tl.maximum(size, 1e-37)))
        term, slope = size * lower, beta * sign * lower
    return term, slope


@triton.jit
def _tile(
    anchors: tl.tuple,
    negatives: tl.tuple,
    shared: tl.tuple,
    i: tl.tensor,
    j: tl.tensor,
    kind: tl.constexpr,
) -> tuple:
    """Delta of anchors i and negatives j, which broadcast, and which of those pairs count."""
    anchor_points, anchor_offsets, n_anchors = anchors
    negative_points, negative_offsets, n_negatives = negatives
    betas, n_axes, excluded, n_excluded = shared
    counts = (i < n_anchors) & (j < n_negatives)
    i, j = tl.minimum(i, n_anchors - 1), tl.minimum(j, n_negatives - 1)
    delta = tl.load(anchor_offsets + i) + tl.load(negative_offsets + j)
    for axis in range(n_axes):
        a = tl.load(anchor_points + axis * n_anchors + i)
        y = tl.load(negative_points + axis * n_negatives + j)
        delta += _term(a, y, tl.load(betas + axis), kind)[0]
    for entry in range(n_excluded):
        counts &= tl.load(excluded + i * n_excluded + entry) != j
    return delta, counts


@triton.jit
def sum_rows(
    anchors: tl.tuple,
    negatives: tl.tuple,
    shared: tl.tuple,
    steepness: float,
    least_out: tl.tensor,
    total_out: tl.tensor,
    kind: tl.constexpr,
    form: tl.constexpr,
    own_side: tl.constexpr,
    other_side: tl.constexpr,
) -> None:
    i = tl.program_id(0) * own_side + tl.arange(0, own_side)
    least = tl.full((own_side,), 1e30, tl.float32)
    total = tl.zeros((own_side,), tl.float32)
    for start in range(0, negatives[2], other_side):
        j = start + tl.arange(0, other_side)
        delta, counts = _tile(anchors, negatives, shared, i[:, None], j[None, :], kind)
        if form == EXP:  # about the least so far, so that nothing overflows
            lower = tl.minimum(least, tl.min(tl.where(counts, delta, 1e30), 1))
            total *= tl.exp(steepness * (lower - least))
            least = lower
            terms = tl.exp(steepness * tl.where(counts, least[:, None] - delta, 0.0))
        elif form == SOFTPLUS:
            small = tl.exp(-tl.abs(delta))
            series = small * (1 - small * (0.5 - small / 3))  # 1 + small would round it away
            terms = tl.where(small < 0.02, series, tl.log(1 + small)) + tl.maximum(-delta, 0.0)
        else:
            terms = delta * delta
        total += tl.sum(tl.where(counts, terms, 0.0), 1)
    tl.store(least_out + i, least, i < anchors[2])
    tl.store(total_out + i, total, i < anchors[2])


@triton.jit
def sum_pulls(
    anchors: tl.tuple,
    negatives: tl.tuple,
    shared: tl.tuple,
    steepness: float,
    leasts: tl.tensor,
    factors: tl.tensor,
    pulls_out: tl.tensor,
    weights_out: tl.tensor,
    kind: tl.constexpr,
    form: tl.constexpr,
    own_side: tl.constexpr,
    other_side: tl.constexpr,
    group: tl.constexpr,
    on_anchors: tl.constexpr,
) -> None:
    if on_anchors:
        own_points, _, n_own = anchors
        other_points, _, n_other = negatives
    else:
        own_points, _, n_own = negatives
        other_points, _, n_other = anchors
    betas, n_axes = shared[0], shared[1]
    own = tl.program_id(0) * own_side + tl.arange(0, own_side)[:, None]
    first = tl.program_id(1) * group
    axes = first + tl.arange(0, group)[None, :]
    pulls = tl.zeros((own_side, group), tl.float32)
    total = tl.zeros((own_side, 1), tl.float32)
    for start in range(0, n_other, other_side):
        other = start + tl.arange(0, other_side)[None, :]
        if on_anchors:
            i, j = own, other
        else:
            i, j = other, own
        delta, counts = _tile(anchors, negatives, shared, i, j, kind)
        anchor = tl.minimum(i, anchors[2] - 1)
        if form == EXP:
            weights = tl.exp(steepness * tl.where(counts, tl.load(leasts + anchor) - delta, 0.0))
        elif form == SOFTPLUS:
            small = tl.exp(-tl.abs(delta))
            weights = tl.where(delta < 0, 1.0, small) / (1 + small)
        else:
            weights = delta
        weights = tl.where(counts, weights * tl.load(factors + anchor), 0.0)
        total += tl.sum(weights, 1)[:, None]
        for axis in range(first, tl.minimum(first + group, n_axes)):
            a = tl.load(own_points + axis * n_own + tl.minimum(own, n_own - 1))
            y = tl.load(other_points + axis * n_other + tl.minimum(other, n_other - 1))
            pull = tl.sum(weights * _term(a, y, tl.load(betas + axis), kind)[1], 1)
            pulls += tl.where(axes == axis, pull[:, None], 0.0)
    tl.store(pulls_out + own * n_axes + axes, pulls, (own < n_own) & (axes < n_axes))
    if first == 0:
        tl.store(weights_out + own, total, own < n_own)


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum."""
    points, offsets = operands[:2], operands[2:]
    like, n_axes = offsets[0].detach(), points[0].shape[1]
    sides = [
        (one.detach().T.contiguous(), its.detach().contiguous(), len(one))
        for one, its in zip(points, offsets, strict=True)
    ]
    betas = constant(problem.betas or (1.0,) * n_axes, like.dtype, like.device)
    shared = betas, n_axes, problem.excluded.contiguous(), problem.excluded.shape[1]
    least, total = like.new_empty(len(like)), like.new_empty(len(like))
    arguments = *sides, shared, RATES.get(problem.reduction, 1.0), least
    fixed = *variant(problem), OWN, OTHER
    with torch.cuda.device(like.device) if like.is_cuda else nullcontext():
        sum_rows[triton.cdiv(len(like), OWN),](*arguments, total, *fixed)
        values, factors = finish(problem.reduction, least, total)
        if not with_gradients:
            return values, None
        gradients = [like.new_empty(part.shape) for part in operands]
        for side in (0, 1):
            grid = triton.cdiv(len(points[side]), OWN), triton.cdiv(n_axes, GROUP)
            sum_pulls[grid](*arguments, factors, *gradients[side::2], *fixed, GROUP, side == 0)
    return values, Operands(*gradients)


def variant(problem: Problem) -> tuple[int, int]:
    """The kind of term and the form of the reduction, for which the kernels are compiled."""
    doubled = {2 * beta for beta in problem.betas or (0,)}
    kind = int(min(doubled)) if len(doubled) == 1 and doubled <= {0, *KINDS} else -1
    forms = {Reduction.SUM_SOFTPLUS: SOFTPLUS, Reduction.SUM_SQUARE: SQUARE}
    return kind, forms.get(problem.reduction, EXP).value
