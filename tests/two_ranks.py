"""Run by test_ranks.py in two real processes. Each holds other data."""

import sys
from copy import deepcopy
from unittest.mock import patch

import numpy as np
import torch
import torch.distributed as dist
from oracle import assert_close
from torch import nn

from unbraid import CPC, ContrastiveICA, _ranks
from unbraid.losses import DeltaLoss


class Model(nn.Module):
    def __init__(self, loss, negatives):
        super().__init__()
        self.encoder = nn.Linear(4, 3)
        self.criterion = DeltaLoss(3, loss, beta=1.5, learn_scale=True, negatives=negatives)

    def forward(self, x, x_tilde, others):
        passed = None if others is None else self.encoder(others)
        return self.criterion(self.encoder(x), self.encoder(x_tilde), passed)


def gradients_are_those_of_the_joined_batch(own):
    torch.manual_seed(0)
    x, x_tilde, extra = torch.randn(3, 40, 4)
    for loss in ("infonce", "nce", "scl", "nwj"):
        for negatives, others in (("second", None), ("both", None), ("second", extra)):
            alone = Model(loss, negatives)
            shared = deepcopy(alone)
            shared.criterion.gather = True
            expected = alone(x, x_tilde, others)
            expected.backward()
            parallel = nn.parallel.DistributedDataParallel(shared)
            value = parallel(x[own], x_tilde[own], None if others is None else others[own])
            value.backward()
            assert_close(value, expected)
            ours, exact = (
                torch.cat([p.grad.ravel() for p in model.parameters()]) for model in (shared, alone)
            )
            assert_close(ours, exact)


def first_gradient(model, data):
    """Later ones differ, as SOAP magnifies rounding in directions that have had no gradient."""
    seen, average = [], _ranks.average_gradients

    def spy(parameters):
        average(parameters := list(parameters))
        seen.append(torch.cat([p.grad.ravel() for p in parameters if p.grad is not None]))

    with patch.object(_ranks, "average_gradients", spy):
        model.fit(data)
    return seen[0]


def fits_are_those_of_one_process():
    X = np.random.default_rng(0).laplace(size=(1500, 3)).cumsum(0)
    ica = ContrastiveICA(2, max_steps=20, random_state=0)
    cpc = CPC("image", max_steps=2, batch_size=4, random_state=0)
    images = np.random.default_rng(0).random((40, 8, 8))
    smoothing = ContrastiveICA(2, smoothing=5, encoder="fast", max_steps=10, random_state=0)
    for model, data in ((ica, X), (smoothing, X), (cpc, images)):
        alone = first_gradient(model, data)
        with _ranks.together():
            together = first_gradient(model, data)
            factors = np.array(model.transform(data))
            np.testing.assert_array_equal(_ranks.from_first_rank(factors), factors)
        assert (together - alone).norm() < 1e-3 * alone.norm()


if __name__ == "__main__":
    rank, meeting = int(sys.argv[1]), sys.argv[2]
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    gradients_are_those_of_the_joined_batch(slice(17, None) if rank else slice(17))
    fits_are_those_of_one_process()
    dist.destroy_process_group()
    print("agreed")
