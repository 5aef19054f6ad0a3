"""The all-pairs reduction as the operator ``torch.ops.unbraid.all_pairs``, with its derivatives.

It gives the anchors' values, their sum, and if asked the gradients of their sum, which may be a
weighted one. The gradients are differentiable outputs like the others. So a backward pass that only
scales them can be differentiated again, and then comes to `tiled.second_order`.
"""

from typing import Any

import torch
from torch import Tensor

from unbraid._kernels.dispatch import each_row
from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.torch import tiled
from unbraid._kernels.tracing import is_traced, is_transformed

NAME = "unbraid::all_pairs"
Outputs = tuple[Tensor, ...]

torch.library.define(
    NAME,
    "(Tensor anchors, Tensor negatives, Tensor anchor_offsets, Tensor negative_offsets,"
    " Tensor? weights, Tensor excluded, int reduction, float[]? betas, bool is_relative,"
    " bool with_gradients) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    tags=(torch.Tag.pt2_compliant_tag,),
)


def all_pairs(operands: Operands, problem: Problem, weight: float = 1.0) -> Tensor:
    """Apply the reduction to each anchor's row of dissimilarities, and sum, times ``weight``."""
    is_learning = torch.is_grad_enabled() and any(part.requires_grad for part in operands)
    if is_traced() or operands.anchors.ndim > 2:
        return weight * _call(operands, problem, is_learning)[1]
    if is_learning:
        return _EagerTotal.apply(problem, weight, *operands)
    return (weight * each_row(operands, problem)[0].sum()).to(operands.anchors.dtype)


def by_anchor(operands: Operands, problem: Problem) -> Tensor:
    """`all_pairs` without the sum."""
    return _call(operands, problem, False)[0]


def _call(
    operands: Operands, problem: Problem, with_gradients: bool, weights: Tensor | None = None
) -> Outputs:
    given = *operands, weights, problem.excluded
    settings = int(problem.reduction), problem.betas, problem.is_relative, with_gradients
    if not is_transformed():
        return torch.ops.unbraid.all_pairs(*given, *settings)
    if not torch.compiler.is_compiling():
        return _Transformable.apply(*given, _Settings(settings))
    # torch.compile traces neither kind of derivative through torch.func, and fuses the definition.
    values = tiled.row_values(problem, slice(None), operands)
    return values, values.sum(-1)


def _problem(excluded: Tensor, reduction: int, betas: Any, is_relative: bool) -> Problem:
    return Problem(Reduction(reduction), betas and tuple(betas), excluded, is_relative)


def _compute(*given: Any) -> Outputs:
    operands, weights, problem = Operands(*given[:4]), given[4], _problem(*given[5:9])
    values, gradients = each_row(operands, problem, given[9], weights)
    outputs = values, values.sum(-1), *(gradients or (values.new_empty(0) for _ in operands))
    return tuple(part.to(operands.anchors.dtype).contiguous() for part in outputs)


def _shapes(*given: Any) -> Outputs:
    rows = given[2].shape
    shapes = rows, rows[:-1], *(part.shape if given[9] else (0,) for part in given[:4])
    return tuple(given[0].new_empty(shape) for shape in shapes)


def _batched(info: Any, dims: tuple[int | None, ...], *given: Any) -> tuple[Outputs, Any]:
    def leading(part: Tensor, dim: int | None) -> Tensor:
        return part.expand(info.batch_size, *part.shape) if dim is None else part.movedim(dim, 0)

    parts = (part if part is None else leading(part, dims[at]) for at, part in enumerate(given[:5]))
    outputs = torch.ops.unbraid.all_pairs(*parts, *given[5:])
    return outputs, (0, 0, *[0 if given[9] else None] * 4)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Outputs) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:6], *output[2:])
    ctx.settings, ctx.has_gradients = inputs[6:9], inputs[9]
    if not ctx.has_gradients:
        ctx.mark_non_differentiable(*output[2:])


def _backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
    saved, (of_values, of_total, *of_gradients) = ctx.saved_tensors, incoming
    operands, weights, problem = Operands(*saved[:4]), saved[4], _problem(saved[5], *ctx.settings)
    terms, of_weights = list[Any](), None
    if of_total is not None and ctx.has_gradients and weights is None:
        terms.append(_scaled(saved[6:], of_total))
    elif of_total is not None:
        spread = of_total[..., None].expand_as(operands.anchor_offsets)
        of_values = spread if of_values is None else of_values + spread
    if of_values is not None:
        terms.append(_call(operands, problem, True, of_values)[2:])
    if ctx.has_gradients and any(part is not None for part in of_gradients):
        of_weights, curvatures = _second_order(operands, problem, weights, of_gradients)
        terms.append(curvatures)
    sums = [sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True)] or [None] * 4
    return *sums, None if weights is None else of_weights, *[None] * 5


def _scaled(gradients: Outputs, scale: Tensor) -> list[Tensor]:
    return [part * scale[(..., *[None] * (part.ndim - scale.ndim))] for part in gradients]


def _second_order(
    operands: Operands, problem: Problem, weights: Tensor | None, direction: Any
) -> tuple[Tensor, Operands]:
    """None stands for weights of 1, and for no movement of an operand."""
    pairs = zip(operands, direction, strict=True)
    moves = Operands(*(torch.zeros_like(part) if move is None else move for part, move in pairs))
    weights = torch.ones_like(operands.anchor_offsets) if weights is None else weights
    with torch.autocast(weights.device.type, enabled=False):
        return tiled.second_order(operands, problem, weights, moves)


torch.library.impl(NAME, "default", _compute)
torch.library.register_fake(NAME, _shapes)
torch.library.register_vmap(NAME, _batched)
torch.library.register_autograd(NAME, _backward, setup_context=_keep)


class _Settings:
    """The operator's last four arguments, in which ``torch.func`` is not to look for tensors."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values


class _Transformable(torch.autograd.Function):
    """The same derivatives for ``torch.func``, which refuses those that are registered."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*given: Any) -> Outputs:
        return torch.ops.unbraid.all_pairs(*given[:6], *given[6].values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Outputs) -> None:
        _keep(ctx, (*inputs[:6], *inputs[6].values), output)
        ctx.save_for_forward(*inputs[:6], *output[2:])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        return _backward(ctx, *incoming)[:7]

    @staticmethod
    def jvp(ctx: Any, *moves: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        operands, problem = Operands(*saved[:4]), _problem(saved[5], *ctx.settings)
        slopes, curvatures = _second_order(operands, problem, saved[4], moves[:4])
        if moves[4] is not None and ctx.has_gradients:
            more = _call(operands, problem, True, moves[4])[2:]
            curvatures = Operands(*map(torch.add, curvatures, more))
        return slopes, slopes.sum(-1), *(curvatures if ctx.has_gradients else [None] * 4)


class _EagerTotal(torch.autograd.Function):
    """The operator's sum without the dispatcher, which takes as long as a small batch's pairs."""

    @staticmethod
    def forward(ctx: Any, problem: Problem, weight: float, *operands: Tensor) -> Tensor:
        values, gradients = each_row(Operands(*operands), problem, True)
        assert gradients is not None
        ctx.save_for_backward(*operands, *gradients)
        ctx.problem, ctx.weight = problem, weight
        if values.is_cpu:  # one call of torch instead of three
            return torch.scalar_tensor(weight * values.numpy().sum(), dtype=operands[0].dtype)
        return (weight * values.sum()).to(operands[0].dtype)

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        saved, scale = ctx.saved_tensors, scale * ctx.weight
        if not torch.is_grad_enabled():
            return None, None, *(part * scale for part in saved[4:])
        return None, None, *_scaled(_call(Operands(*saved[:4]), ctx.problem, True)[2:], scale)
