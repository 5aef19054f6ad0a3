"""A loss for an embedding that maps two distant states to one point.

A network first learns what is easy, such as the line of an object but not which way it points.
Close negatives hardly tell that from the true angle. But it changes twice as fast, so it loses
under a critic as wide as the data, provided that the embedding is whitened and cannot drop the
axis.
"""

import torch
from torch import Tensor

from unbraid.losses._contrast import Contrast, contrast

# Of the critic. Much wider, and products of the easy factors would pass for factors of their own.
TEMPERATURE = 4.0


def whitened_contrast(z: Tensor, z_tilde: Tensor) -> Contrast:
    both = torch.cat([z, z_tilde])
    both = (both - both.mean(0)) / both.std(0).clamp(min=1e-12)
    correlations = both.T @ both / len(both) + 1e-4 * torch.eye(z.shape[1], device=z.device)
    root = torch.linalg.cholesky_ex(correlations).L  # the loop reports a run that has diverged
    first, second = torch.linalg.solve_triangular(root, both.T, upper=False).T.chunk(2)
    return contrast(first, second, 2.0, None, None, "second", None, "distance", TEMPERATURE)
