from itertools import count

import pytest
import torch

from unbraid import DivergenceError, InputError
from unbraid.training import Adam, Stage, Together, Trainer
from unbraid.training.loop import _minding_memory
from unbraid.training.soap import Soap


def climb(scores, **options):
    """Train one weight upwards under scripted held-out scores; return it at each check."""
    model, script, weights = torch.nn.Linear(1, 1, bias=False), iter(scores), []

    def evaluate():
        weights.append(model.weight.item())
        score = next(script)
        return score if isinstance(score, tuple) else (score, 0.0)

    trainer = Trainer(50)
    stage = Stage("test", 50, 0.1, 10, **options)
    trainer.run(
        stage, model, Soap(model.parameters()), (-model.weight.sum() for _ in count()), evaluate
    )
    return weights.index(model.weight.item()), trainer.step


def test_ends_in_the_best_state():
    assert climb([0, 1, 3, 2, 2.9, 1]) == (2, 50)


def test_prefers_a_later_state_within_the_tolerance():
    assert climb([0, 1, 3, 2, 2.9, 1], tolerance=0.2) == (4, 50)


def test_a_fall_is_excused_as_far_as_the_training_pairs_share_it():
    scores = [(0, 0), (3, 3), (2.5, 2.5), (2.5, 3), (1, 1), (0, 0)]
    assert climb(scores, shared_fall=1) == (2, 50)
    assert climb(scores) == (1, 50)


def test_stops_when_patience_runs_out():
    assert climb([0, 3, 1, 1, 9, 9], patience=20) == (1, 30)


def test_a_score_of_nan_is_an_error():
    with pytest.raises(DivergenceError, match="by step 20"):
        climb([0, 1, float("nan")])


def test_the_rate_warms_up_and_cools_down():
    stage = Stage("test", 1000, 2.0, 100, cool_down=0.5)
    rates = [stage.learning_rate_at(step) for step in (1, 50, 501, 751, 1000)]
    assert rates == pytest.approx([0.04, 2, 2, 1, 0.004])


def test_soap_on_vectors_is_adam():
    ours, theirs = (torch.tensor([1.0, -2.0, 3.0], requires_grad=True) for _ in range(2))
    soap, adam = Soap([ours]), torch.optim.Adam([theirs], 0.05, (0.95, 0.99))
    for _ in range(30):
        adam.zero_grad()
        (ours**4).sum().backward()
        (theirs**4).sum().backward()
        soap.step(0.05)
        adam.step()
    torch.testing.assert_close(ours, theirs)


def test_each_optimiser_has_its_own_multiple_of_the_rate():
    slow, fast = (torch.zeros(1, requires_grad=True) for _ in range(2))
    (slow + fast).sum().backward()
    Together((Adam([slow]), 1), (Adam([fast]), 100)).step(1e-4, 0)
    assert (slow.item(), fast.item()) == pytest.approx((-1e-4, -1e-2))
    assert slow.grad is fast.grad is None


def test_soap_solves_a_skewed_problem_that_adam_does_not():
    generator = torch.Generator().manual_seed(0)
    turn = torch.linalg.qr(torch.randn(12, 12, generator=generator)).Q
    inputs = turn * torch.logspace(0, -2.5, 12)
    target = torch.randn(5, 12, generator=generator)
    ours, theirs = (torch.zeros(5, 12, requires_grad=True) for _ in range(2))
    soap, adam = Soap([ours]), torch.optim.Adam([theirs], betas=(0.95, 0.99))
    for step in range(400):
        rate = adam.param_groups[0]["lr"] = 0.05 * (1 - step / 400)
        adam.zero_grad()
        for weight in (ours, theirs):
            ((weight - target) @ inputs).square().sum().backward()
        soap.step(rate)
        adam.step()
    assert (ours - target).norm() < (theirs - target).norm() / 5


@pytest.mark.parametrize("words", ["can't allocate memory", "MPS backend out of memory"])
def test_each_devices_lack_of_memory_names_the_remedy(words):
    with pytest.raises(InputError, match="Lower batch_size"), _minding_memory():
        raise RuntimeError(words)


def test_soap_goes_on_if_no_eigenvectors_are_found(monkeypatch):
    def fail(_):
        raise torch.linalg.LinAlgError("The algorithm failed to converge")

    monkeypatch.setattr(torch.linalg, "eigh", fail)
    target = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    weights = [torch.nn.Parameter(torch.zeros(3, 4)) for _ in range(2)]
    for weight, optimiser in zip(
        weights, (Soap(weights[:1]), Soap(weights[1:], rotate=False)), strict=True
    ):
        for _ in range(12):
            (weight - target).square().sum().backward()
            optimiser.step(0.1, 0.0)
    assert weights[0].abs().min() > 0
    torch.testing.assert_close(*weights)
