"""The all-pairs reduction behind every loss, with memory linear in the batch. Private."""

from unbraid._kernels.dispatch import all_pairs, by_anchor, can_be_relative, each_row, has_numba
from unbraid._kernels.problem import Operands, Problem, Reduction
from unbraid._kernels.threads import side_by_side, small_operations, team_size
from unbraid._kernels.torch.power import constant, powers

__all__ = [
    "Operands",
    "Problem",
    "Reduction",
    "all_pairs",
    "by_anchor",
    "can_be_relative",
    "constant",
    "each_row",
    "has_numba",
    "powers",
    "side_by_side",
    "small_operations",
    "team_size",
]
