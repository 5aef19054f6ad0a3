"""The axes of factors that are known only up to some noise.

What noise is left in a smoothed factor is small beside the factor, but not beside its steps. ICA
that first whitens the steps would follow that noise, and so would a likelihood that counts their
sizes. So something else is whitened, and only a rotation is sought.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from scipy.optimize import minimize
from torch import Tensor

from unbraid.ica.analysis import _axes

MOST_PAIRS, ITERATIONS = 10_000, 30
PACE_WEIGHT = 0.5  # at 1, chance differences in pace outweigh the shapes of planted walks
# In fewer time scales than this, the values of independent factors are correlated and oddly shaped
# by chance. They then count in proportion.
ENOUGH_VISITS = 100


class _Evidence(NamedTuple):
    samples: Tensor  # (2, pairs, factors): the steps, and the values
    spreads: Tensor  # (2, factors, factors): their covariances, the steps' without the noise
    weights: Tensor  # of the two

    def at(self, rotation: Tensor) -> Tensor:
        """That these are the axes, in nats a pair and up to a constant."""
        shapes = _negentropy(self.samples @ rotation).sum(1)
        sizes = ((self.spreads @ rotation) * rotation).sum(1).log().sum(1) / 2
        return self.weights @ (shapes - PACE_WEIGHT * sizes)


def find_noisy_axes(near: _axes.Halves, far: _axes.Halves, span: float, seed: int) -> np.ndarray:
    """The matrix that turns a subspace onto its factors' axes, each with unit variance.

    They are those along which the steps are least Gaussian (Theorem 2). A step over many rows can
    be nearly Gaussian, so the shape of the factors' values and differences in their paces count
    too. ``far`` holds pairs at a longer lag than ``near``, and the data spans so many of those
    lags.
    """
    white = _axes.whitening(near[0])
    if len(white) == 1 or np.linalg.cond(white) > 1e4:
        return np.diag(1 / near[0].std(0).clip(min=1e-12))
    first, second = (half[:: -(-len(half) // MOST_PAIRS)] @ white for half in near)
    steps, values = first - second, first - first.mean(0)
    moves = _without_noise(steps, (far[0] - far[1]) @ white)
    trust = min(1.0, span * np.linalg.eigvalsh(moves)[0] / 2 / ENOUGH_VISITS)
    # Both covariances are diagonal on the true axes, and so any blend of them is.
    spreads = np.stack([moves / moves.diagonal().mean(), np.eye(len(moves))])
    blend = _axes.damped_whitening((1 - trust) * spreads[0] + trust * spreads[1], 0.0)
    parts = np.stack([steps, values]) @ blend, blend.T @ spreads @ blend, np.array([1, trust])
    evidence = _Evidence(*(torch.tensor(part, dtype=torch.float32) for part in parts))
    proposals = [_axes.independent_directions(one @ blend, seed) for one in (steps, values)]
    proposals.append(np.linalg.eigh(blend.T @ (spreads[0] - spreads[1]) @ blend)[1])
    axes = (
        white @ blend @ max((_refined(one, evidence) for one in proposals), key=lambda r: r[0])[1]
    )
    return axes / (near[0] @ axes).std(0).clip(min=1e-12)


def _without_noise(short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """The covariance of steps. Noise adds as much to a long step as to a short one, so their
    difference is free of it. A fast factor moves no further in the long ones, and keeps a
    quarter."""
    covariance = long.T @ long / len(long) + 1e-9 * np.eye(long.shape[1])
    shares, directions = scipy.linalg.eigh(short.T @ short / len(short), covariance)
    patterns = covariance @ directions
    return patterns * (1 - shares).clip(min=0.25) @ patterns.T


def _refined(axes: np.ndarray, evidence: _Evidence) -> tuple[float, np.ndarray]:
    """The evidence for the best rotation near these axes, and that rotation."""
    left, _, right = np.linalg.svd(axes / np.linalg.norm(axes, axis=0).clip(min=1e-300))
    start = torch.tensor(left @ right, dtype=torch.float32)

    def rotation(angles: Tensor) -> Tensor:
        return start @ torch.matrix_exp(angles - angles.T)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        angles = torch.tensor(flat.reshape(start.shape), dtype=torch.float32, requires_grad=True)
        loss = -evidence.at(rotation(angles))
        return loss.item(), torch.autograd.grad(loss, angles)[0].double().numpy().ravel()

    options, angles = {"maxiter": ITERATIONS, "ftol": 1e-6}, np.zeros(start.numel())
    best = minimize(loss_and_gradient, angles, jac=True, method="L-BFGS-B", options=options)
    return -best.fun, rotation(torch.tensor(best.x.reshape(start.shape)).float()).double().numpy()


def _negentropy(samples: Tensor) -> Tensor:
    """Of each column, by the maximum-entropy approximation of Hyvärinen (1998)."""
    u = samples / (samples.square().mean(-2, keepdim=True) + 1e-12).sqrt()
    log_cosh = u.abs() + torch.nn.functional.softplus(-2 * u.abs()) - math.log(2)
    even, odd = log_cosh.mean(-2) - 0.37457, (u * (-u.square() / 2).exp()).mean(-2)
    return 79.047 * even.square() + 7.4129 * odd.square()
