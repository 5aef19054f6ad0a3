from copy import deepcopy
from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close

from unbraid.nn import FastEncoder, compiled, encoders


def random_encoder(*sizes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    encoder = FastEncoder(*sizes, generator)
    encoder.last.weight.data.normal_(generator=generator)
    return encoder, generator


@given(
    sizes=st.tuples(*4 * [st.integers(1, 70)], st.integers(1, 4)),
    n_rows=st.integers(1, 70),
    n_threads=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_outputs_and_gradients_are_those_of_the_module_in_float64(sizes, n_rows, n_threads, seed):
    encoder, generator = random_encoder(*sizes, seed=seed)
    inputs, pull = (torch.randn(n_rows, width, generator=generator) for width in sizes[:2])
    exact = deepcopy(encoder).double()
    expected = exact(inputs.double())
    expected.backward(pull.double())
    with (
        patch.object(torch, "get_num_threads", lambda: n_threads),
        patch.object(compiled, "WORK_PER_THREAD", 1),
    ):
        found = encoder.quickly(inputs)
        found.backward(pull)
        with torch.no_grad():
            assert torch.equal(encoder.quickly(inputs), found)
    assert type(found.grad_fn).__name__ == "_EncodeBackward"
    assert_close(found, expected)
    for ours, theirs in zip(encoder.parameters(), exact.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


def test_a_nan_reaches_its_row_and_no_other():
    encoder, generator = random_encoder(5, 3, 32, 48, 2)
    inputs = torch.randn(21, 5, generator=generator)
    inputs[4, 1] = torch.nan
    assert encoder.quickly(inputs).isnan().any(1).nonzero().tolist() == [[4]]


def test_without_numba_the_module_does_the_work(monkeypatch):
    monkeypatch.setattr(encoders, "has_numba", lambda: False)
    monkeypatch.delattr(compiled, "encode")
    encoder, generator = random_encoder(5, 3, 32, 48, 2)
    inputs = torch.randn(21, 5, generator=generator)
    assert torch.equal(encoder.quickly(inputs), encoder(inputs))
