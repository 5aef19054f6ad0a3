import numpy as np
import pytest
import torch
from oracle import assert_close, naive_loss

from unbraid import InputError
from unbraid.losses import DeltaLoss


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("name", ["infonce", "nce", "scl", "nwj"])
@pytest.mark.parametrize("negatives", ["second", "first", "both", "passed"])
def test_is_eq_2_with_centred_networks_c_and_scale(name, negatives):
    z, z_tilde, extra = 0.5 * torch.randn(3, 31, 3, generator=seeded()).double()
    passed = extra if negatives == "passed" else None
    half = "second" if negatives == "passed" else negatives
    module = DeltaLoss(3, name, beta=1.5, learn_scale=True, negatives=half, generator=seeded())
    module.double()
    with torch.no_grad():
        module.log_scale.copy_(torch.tensor([0.1, -0.4, 0.3]))
        if name != "infonce":
            module.c.fill_(-0.7)

    scale, centre = module.log_scale.exp(), module.alpha_tilde(z_tilde).mean()
    alpha = None if name == "infonce" else module.alpha(z) - module.alpha(z).mean() + module.c
    expected = naive_loss(
        name,
        z * scale,
        z_tilde * scale,
        1.5,
        alpha,
        module.alpha_tilde(z_tilde) - centre,
        half if passed is None else passed * scale,
        module.alpha_tilde(z if passed is None else passed) - centre,
    )
    value = module(z, z_tilde, passed)
    assert_close(value, expected, 1e-10)
    gradients = (torch.autograd.grad(end, list(module.parameters())) for end in (value, expected))
    for ours, exact in zip(*gradients, strict=True):
        assert_close(ours, exact, 1e-8)


@pytest.mark.parametrize(
    ("name", "offsets", "owned"),
    [
        ("nce", "learned", {"alpha", "alpha_tilde", "c"}),
        ("nce", "constant", {"c"}),
        ("nce", "none", set()),
        ("infonce", "learned", {"alpha_tilde"}),
        ("infonce", "constant", set()),
    ],
)
def test_owns_only_what_the_loss_can_learn(name, offsets, owned):
    module = DeltaLoss(2, name, offsets=offsets)
    assert {key.split(".")[0] for key, _ in module.named_parameters()} == owned


def test_learns_the_closed_form_for_gaussians():
    """For correlation r, log p(y|x)/p(y) = -r (x-y)²/(2-2r²) + r (x²+y²)/(2+2r) - log(1-r²)/2."""
    generator, r = seeded(), 0.8
    module = DeltaLoss(1, "nce", beta=2, learn_scale=True, generator=generator)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for step in range(500):
        x, noise = torch.randn(2, 1024, 1, generator=generator)
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / 500)
        optimiser.zero_grad()
        module(x, r * x + (1 - r**2) ** 0.5 * noise).backward()
        optimiser.step()
    assert module.log_scale.exp().item() ** 2 == pytest.approx(r / (2 - 2 * r**2), rel=0.05)
    assert module.c.item() == pytest.approx(np.log(1 - r**2) / 2 - r / (1 + r), abs=0.05)
    grid = torch.linspace(-2, 2, 41)[:, None]
    for network in (module.alpha, module.alpha_tilde):
        error = network(grid) + r / (2 + 2 * r) * grid[:, 0] ** 2
        assert error.std() < 0.05


def test_half_precision_embeddings():
    z = torch.randn(40, 3, generator=seeded()).half().requires_grad_()
    module = DeltaLoss(3, "nwj", generator=seeded())
    assert module(z, z + 1) == module(z.float(), (z + 1).float())


def test_wrong_width():
    with pytest.raises(InputError, match="built for 3 axes, but z has 2"):
        DeltaLoss(3)(torch.zeros(4, 2), torch.zeros(4, 2))


def steadied(name, offset=0.0):
    z, z_tilde = torch.randn(2, 40, 3, generator=seeded()).double()
    z.requires_grad_()
    module = DeltaLoss(3, name, offsets="constant", steady=True).double()
    if module.c is not None:
        module.c.data.fill_(offset)
    return z, module, module(z, z_tilde), torch.cdist(z, z_tilde, 1)


def test_steady_losses_against_naive_formulas():
    others = ~torch.eye(40, dtype=bool)
    z, _, value, d = steadied("nwj", -1.0)
    assert_close(value, (d - 1).diagonal().mean() + (1 - d).exp().sum() / others.sum(), 1e-10)
    z, _, value, d = steadied("nce")
    ratio = (-d).exp()
    naive = (
        -(ratio / (ratio + 100)).log().diagonal().mean()
        + 100 * (ratio / 100).log1p()[others].mean()
    )
    assert_close(value, naive, 1e-10)
    z, module, value, d = steadied("scl", -1.0)
    p, n = (1 - d).exp().diagonal().mean(), (2 - 2 * d).exp().sum() / others.sum()
    naive = (n / p**2).log() + d.diagonal().mean() / 2
    assert_close(value, naive, 1e-10)
    of_z, of_c = torch.autograd.grad(value, (z, module.c))
    assert_close(of_z, torch.autograd.grad(naive, z)[0], 1e-8)
    assert_close(of_c, (p / n).log(), 1e-8)  # which is 0 at Eq. 5's best c


@pytest.mark.parametrize("offset", [-1e4, 1e4])
def test_steady_scl_cannot_overflow(offset):
    z, module, value, _ = steadied("scl", offset)
    assert all(one.isfinite().all() for one in (value, *torch.autograd.grad(value, (z, module.c))))


def test_steady_needs_the_whole_batch():
    with pytest.raises(InputError, match="judges a batch as a whole"):
        DeltaLoss(3, steady=True, reduction="none")
