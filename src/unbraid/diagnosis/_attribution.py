"""Which channels go with which factor, from the encoder's Jacobian."""

import numpy as np
import torch
from torch import Tensor

from unbraid.ica._model import FactorModel
from unbraid.sampling import Joined
from unbraid.training import plain_torch

PLACES = 48  # at which the Jacobian is taken
MOST_ROWS, MOST_CELLS = 4000, 2**23
NEIGHBOURHOOD = 0.25  # as a share of the rows


@plain_torch()
def attribution(model: FactorModel, data: Joined, rows: np.ndarray) -> np.ndarray:
    """(channels, factors): the root mean square of d channel / d factor, in standard deviations.

    The Jacobian J itself would mislead. It weighs channels that only cancel other factors or noise,
    and of two channels that say the same it may use either. Its inverse on the data,
    C J' (J C J')^-1 with the covariance C of nearby rows, is the mixing (Haufe et al. 2014).
    """
    frontend, n_factors = model.frontends[0], len(model.centre)
    most = min(MOST_ROWS, max(8 * n_factors, MOST_CELLS // (frontend.window * len(frontend.mean))))
    rows = rows[:: -(-len(rows) // most)]
    windows = frontend.standardised(data, rows)
    with torch.no_grad():
        factors = _factors(model, windows)
    places = torch.arange(0, len(rows), -(-len(rows) // PLACES))
    size = min(len(rows), max(int(NEIGHBOURHOOD * len(rows)), 4 * n_factors))
    nearest = torch.cdist(factors[places], factors).topk(size, largest=False).indices

    squares = torch.zeros(n_factors, windows.shape[1], dtype=torch.float64)
    for jacobian, members in zip(_jacobians(model, windows[places]), nearest, strict=True):
        near = windows[members] - windows[members].mean(0)
        moves = near @ jacobian.T
        gram = (moves.T @ moves).double()
        ridge = (1e-4 * gram.diagonal().mean() + 1e-12) * torch.eye(n_factors)
        squares += torch.linalg.solve(gram + ridge, (moves.T @ near).double()).square()
    by_channel = (squares / len(places)).view(n_factors, frontend.window, -1).mean(1)
    return by_channel.sqrt().T.numpy()


def _factors(model: FactorModel, windows: Tensor) -> Tensor:
    """Up to their means."""
    z = model.critic(model.frontends[0].project(windows), 0)
    return z @ torch.from_numpy(model.readout).to(z)


def _jacobians(model: FactorModel, windows: Tensor) -> Tensor:
    """(rows, factors, inputs). Rows do not affect each other, so one pass a factor serves all."""
    windows = windows.clone().requires_grad_()
    totals = _factors(model, windows).sum(0)
    return torch.stack([torch.autograd.grad(t, windows, retain_graph=True)[0] for t in totals], 1)
