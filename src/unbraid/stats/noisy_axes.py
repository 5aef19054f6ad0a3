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


@dataclass(frozen=True)
class NoisyAxes:
    """Time scales separate the factors where they clearly differ. Among factors of one time scale,
    the axes are those along which the steps are least Gaussian (Theorem 2), and the values too,
    since a step over many rows is nearly Gaussian.

    The order matters on real recordings, whose steps have heavy tails in every direction. The
    constant was chosen on the benchmark's tuning recordings and on the lifelike worlds.
    """

    same_pace: float = 1.8  # chance alone makes the variances of equal steps differ by up to this

    def __call__(self, first: np.ndarray, second: np.ndarray, seed: int) -> np.ndarray:
        """The matrix that turns a subspace onto its factors' axes, each with unit variance."""
        white = whitening(first)
        if len(white) == 1 or np.linalg.cond(white) > 1e4:
            return np.diag(1 / first.std(0).clip(min=1e-12))
        some = slice(None, None, -(-len(first) // _MOST_PAIRS))
        steps, values = (first - second)[some] @ white, (first - first.mean(0))[some] @ white
        paces, axes = np.linalg.eigh(gram(steps) / len(steps))
        gaps = np.flatnonzero(paces[1:] > self.same_pace * paces[:-1]) + 1
        for group in np.split(np.arange(len(paces)), gaps):
            if len(group) > 1:
                samples = np.stack([steps, values]) @ axes[:, group]
                starts = [np.eye(len(group)), *(independent_directions(s, seed) for s in samples)]
                found = (self._refined(start, samples) for start in starts)
                axes[:, group] = axes[:, group] @ max(found, key=lambda one: one[0])[1]
        return white @ axes

    def _refined(self, axes: np.ndarray, samples: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood at the best rotation near these axes, and that rotation. ``samples``
        holds the steps and the values."""
        left, _, right = np.linalg.svd(axes / np.linalg.norm(axes, axis=0).clip(min=1e-300))
        start, both = (torch.tensor(one, dtype=torch.float32) for one in (left @ right, samples))

        def rotation(angles: Tensor) -> Tensor:
            return start @ torch.matrix_exp(angles - angles.T)

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            angles = torch.tensor(flat, dtype=torch.float32).view(start.shape).requires_grad_()
            turned = rotation(angles).T @ both.mT
            sizes = (turned.square().mean(2, keepdim=True) + 1e-12).sqrt()
            loss = sizes[0].log().sum() - _negentropy(turned / sizes).sum()
            return loss.item(), torch.autograd.grad(loss, angles)[0].double().numpy().ravel()

        options, angles = {"maxiter": _ITERATIONS, "ftol": 1e-6}, np.zeros(start.numel())
        best = minimize(loss_and_gradient, angles, jac=True, method="L-BFGS-B", options=options)
        return -best.fun, rotation(torch.tensor(best.x).float().view(start.shape)).double().numpy()


def _negentropy(standard: Tensor) -> Tensor:
    """Along the last axis, by the maximum-entropy approximation of Hyvärinen (1998)."""
    log_cosh = standard.abs() + (-2 * standard.abs()).exp().log1p() - math.log(2)
    odd = (standard * (-standard.square() / 2).exp()).mean(-1)
    return 79.047 * (log_cosh.mean(-1) - 0.37457).square() + 7.4129 * odd.square()
