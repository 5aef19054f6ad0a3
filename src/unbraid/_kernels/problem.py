"""What every back end of the all-pairs reduction takes and returns."""

from enum import IntEnum
from typing import NamedTuple

from torch import Tensor


class Reduction(IntEnum):
    """The function of one anchor's row of dissimilarities; sums run over its negatives."""

    LOG1P_SUM_EXP = 0  # log(1 + sum exp(-delta)): InfoNCE
    SUM_SOFTPLUS = 1  # sum log(1 + exp(-delta)): NCE
    SUM_EXP = 2  # sum exp(-delta): NWJ
    SUM_EXP_SQUARED = 3  # sum exp(-2 delta): delta-SCL
    SUM_SQUARE = 4  # sum delta ** 2: the original SCL


class Operands(NamedTuple):
    """The differentiable inputs, or their gradients.

    ``delta[i, j] = d(anchors[i], negatives[j]) + anchor_offsets[i] + negative_offsets[j]``

    All four may have the same leading dimensions, for batches that do not meet.
    """

    anchors: Tensor  # (B, n)
    negatives: Tensor  # (M, n)
    anchor_offsets: Tensor  # (B,)
    negative_offsets: Tensor  # (M,)

    def of(self, rows: slice) -> "Operands":
        """With only these anchors."""
        span = rows.start, min(rows.stop, self.anchors.shape[-2]) - rows.start
        # Not by indexing, which the vectorised derivatives of torch.autograd cannot batch.
        anchors, offsets = self.anchors.narrow(-2, *span), self.anchor_offsets.narrow(-1, *span)
        return Operands(anchors, self.negatives, offsets, self.negative_offsets)


class Problem(NamedTuple):
    """The rest of the description of a reduction."""

    reduction: Reduction
    betas: tuple[float, ...] | None  # d = sum_k |a_k - y_k| ** betas[k]; None: d = -a . y
    excluded: Tensor  # (B, any) int64: the columns that each row leaves out; repeats are harmless
    # For LOG1P_SUM_EXP, and only if `can_be_relative`: delta[i, i] is first taken off row i.
    is_relative: bool = False

    def has_only(self, beta: float) -> bool:
        betas = self.betas or (None,)
        return betas[0] == beta and betas.count(betas[0]) == len(betas)
