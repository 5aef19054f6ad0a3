import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close

from unbraid.cpc._batches import split
from unbraid.cpc._prediction import Predictor, Sequences, scores
from unbraid.nn.contexts import MaskedRows, Recurrent
from unbraid.nn.crops import CropEncoder, CropResNet
from unbraid.nn.signals import SignalEncoder


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def changed(module, inputs, place):
    """For each position of the output, whether a change at this place of the input reaches it."""
    other = inputs.clone()
    other[place] += 1
    before, after = (
        out[0] if isinstance(out := module(x), tuple) else out for x in (inputs, other)
    )
    return (before != after).any(-1)


def test_the_gru_sees_only_the_past_of_its_own_sequence():
    moved = changed(Recurrent(3, 8), torch.randn(2, 9, 3), (0, 4))
    assert moved.tolist() == [[False] * 4 + [True] * 5, [False] * 9]


def test_the_masked_context_sees_a_wedge_above():
    moved = changed(MaskedRows(3, 16, 8, 2), torch.randn(1, 7, 7, 3), (0, 3, 3))[0]
    rows, columns = np.indices((7, 7))
    np.testing.assert_array_equal(moved, (rows >= 3) & (rows <= 5) & (abs(columns - 3) <= 2))


@pytest.mark.parametrize("kind", [None, "filters", "log-mel"])
def test_a_frame_sees_only_its_reach(kind):
    front = kind and {"kind": kind, "rate": 8000, "n_bands": 4, "kernel": 16, "stride": 5}
    encoder = SignalEncoder(1, [6, 6], [4, 3], [2, 2], front)
    samples = torch.randn(1, 7 * encoder.hop + encoder.reach, 1)
    for at in range(0, samples.shape[1], 3):
        within = at - encoder.hop * np.arange(8)
        moved = changed(encoder, samples, (0, at))[0].numpy()
        assert not moved[(within < 0) | (within >= encoder.reach)].any()
        assert moved[(within > 1) & (within < encoder.reach - 2)].all()


@pytest.mark.parametrize("kind", [CropEncoder, CropResNet])
def test_a_crops_encoding_sees_only_its_crop(kind):
    encoder = kind(1, 32, *((4, 8, 1) if kind is CropEncoder else ([1, 1],)))
    moved = changed(encoder, torch.randn(1, 1, 32, 32), (0, 0, 13, 2))[0]
    assert moved.nonzero().tolist() == [[2, 0], [3, 0]]
    assert not any("Batch" in type(part).__name__ for part in encoder.modules())


@pytest.mark.parametrize("pools", [[0, 0, 0], [0, 1, 2], [5, 1, 5]])
@pytest.mark.parametrize("places", [(), (2,)])
def test_infonce_and_its_scores_against_loops(pools, places):
    lengths, predictor = np.array([5, 1, 3]), Predictor(4, 6, ahead=3)
    z, contexts = 3 * torch.randn(3, 5, *places, 6), 3 * torch.randn(3, 5, *places, 4)
    found = {k: [] for k in (1, 2, 3)}
    for b, t, *place in np.ndindex(3, 5, *places):
        others = [z[o, : lengths[o]].reshape(-1, 6) for o in range(3) if pools[o] == pools[b]]
        for k in range(1, min(4, lengths[b] - t)):
            guess = predictor.maps(contexts[b, t, *place]).view(3, 7)[k - 1, :6].detach() / 6**0.5
            own, logits = guess @ z[b, t + k, *place], torch.cat(others) @ guess
            found[k].append(
                [logits.logsumexp(0) - own, own > logits.max() - 1e-5, np.log(len(logits))]
            )
    z[1, 1:] = z[2, 3:] = contexts[1, 1:] = contexts[2, 3:] = torch.nan  # the padding
    batch, rng = Sequences(z, contexts, lengths, np.array(pools)), np.random.default_rng(0)
    expected = np.concatenate([np.array(rows, float) for rows in found.values()])[:, 0].mean()
    assert_close(predictor.loss(batch, "infonce", 99, rng), torch.tensor(expected))
    with torch.no_grad():
        ours = scores(list(predictor.contrasts(batch, 99, rng)), 3)
    losses, accuracy, ceiling = np.array(
        [np.array(rows, float).mean(0) for rows in found.values()]
    ).T
    np.testing.assert_allclose([ours.nats, ours.accuracy], [ceiling - losses, accuracy], atol=1e-4)


@pytest.mark.parametrize("loss", ["infonce", "nce", "scl", "nwj"])
def test_padding_gets_no_gradient(loss):
    z, contexts = torch.randn(2, 2, 4, 40, requires_grad=True)
    batch = Sequences(z, contexts, np.array([4, 2]), np.zeros(2))
    value = Predictor(40, 40, 3).loss(batch, loss, 99, np.random.default_rng(0))
    of_z, of_contexts = (
        g.any(-1).sum(1).tolist() for g in torch.autograd.grad(value, (z, contexts))
    )
    assert (of_z, of_contexts) == ([4, 2], [3, 1])


@given(
    st.lists(st.integers(1, 200), min_size=1, max_size=50),
    st.integers(2, 20),
    st.sampled_from(["batch", "sequence", "mixed", "group"]),
)
def test_batches_stay_within_their_stretches_and_share_no_frame(lengths, window, negatives):
    rng, groups = np.random.default_rng(0), np.arange(len(lengths)) % 3
    parts, taken = split(np.array(lengths), window, rng), set()
    for stretches in filter(len, parts):
        batch = stretches.draw(8, window, negatives, groups, rng)
        for item, start, length in zip(
            batch.items, batch.starts.astype(int), batch.lengths, strict=True
        ):
            (home,) = np.flatnonzero(stretches.items == item)
            assert stretches.starts[home] <= start < start + length - 1 < stretches.stops[home]
            frames = {(item, start + at) for at in range(length)}
            assert not frames & taken
            taken |= frames
        expected = {
            "batch": 1,
            "sequence": len(batch.items),
            "mixed": min(len(batch.items), 1 + (len(batch.items) + 1) // 2),
            "group": len(set(groups[batch.items])),
        }
        assert len(set(batch.pools)) == expected[negatives]
