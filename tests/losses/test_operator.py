"""The losses wherever PyTorch takes a function: differentiated twice, transformed and compiled."""

from functools import partial

import pytest
import torch
from oracle import assert_close, naive_loss
from torch import func
from torch.autograd import gradcheck, gradgradcheck

from unbraid import InputError, losses
from unbraid._kernels import Reduction
from unbraid._kernels.torch import tiled

NAMES = ["infonce", "nce", "scl", "nwj"]
every_loss = pytest.mark.parametrize("name", NAMES)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")  # within torch itself


def batch(*shape, dtype=torch.float32):
    draws = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0), dtype=dtype)
    halves = 0.5 * draws[0], 0.5 * draws[0] + 0.2 * draws[1]
    return *halves, 0.3 * draws[2, ..., 0], 0.3 * draws[3, ..., 0]


def ours(name, beta=1.5, **options):
    return lambda z, y, *offsets: getattr(losses, name)(z, y, beta, *offsets, **options)


def naive(name, beta=1.5, **options):
    def loss(*parts):
        z, y, *offsets = (part.double() for part in parts)
        return naive_loss(name, z, y, beta, *offsets, **options)

    return loss


@every_loss
@pytest.mark.parametrize(
    "options",
    [{"beta": [1, 1.5, 2]}, {"beta": 3, "reduction": "none"}, {"similarity": "cosine"}],
    ids=str,
)
def test_two_derivatives_match_finite_differences(name, options, monkeypatch):
    monkeypatch.setattr(tiled, "CPU_TILE", 30)
    parts = [part.requires_grad_() for part in batch(4, 3, dtype=torch.float64)]
    loss = ours(name, **options)
    assert gradcheck(loss, parts, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(
        loss, parts, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True
    )


@every_loss
@pytest.mark.parametrize(("beta", "negatives"), [(1, "second"), (2, "second"), (1.5, "first")])
def test_a_gradient_penalty_has_the_right_gradient(name, beta, negatives, monkeypatch):
    monkeypatch.setattr(tiled, "CPU_TILE", 1000)

    def of_penalty(loss):
        parts = [part.requires_grad_() for part in batch(37, 3)[:2]]
        slopes = torch.autograd.grad(loss(*parts).square(), parts, create_graph=True)
        return torch.cat(torch.autograd.grad(torch.cat(slopes).square().sum(), parts))

    assert_close(*(of_penalty(kind(name, beta, negatives=negatives)) for kind in (ours, naive)))


@pytest.mark.parametrize("beta", [2, [2, 3]], ids=str)
def test_a_square_is_curved_at_a_tie(beta):
    z = torch.zeros(1, 2)
    curvature = func.hessian(partial(losses.nwj, z, beta=beta, negatives=z + 1))(z.clone())
    assert curvature[0, 0, 0, 0] == 2


@pytest.mark.parametrize("reduction", Reduction, ids=lambda one: one.name)
def test_opcheck(reduction):
    leading, betas = [(2,), ()][reduction % 2], [[1.0, 2.0], None][reduction // 4]
    parts = [part.requires_grad_() for part in batch(*leading, 6, 2)]
    weights = parts[2].detach().exp().requires_grad_() if reduction == 1 else None
    settings = int(reduction), betas, reduction == 0, reduction != 2
    given = *parts, weights, torch.arange(6)[:, None], *settings
    torch.library.opcheck(torch.ops.unbraid.all_pairs.default, given)


@every_loss
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_transforms_of_torch_func(name, reduction):
    z, z_tilde, *offsets = batch(3, 5, 2)
    transforms = [
        lambda f: func.jacrev(f)(z[0]),
        lambda f: func.jacfwd(f)(z[0]),
        lambda f: func.hessian(f)(z[0]),
        lambda f: func.vmap(f)(z),
        lambda f: func.vmap(func.grad(lambda a: f(a).sum()), in_dims=1)(z.movedim(0, 1)),
        lambda f: func.grad(lambda a: func.vmap(f)(a).square().sum())(z),
        lambda f: func.jacrev(func.hessian(lambda a: f(a).sum()))(z[0]),
    ]
    rest = z_tilde[0], *(part[0] for part in offsets)
    kinds = [kind(name, 3, reduction=reduction) for kind in (ours, naive)]
    for transform in transforms:
        assert_close(*(transform(lambda a, f=f: f(a, *rest)) for f in kinds))


@every_loss
@pytest.mark.parametrize("size", [5, 70])
@pytest.mark.parametrize("negatives", ["second", "both", "shared", "own"])
def test_leading_dimensions_are_batches_of_their_own(name, size, negatives):
    z, z_tilde, alpha, _ = (part.requires_grad_() for part in batch(2, 3, size, 4))
    pools = {"shared": z_tilde[0, 0] + 1, "own": z_tilde + 1}
    loss = partial(
        getattr(losses, name), z, z_tilde, 1, alpha, negatives=pools.get(negatives, negatives)
    )

    def of_one(i, j):
        pool = {"shared": pools["shared"], "own": pools["own"][i, j]}.get(negatives, negatives)
        pool = pool if isinstance(pool, str) else pool.double()
        return naive(name, 1, negatives=pool, reduction="none")(z[i, j], z_tilde[i, j], alpha[i, j])

    each = torch.stack([of_one(i, j) for i in range(2) for j in range(3)]).view(2, 3, size)
    assert_close(loss(reduction="none"), each)
    assert_close(loss(reduction="sum"), each.sum())
    for found, expected in ((loss(), each.mean()), (loss(reduction="none").std(), each.std())):
        slopes = (
            torch.autograd.grad(one, z_tilde, retain_graph=True)[0] for one in (found, expected)
        )
        assert_close(*slopes)


@every_loss
@pytest.mark.parametrize("steady", [False, True])
def test_the_module_averages_over_leading_dimensions(name, steady):
    z, z_tilde, *_ = batch(3, 20, 4)
    criterion = losses.DeltaLoss(4, name, steady=steady, negatives="both")
    each = torch.stack([criterion(*halves) for halves in zip(z, z_tilde, strict=True)])
    assert_close(criterion(z, z_tilde), each.mean())


def test_negatives_with_other_leading_dimensions_are_refused():
    z, z_tilde, *_ = batch(3, 5, 2)
    with pytest.raises(InputError, match="leading dimensions or none"):
        losses.infonce(z, z_tilde, negatives=z[:2])


@pytest.mark.parametrize(
    ("name", "options", "shapes"),
    [
        ("infonce", {"temperature": torch.nn.Parameter(torch.tensor(0.7))}, [(9,), (14,)]),
        ("nce", {"reduction": "none", "beta": [1, 1.5, 2]}, [(9,)]),
        ("scl", {"steady": True}, [(2, 9)]),
        ("nwj", {"negatives": "both", "temperature": 0.5}, [(9,)]),
    ],
)
def test_the_module_compiles_as_one_graph(name, options, shapes):
    torch.compiler.reset()
    criterion = losses.DeltaLoss(3, name, **options)
    compiled = torch.compile(criterion, fullgraph=True, backend="aot_eager")
    for shape in shapes:
        halves = [part.requires_grad_() for part in batch(*shape, 3)[:2]]
        found, expected = (loss(*halves).square().sum() for loss in (compiled, criterion))
        assert_close(found, expected)
        leaves = *halves, *criterion.parameters()
        slopes = (torch.autograd.grad(one, leaves) for one in (found, expected))
        assert_close(*(torch.cat([part.flatten() for part in one]) for one in slopes))


def test_a_transform_compiles_too():
    parts = batch(9, 3)
    compiled = torch.compile(func.grad(ours("infonce")), fullgraph=True, backend="aot_eager")
    assert_close(compiled(*parts), func.grad(naive("infonce"))(*parts))


def test_numbers_that_change_between_calls_compile():
    parts = batch(9, 3)[:2]
    compiled = torch.compile(losses.nce, fullgraph=True, dynamic=True, backend="aot_eager")
    for beta, temperature in ((1.0, 0.5), (2.0, 0.7)):
        found = compiled(*parts, beta, -temperature, temperature=temperature)
        offsets = torch.full((9,), -temperature)
        assert_close(found, naive("nce", beta, temperature=temperature)(*parts, offsets))
