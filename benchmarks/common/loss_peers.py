"""The four losses as others would write them. Each takes (name, z, z_tilde, beta, *offsets)."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

# Of the losses other than InfoNCE: the term of a positive, and that of a negative.
TERMS = {
    "nce": (softplus, lambda x: softplus(-x)),
    "scl": (lambda x: -2 * torch.exp(-x), lambda x: torch.exp(-2 * x)),
    "nwj": (lambda x: x, lambda x: torch.exp(-x)),
}


def _from_total(name: str, positive: Tensor, total: Tensor) -> Tensor:
    own, other = TERMS[name]
    size = len(positive)
    return own(positive).mean() + (total - other(positive).sum()) / (size**2 - size)


def _from_matrix(name: str, d: Tensor, alpha: Tensor, alpha_tilde: Tensor) -> Tensor:
    delta = d + alpha[:, None] + alpha_tilde
    if name == "infonce":
        return (delta.diagonal() + torch.logsumexp(-delta, dim=1)).mean()
    return _from_total(name, delta.diagonal(), TERMS[name][1](delta).sum())


def broadcast(name: str, z: Tensor, z_tilde: Tensor, beta: float, *offsets: Tensor) -> Tensor:
    return _from_matrix(name, (z[:, None] - z_tilde).abs().pow(beta).sum(-1), *offsets)


def cdist(name: str, z: Tensor, z_tilde: Tensor, beta: float, *offsets: Tensor) -> Tensor:
    return _from_matrix(name, torch.cdist(z, z_tilde, p=beta).pow(beta), *offsets)


def keops(name: str, z: Tensor, z_tilde: Tensor, beta: float, *offsets: Tensor) -> Tensor:
    from pykeops.torch import LazyTensor

    alpha, alpha_tilde = offsets
    steps = LazyTensor(z[:, None]) - LazyTensor(z_tilde[None])
    size = steps.abs()
    terms = {1: size, 1.5: size * size.sqrt(), 2: steps.square(), 3: size * steps.square()}
    d = (terms[beta] if beta in terms else size**beta).sum(-1)
    delta = d + LazyTensor(alpha[:, None, None]) + LazyTensor(alpha_tilde[None, :, None])
    positive = (z - z_tilde).abs().pow(beta).sum(1) + alpha + alpha_tilde
    if name == "infonce":
        return (positive + (-delta).logsumexp(dim=1)[:, 0]).mean()
    ratio = (-delta).exp()
    each = {"nce": (1 + ratio).log(), "scl": ratio.square(), "nwj": ratio}[name]
    return _from_total(name, positive, each.sum(dim=1).sum())
