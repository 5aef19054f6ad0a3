"""Eq. 2 with beta = 2 and an encoder for each side. It starts as the best critic for Gaussians."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unbraid.information._views import View
from unbraid.losses._contrast import Contrast, contrast
from unbraid.nn import FastEncoder
from unbraid.stats.moments import canonical_axes
from unbraid.training import to_device

MOST_AXES = 64
SPARE_AXES = 6  # for what no correlation shows, such as y = x ** 2
WIDTH, DEPTH = 48, 2
FAINTEST, CLOSEST = 0.01, 1 - 1e-9  # correlations
# Beyond this slope of the critic, an encoder's steps are scaled down, or they would blur it.
SHARP = 3.0
CORRELATION_PACE = 4.0
FREQUENCIES = 2.0, 4.0, 8.0, 16.0  # radians for each standard deviation of a column
MOST_WAVY = 16  # columns of a side


class Critic(nn.Module):
    """Each encoder gives its side's point, and then its offset.

    A small network learns a fine pattern very slowly, unless it is given sines and cosines of its
    inputs (Tancik et al. 2020). With those it overfits a smooth one, so they start switched off.
    """

    paces: Tensor

    def __init__(
        self, views: tuple[View, View], x: np.ndarray, y: np.ndarray, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.views, tables = views, (views[0](x), views[1](y))
        rho, axes = canonical_axes(*tables)
        rho = rho[:MOST_AXES].clip(max=CLOSEST)
        # Chance alone gives canonical correlations up to this square.
        chance = sum(table.shape[1] ** 0.5 for table in tables) ** 2 / len(x)
        rho = np.sqrt((rho**2 - chance * (1 - rho**2)).clip(min=FAINTEST**2))
        count, rho = len(rho), np.append(rho, [FAINTEST] * SPARE_AXES)
        self.angles = nn.Parameter(torch.tensor(np.arctanh(rho) / CORRELATION_PACE).float())
        self.level = nn.Parameter(torch.zeros(()))
        paces = np.minimum(1, SHARP * np.sqrt(1 - rho**2))
        self.register_buffer("paces", torch.tensor(np.append(paces, 1)).float())
        self.waves, self.uses_waves = (_waves(x), _waves(y)), False
        self.starts, self.encoders = nn.ParameterList(), nn.ModuleList()
        for directions, waves, side in zip(axes, self.waves, (x, y), strict=True):
            width, n_waves = len(directions), waves(side[:1]).shape[1]
            start = np.pad(directions[:, :count], ((0, n_waves), (0, SPARE_AXES + 1)))
            self.starts.append(nn.Parameter(torch.tensor(start).float(), requires_grad=False))
            encoder = FastEncoder(width, len(rho) + 1, WIDTH, WIDTH, DEPTH, generator)
            encoder.first.weight = nn.Parameter(pad(encoder.first.weight.data, (0, n_waves)))
            encoder.shortcut.weight = nn.Parameter(torch.zeros(len(rho) + 1, width + n_waves))
            nn.init.normal_(encoder.last.weight[count:-1], std=0.3, generator=generator)
            self.encoders.append(encoder)

    def inputs(self, x: np.ndarray, y: np.ndarray) -> tuple[Tensor, Tensor]:
        first, second = (
            to_device(
                np.hstack([view(table), self.uses_waves * waves(table)], dtype=np.float32),
                self.paces.device,
            )
            for view, waves, table in zip(self.views, self.waves, (x, y), strict=True)
        )
        return first, second

    def contrast(self, x: Tensor, y: Tensor) -> Contrast:
        """For standard Gaussians u and v with correlation tanh(t), the log-ratio is
        ``log cosh t - (u sinh t - v cosh t) ** 2 / 2 + v ** 2 / 2``."""
        first, second = (
            inputs @ start + self.paces * encoder(inputs)
            for inputs, start, encoder in zip((x, y), self.starts, self.encoders, strict=True)
        )
        u, v, angles = first[:, :-1], second[:, :-1], CORRELATION_PACE * self.angles
        alpha = first[:, -1] + self.level - angles.cosh().log().sum()
        alpha_tilde = second[:, -1] - v.square().sum(1) / 2
        z, z_tilde = u * (angles.sinh() / 2**0.5), v * (angles.cosh() / 2**0.5)
        return contrast(z, z_tilde, 2.0, alpha, alpha_tilde, "second", None, "distance", 1.0)


def _waves(table: np.ndarray) -> View:
    """Of the columns as they are, since a rotation would blend their patterns."""
    mean, deviation = table.mean(0, dtype=np.float64), table.std(0, dtype=np.float64)
    rates = np.multiply.outer(FREQUENCIES, 1 / np.where(deviation > 0, deviation, np.inf))

    def of_rows(rows: np.ndarray) -> np.ndarray:
        angles = ((rows - mean)[:, None] * rates).reshape(len(rows), -1)
        return np.hstack([np.sin(angles), np.cos(angles)])

    return of_rows if table.shape[1] <= MOST_WAVY else lambda rows: rows[:, :0]
