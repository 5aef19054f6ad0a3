"""The axes of factors that are known only up to some noise.

What noise is left in a smoothed factor is small beside the factor, but not beside its steps. ICA
that first whitens the steps would follow that noise. So the factors are whitened, and only a
rotation is sought.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from unbraid.stats.axes import independent_directions
from unbraid.stats.moments import gram, whitening

_MOST_PAIRS, _ITERATIONS = 8000, 30
_MOST_TRIED = 16  # axes; of more, only the best start is refined
_CHANCE = 1e-3  # the negentropy that Gaussian samples show


@dataclass(frozen=True)
class NoisyAxes:
    """The rotation under which the factors differ most in their time scales, and under which their
    steps (Theorem 2) and values are least Gaussian. It minimises

        mean(log deviation of a long step) - weight_of_shape * log(mean negentropy)

    Real recordings have heavy tails in every direction, which would outweigh the time scales. The
    logarithm counts only by what share one rotation is less Gaussian than another.
    """

    # More follows the shapes, which planted factors of one time scale need. Less follows the time
    # scales, which suit the benchmark's tuning recordings. With None the loss is minus a
    # log-likelihood, for sparse or flat sources.
    weight_of_shape: float | None = 0.07

    def __call__(
        self, first: np.ndarray, second: np.ndarray, seed: int, long: np.ndarray | None = None
    ) -> np.ndarray:
        """The matrix that turns a subspace onto its factors' axes, each with unit variance.
        ``long`` holds steps over more rows than the pairs have, if there are such."""
        white = whitening(first)
        if len(white) == 1 or np.linalg.cond(white) > 1e4:
            return np.diag(1 / first.std(0).clip(min=1e-12))
        some = slice(None, None, -(-len(first) // _MOST_PAIRS))
        samples = np.stack([(first - second)[some], (first - first.mean(0))[some]]) @ white
        long = samples[0] if long is None else long @ white
        spread = gram(long) / len(long)
        starts = [np.linalg.eigh(spread)[1], *(independent_directions(s, seed) for s in samples)]
        if len(white) > _MOST_TRIED:
            starts = [min(starts, key=lambda start: self._refined(start, samples, spread, 0)[0])]
        found = (self._refined(start, samples, spread, _ITERATIONS) for start in starts)
        return white @ min(found, key=lambda one: one[0])[1]

    def _refined(
        self, axes: np.ndarray, samples: np.ndarray, spread: np.ndarray, iterations: int
    ) -> tuple[float, np.ndarray]:
        """The least loss near these axes, and its rotation. ``samples`` holds the steps and the
        values, and ``spread`` is the covariance of the long steps."""
        left, _, right = np.linalg.svd(axes / np.linalg.norm(axes, axis=0).clip(min=1e-300))
        start, both, covariance = (torch.tensor(x).float() for x in (left @ right, samples, spread))

        def rotation(angles: Tensor) -> Tensor:
            return start @ torch.matrix_exp(angles - angles.T)

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            angles = torch.tensor(flat, dtype=torch.float32).view(start.shape).requires_grad_()
            turn = rotation(angles)
            turned, variances = turn.T @ both.mT, (covariance @ turn * turn).sum(0).clamp(min=1e-12)
            standard = turned / (turned.square().mean(2, keepdim=True) + 1e-12).sqrt()
            if self.weight_of_shape is None:
                gain = _sparse_or_flat(standard).sum(0).mean()
            else:
                gain = self.weight_of_shape * (_negentropy(standard).sum(0).mean() + _CHANCE).log()
            loss = (variances.log() / 2 - gain).sum()
            return loss.item(), torch.autograd.grad(loss, angles)[0].double().numpy().ravel()

        options, angles = {"maxiter": iterations, "ftol": 1e-6}, np.zeros(start.numel())
        if not iterations:
            return loss_and_gradient(angles)[0], start.double().numpy()
        best = minimize(loss_and_gradient, angles, jac=True, method="L-BFGS-B", options=options)
        return best.fun, rotation(torch.tensor(best.x).float().view(start.shape)).double().numpy()


def _negentropy(standard: Tensor) -> Tensor:
    """Along the last axis, by the maximum-entropy approximation of Hyvärinen (1998)."""
    log_cosh = standard.abs() + (-2 * standard.abs()).exp().log1p() - math.log(2)
    odd = (standard * (-standard.square() / 2).exp()).mean(-1)
    return 79.047 * (log_cosh.mean(-1) - 0.37457).square() + 7.4129 * odd.square()


def _sparse_or_flat(standard: Tensor) -> Tensor:
    """The gain in log-likelihood over a Gaussian. `_negentropy` saturates, and would spread a rare
    spike over all axes; a Laplace density rewards keeping it in one."""
    size = standard.abs().mean(-1)
    gaussian = math.sqrt(2 / math.pi)  # its mean size, at which the gain is set to 0
    return torch.where(size > gaussian, _negentropy(standard), (gaussian / (size + 1e-6)).log())
