"""The four estimates, from a critic whose log-ratio is minus delta.

Each also gives every row's influence, as an anchor and as the others' negative. To first order the
estimate is their mean, so their spread is its error.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels import Reduction
from unbraid.losses._contrast import Contrast

Estimate = tuple[float, np.ndarray]


def _sums(
    delta: Contrast, reduction: Reduction, with_columns: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's value, and each negative's weight in the sum of those."""
    rows, gradients = delta.rows(reduction, with_columns)
    columns = torch.zeros_like(rows) if gradients is None else -gradients.negative_offsets
    return _numbers(rows), _numbers(columns)


def _numbers(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def infonce(delta: Contrast, with_influences: bool) -> Estimate:
    """log N - L. One part in N of each row's softmax is spread evenly, which keeps the bound and
    costs at most 1 / N, so that one wild row cannot sink it."""
    size, gaps = len(delta.z), delta._replace(alpha=delta.alpha - delta.positive)
    losses, columns = _sums(gaps, Reduction.LOG1P_SUM_EXP, with_influences)
    values = np.logaddexp(math.log(size - 1) - losses, -math.log(size))
    return float(values.mean()), values - columns


def nwj(delta: Contrast, with_influences: bool) -> Estimate:
    """1 + E log-ratio - E' ratio."""
    rows, columns = (
        s / (len(delta.z) - 1) for s in _sums(delta, Reduction.SUM_EXP, with_influences)
    )
    values = 1 - _numbers(delta.positive) - rows
    return float(values.mean()), values - columns


def dv(delta: Contrast, with_influences: bool) -> Estimate:
    """E log-ratio - log E' ratio."""
    rows, columns = (
        s / (len(delta.z) - 1) for s in _sums(delta, Reduction.SUM_EXP, with_influences)
    )
    ratios, mean = -_numbers(delta.positive), max(rows.mean(), 1e-300)
    return float(ratios.mean() - math.log(mean)), ratios - (rows + columns) / mean


def nce(delta: Contrast, with_influences: bool) -> Estimate:
    """E log-ratio, taking the critic at its word."""
    ratios = -_numbers(delta.positive)
    return float(ratios.mean()), ratios


BOUNDS: dict[str, Callable[[Contrast, bool], Estimate]] = {
    "infonce": infonce,
    "nwj": nwj,
    "dv": dv,
    "nce": nce,
}
