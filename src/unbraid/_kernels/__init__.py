"""The all-pairs reduction behind every loss, with memory linear in the batch. Private."""

from unbraid._kernels.dispatch import can_be_relative, each_row, has_numba
from unbraid._kernels.operator import all_pairs, by_anchor
from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.threads import side_by_side, small_operations, team_size
from unbraid._kernels.torch.constants import constant, diagonal
from unbraid._kernels.torch.power import powers
from unbraid._kernels.tracing import is_traced

__all__ = [
    "Operands",
    "Problem",
    "Reduction",
    "all_pairs",
    "by_anchor",
    "can_be_relative",
    "constant",
    "diagonal",
    "each_row",
    "has_numba",
    "is_traced",
    "powers",
    "side_by_side",
    "small_operations",
    "team_size",
]
