"""The dissimilarity of Eq. 2 for one batch, without its B x M matrix."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from unbraid import _ranks
from unbraid._checks import check_betas, check_choice, check_positive
from unbraid._errors import InputError
from unbraid._kernels import (
    Operands,
    Problem,
    Reduction,
    all_pairs,
    by_anchor,
    can_be_relative,
    constant,
    diagonal,
    each_row,
    is_traced,
    powers,
)

Beta = float | Sequence[float] | Tensor
Offsets = Tensor | float | None
Temperature = Tensor | float
Rows = tuple[Tensor, Operands | None]  # values, and the gradients of their sum

SIMILARITIES = ("distance", "dot", "cosine")
REDUCTIONS = ("mean", "sum", "none")
HALVES = ("second", "first", "both")


class Contrast(NamedTuple):
    """Eq. 2: ``delta(z[i], y[j]) = d(z[i], y[j]) + alpha[i] + alpha_tilde(y[j])``.

    Any leading dimensions are batches that do not meet, and each has its own means and totals.
    """

    z: Tensor
    z_tilde: Tensor
    negatives: Tensor
    alpha: Tensor
    alpha_tilde: Tensor
    alpha_negatives: Tensor
    betas: tuple[float, ...] | None  # None: d is minus the dot product
    excluded: Tensor  # for each anchor, the rows of `negatives` that it does not meet
    n_negative_pairs: int  # in one batch
    on_all_ranks: bool = False  # each has this same batch, and sums over a share of its anchors
    per_anchor: bool = False  # the means below then give each anchor's term, whose mean they are
    is_relative: bool = False  # see `less_positives`

    @property
    def n_anchors(self) -> int:
        return self.z.shape[-2]

    @property
    def terms(self) -> Tensor:
        """Of ``d(z[i], z_tilde[i])``, for each axis."""
        if self.betas is None:
            return -(self.z * self.z_tilde)
        return powers(self.z - self.z_tilde, self.betas)

    @property
    def positive(self) -> Tensor:
        """``delta(z[i], z_tilde[i])``."""
        return self.terms.sum(-1) + self.alpha + self.alpha_tilde

    def less_positives(self) -> "Contrast":
        """For InfoNCE: each anchor's row of delta, less its positive.

        Where the positives are the diagonal, the CPU's kernel can do that itself. For a small batch
        this halves the time, most of which goes into calls of torch.
        """
        is_diagonal = self.negatives is self.z_tilde and self.alpha_negatives is self.alpha_tilde
        is_whole = not (self.per_anchor or self.on_all_ranks)
        if is_diagonal and is_whole and can_be_relative(self.z, self.betas):
            return self._replace(is_relative=True)
        return self._replace(alpha=self.alpha - self.positive)

    def mean(self, positives: Tensor) -> Tensor:
        return positives if self.per_anchor else positives.mean(-1)

    def total(self, reduction: Reduction, weight: float) -> Tensor:
        """The sum over the anchors, times ``weight``."""
        if self.per_anchor:
            return weight * self.n_anchors * by_anchor(*self._task(reduction))
        if not self.on_all_ranks:
            return all_pairs(*self._task(reduction), weight)
        own = _ranks.share(self.n_anchors)
        operands, problem = self._task(reduction, own)
        # A rank without anchors must still join in the backward pass.
        idle = own.start == own.stop
        part = _nothing(operands) if idle else all_pairs(operands, problem)
        return weight * _ranks.summed(part)

    def rows(self, reduction: Reduction, with_gradients: bool = False) -> Rows:
        """Each anchor's part of `total`, outside autograd."""
        return each_row(*self._task(reduction), with_gradients)

    def _task(self, reduction: Reduction, own: slice | None = None) -> tuple[Operands, Problem]:
        operands = Operands(self.z, self.negatives, self.alpha, self.alpha_negatives)
        excluded = self.excluded
        if own is not None:
            operands, excluded = operands.of(own), excluded[own]
        return operands, Problem(reduction, self.betas, excluded, self.is_relative)

    def mean_over_negatives(self, reduction: Reduction) -> Tensor:
        return self.total(reduction, 1 / max(1, self.n_negative_pairs))


def _nothing(operands: Operands) -> Tensor:
    """A total of no anchors, which still depends on every operand."""
    return operands.anchor_offsets.sum(-1) + 0 * sum(part.sum() for part in operands)


def contrast(
    z: Tensor,
    z_tilde: Tensor,
    beta: Beta,
    alpha: Offsets,
    alpha_tilde: Offsets,
    negatives: str | Tensor,
    alpha_negatives: Offsets,
    similarity: str,
    temperature: Temperature,
    scale: Tensor | None = None,
) -> Contrast:
    """Check the arguments that `infonce` documents, and set the batch up for the kernel."""
    check_batch(z, z_tilde, negatives)
    check_choice("similarity", similarity, SIMILARITIES)
    check_temperature(temperature)
    betas = check_betas(beta, z.shape[-1]) if similarity == "distance" else None
    negatives = name_if_half(negatives, z, z_tilde)
    # Half precision cannot hold a sum over thousands of negatives.
    dtype = reduce(torch.promote_types, (z.dtype, z_tilde.dtype), torch.float32)

    def place(points: Tensor) -> Tensor:
        points = points if points.dtype is dtype else points.to(dtype)
        if similarity == "cosine":
            # A zero row stays as it is. Under a floor, its gradient would overflow half precision.
            lengths = torch.linalg.vector_norm(points, dim=-1, keepdim=True)
            points = points / torch.where(lengths > 0, lengths, 1)
        if scale is not None:
            points = points * scale
        if isinstance(temperature, Tensor):
            exponents = constant(tuple(-1 / b for b in betas or [2]), dtype, points.device)
            return points * (temperature.to(points).reshape(()).log() * exponents).exp()
        if temperature == 1:
            return points
        sharper = tuple(temperature ** (-1 / b) for b in betas or [2])
        return points * constant(sharper, dtype, points.device)

    z, z_tilde = place(z), place(z_tilde)
    if isinstance(negatives, str) and negatives == "second":
        if alpha_negatives is not None:
            raise InputError(
                "alpha_negatives has no use with negatives='second', whose offsets are alpha_tilde."
            )
        alpha_negatives = alpha_tilde
    elif alpha_negatives is None and alpha_tilde is not None:
        if isinstance(alpha_tilde, Tensor) and alpha_tilde.numel() > 1:
            raise InputError(
                "These negatives need offsets too. Pass alpha_negatives: the function behind "
                "alpha_tilde, applied to z for 'first' and 'both', or to the negatives passed in."
            )
        alpha_negatives = alpha_tilde
    first, second = _offsets("alpha", alpha, z), _offsets("alpha_tilde", alpha_tilde, z)

    size = z.shape[-2]
    own = diagonal(size, z.device)
    if isinstance(negatives, Tensor):
        pool, excluded = place(negatives).expand(*z.shape[:-2], -1, -1), own[:, :0]
    else:
        pool, excluded = (z_tilde if negatives == "second" else z), own
    is_second = pool is z_tilde and alpha_negatives is alpha_tilde
    pool_offsets = second if is_second else _offsets("alpha_negatives", alpha_negatives, pool)
    if isinstance(negatives, str) and negatives == "both":
        pool, pool_offsets = torch.cat([z, z_tilde], -2), torch.cat([pool_offsets, second], -1)
        excluded = torch.cat([own, own + size], dim=1)

    count = size * (pool.shape[-2] - excluded.shape[1])
    return Contrast(z, z_tilde, pool, first, second, pool_offsets, betas, excluded, count)


def check_temperature(temperature: Temperature) -> Temperature:
    if not isinstance(temperature, Tensor):
        return check_positive("temperature", temperature)
    if temperature.numel() != 1:
        raise InputError(
            f"temperature must be one number, but has shape {tuple(temperature.shape)}. For a "
            "scale on each axis, use DeltaLoss with learn_scale=True."
        )
    # Where its value cannot be read, one that is not above 0 makes the loss NaN.
    if not is_traced() and not 0 < (value := temperature.item()) < torch.inf:
        raise InputError(
            f"temperature must be a finite number above 0, but is {value:g}. If it is learned, "
            "learn its logarithm, or clamp it after each step."
        )
    return temperature


def name_if_half(negatives: str | Tensor, z: Tensor, z_tilde: Tensor) -> str | Tensor:
    """A half of the batch that is passed in as negatives still must not meet its own rows."""
    return "second" if negatives is z_tilde else "first" if negatives is z else negatives


def check_batch(z: Tensor, z_tilde: Tensor, negatives: str | Tensor) -> None:
    for name, points in (("z", z), ("z_tilde", z_tilde)):
        if not isinstance(points, Tensor) or points.is_complex():
            raise InputError(f"{name} must be a real torch.Tensor; see torch.as_tensor.")
    if z.ndim < 2 or z.shape != z_tilde.shape or z.numel() == 0:
        raise InputError(
            "z and z_tilde must have one and the same shape (..., pairs, axes), with no 0 in it, "
            f"but have {tuple(z.shape)} and {tuple(z_tilde.shape)}."
        )
    negatives = name_if_half(negatives, z, z_tilde)
    if not isinstance(negatives, Tensor):
        check_choice("negatives, unless it is a tensor,", negatives, HALVES)
        if z.shape[-2] < 2:
            raise InputError("A batch of one pair has no negatives. Use more, or pass negatives.")
    elif not (
        negatives.ndim >= 2
        and negatives.shape[:-2] in ((), z.shape[:-2])
        and negatives.shape[-1] == z.shape[-1]
        and negatives.shape[-2] > 0
    ):
        raise InputError(
            f"negatives must have shape (at least 1, {z.shape[-1]}), with all of z's leading "
            f"dimensions or none, but has {tuple(negatives.shape)}."
        )


def _offsets(name: str, values: Offsets, points: Tensor) -> Tensor:
    rows = points.shape[:-1]
    if values is None:
        return points.new_zeros(rows)
    if not isinstance(values, Tensor):
        values = torch.tensor(values, dtype=points.dtype)
    if values.dtype is not points.dtype or values.device != points.device:
        values = values.to(points)
    if values.shape == rows:
        return values
    if values.shape == (*rows, 1):
        return values[..., 0]
    if values.shape not in ((), (1,), rows[-1:]):
        raise InputError(
            f"{name} must be one number or have shape {tuple(rows)}, "
            f"but has shape {tuple(values.shape)}."
        )
    return values.expand(rows)
