"""The all-pairs reduction behind every loss, with memory linear in the batch. Private."""

from unbraid._kernels.dispatch import all_pairs, each_row, each_row_of_arrays, has_numba
from unbraid._kernels.power import constant, powers
from unbraid._kernels.problem import Operands, Problem, Reduction

__all__ = [
    "Operands",
    "Problem",
    "Reduction",
    "all_pairs",
    "constant",
    "each_row",
    "each_row_of_arrays",
    "has_numba",
    "powers",
]
