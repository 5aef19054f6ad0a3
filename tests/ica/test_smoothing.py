"""The arguments on smoothing, and what a model that smooths does with rows out of their context."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from planted import gaussians, moving_spot, quick, small

import unbraid
from unbraid import InputError, Recordings, UnbraidWarning
from unbraid.data import Batch, Pairs
from unbraid.ica.critic import within, within_groups
from unbraid.ica.solvers.multiscale.batches import batches_nearby_in_time, table_of
from unbraid.ica.solvers.problem import Context
from unbraid.losses._contrast import contrast
from unbraid.losses._equations import EQUATIONS
from unbraid.training import Callbacks

X = small()


@pytest.fixture
def model(smoothing_model, tmp_path):
    """A fresh copy, which a test may change."""
    smoothing_model.save(tmp_path / "model")
    return unbraid.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {"smoothing": "200ms"}, "time between rows is not known.*period='20ms'"),
        (X, {"lag": ("1s", "2s")}, "time between rows is not known"),
        (Recordings(X, period="1s"), {"lag": "2ms"}, "rows are 1 s apart"),
        (X, {"smoothing": "wide"}, "no duration"),
        (X, {"smoothing": 0}, "smoothing must be"),
        (X, {"smoothing": 2.5}, "smoothing must be"),
        (X, {"smoothing": 500}, "longest recording has 400. Lower smoothing"),
        ([X[:50]] * 30, {"smoothing": 30}, "longest recording has 50"),
        (X, {"smoothing": 10**9}, "past the limit"),
        (X, {"features": "spikes"}, "features must be"),
        (X, {"features": "counts"}, r"row 0, channel \d.* is negative.*features='levels'"),
        (X, {"features": "power", "smoothing": 3}, "at least 8 rows"),
        (moving_spot(50)[1], {"smoothing": 3}, "Frames are not smoothed"),
        (X, {"encoder": "linear", "output": "box"}, "cannot be linear"),
    ],
)
def test_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(data)


def test_a_lag_is_never_shorter_than_the_windows_unless_it_is_asked_for(cells):
    assert quick(window=3).fit(X).lag_ == 3
    with pytest.warns(UnbraidWarning, match="lag is raised from 2 to 8"):
        assert quick(smoothing=8, lag=2).fit(cells[1][:3000]).lag_ == 8


def test_explicit_pairs_are_not_smoothed():
    with pytest.raises(InputError, match="no order in time"):
        quick(smoothing=3).fit_pairs(X, X)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"smoothing": 1}, (1, [1], "counts")),
        ({"lag": (2, 4), "smoothing": (1, 4)}, ((2, 4), [1, 4], "counts")),
        ({"window": 2, "lag": 2, "smoothing": 1, "features": "levels"}, (2, [1], "levels")),
        ({"encoder": torch.nn.Linear(60, 2)}, (1, [1], "levels")),
        ({"smoothing": "0.5s", "encoder": "linear"}, (10, [10], "counts")),
        ({"smoothing": 5, "lag": "1s", "window": 2}, (20, [5], "counts")),
        ({"smoothing": (2, 4), "encoder": "linear", "features": "levels"}, (2, [2, 4], "levels")),
        ({"smoothing": 9, "features": "power", "encoder": "paper"}, (9, [9], "power")),
    ],
    ids=str,
)
def test_what_the_caller_gives_is_used(cells, options, expected, tmp_path):
    data = Recordings(cells[1][:3000], period="50ms")
    model = quick(max_steps=3, **options).fit(data)
    assert (model.lag_, model._model.embedding.widths, model.features_) == expected
    assert model.smoothing_ in expected[1]
    model.save(tmp_path / "model")
    own = options.get("encoder") if isinstance(options.get("encoder"), torch.nn.Module) else None
    loaded = unbraid.load(tmp_path / "model", own)
    np.testing.assert_array_equal(loaded.transform(data), model.transform(data))
    assert loaded.candidates_.equals(model.candidates_)
    assert unbraid.diagnose(loaded, data).attribution.shape == (60, 2)


def test_a_linear_encoder_is_linear_on_tables_pairs_and_frames():
    frames = moving_spot(260)[1] / 1
    for model, data in (
        (quick(encoder="linear").fit(X), X),
        (quick(encoder="linear").fit_pairs(X[:-1], X[1:, :3]), X),
        (quick(encoder="linear").fit(frames), frames),
    ):
        factors, between = model.transform(data), model.transform((data + data[::-1]) / 2)
        np.testing.assert_allclose(between, (factors + factors[::-1]) / 2, atol=1e-3)
        assert model.linear_


def test_smoothing_stops_at_a_gap_and_at_a_recordings_end(cells, model):
    X = cells[1][:3000] / 1
    apart = np.vstack([model.transform(X[:1400]), [[np.nan] * 2], model.transform(X[1401:])])
    split = model.transform(X, lengths=[1400, 1600])
    np.testing.assert_array_equal(split[:1400], apart[:1400])
    X[1400, 7] = np.nan
    np.testing.assert_array_equal(model.set_params(missing="gap").transform(X), apart)


def test_no_training_pair_draws_on_a_held_out_row(cells, model):
    embedding, X = model._model.embedding, cells[1][:16_000] / 1
    changed, blocks = X.copy(), embedding.held_out
    for first, stop in blocks:
        changed[first:stop] += 1

    def lines(rows, part):
        context = Context(torch.device("cpu"), np.random.default_rng(0), Callbacks())
        filters = embedding.channels, embedding.multiscale
        table = table_of(*filters, Recordings(rows), embedding.gap, blocks, context)
        batch = getattr(table, part).sample(16_000, np.random.default_rng(0))
        return table.inputs(np.concatenate(batch))

    assert torch.equal(lines(changed, "training"), lines(X, "training"))
    assert (lines(changed, "held_out") != lines(X, "held_out")).any(1).all()
    assert np.diff(blocks).sum() == pytest.approx(1600, abs=10)


@pytest.mark.parametrize("options", [{"lag": 2}, {"window": 2}])
def test_a_lag_or_a_window_leaves_smoothing_on(cells, options):
    assert max(quick(max_steps=3, **options).fit(cells[1][:3000])._model.embedding.widths) > 8


def test_each_group_of_a_batch_is_near_in_time_and_all_pairs_are_drawn_alike():
    pairs = Pairs.in_time([1001], (1, 1), 1)
    objective = SimpleNamespace(training=pairs, rng=np.random.default_rng(0))
    batches = islice(batches_nearby_in_time(objective, 4, 16, 0.1), 500)
    groups = np.vstack([batch.first for batch in batches])
    for group in np.sort(groups.reshape(-1, 16)):
        gaps = np.diff(group, append=group[0] + 1000)
        assert gaps.min() > 0
        assert gaps.max() > 900
    assert np.bincount(groups.ravel() // 100) == pytest.approx(3200, rel=0.2)


def test_shuffled_rows_are_refused_every_time_unless_the_model_has_no_memory(cells, model):
    X = cells[1][16_000:]
    order = np.random.default_rng(0).permutation(len(X))
    for call in (model.transform, model.transform, model.score_samples):
        with pytest.raises(InputError, match=r"not in the order of time.*leak.*smoothing=1"):
            call(X[order])
    plain = quick(smoothing=1).fit(X)
    np.testing.assert_allclose(plain.transform(X[order]), plain.transform(X)[order], atol=1e-5)


def test_a_short_recording_uses_the_history_that_it_has(cells, model):
    X = cells[1][16_000:]
    whole = model.transform(X)
    errors = [
        np.square(model.transform(X[:600], lengths=[size] * (600 // size)) - whole[:600]).mean()
        for size in (1, 10, 100)
    ]
    assert 1 > errors[0] > errors[1] > errors[2] > 0


def test_rows_that_are_far_from_an_end_get_the_same_bytes_in_any_stretch(cells, model):
    X, margin = cells[1][16_000:], model._model.embedding.multiscale.margin
    whole = model.transform(X)
    for start in range(0, 3000, 370):
        part = model.transform(X[start : start + 900])
        np.testing.assert_array_equal(part[margin:-margin], whole[start:][margin : 900 - margin])


def test_stability_compares_runs_that_smooth_otherwise(cells):
    X = cells[1][:16_000]
    model = quick(smoothing=20, encoder="linear", max_steps=100).fit(X)
    found = unbraid.diagnose(model.set_params(smoothing=15, features="levels"), X, runs=2)
    assert 0.6 < found.agreement.min() < found.agreement.max() < 0.999


def test_the_training_rows_are_known_when_rounded_or_in_another_order(walk, fitted):
    X = walk[1][:10_000]
    assert "held out" in unbraid.diagnose(fitted, X.astype(np.float32).round(5)).held_out
    assert "held out" in unbraid.diagnose(fitted, np.roll(X, 5000, axis=0)).held_out


def test_few_independent_pairs_leave_a_true_factor_in_doubt_and_not_dead():
    true = gaussians(6000, [0.985])[0]
    X = true + 3 * np.random.default_rng(1).normal(size=(6000, 200))
    model = quick(1, smoothing=50, encoder="linear").fit(X)
    assert unbraid.diagnose(model, X).factors["status"].item() in ("untested", "unstable")


def test_another_period_is_warned_of(cells):
    model = quick(smoothing=8, encoder="linear").fit(Recordings(cells[1][:3000], period="50ms"))
    with pytest.warns(UnbraidWarning, match="50 ms apart, but these are 20 ms"):
        model.transform(Recordings(cells[1][:3000], period="20ms"))


@pytest.mark.parametrize("loss", EQUATIONS)
@pytest.mark.parametrize("beta", [0.5, 2, 5])
def test_groups_give_the_mean_of_their_separate_losses(loss, beta):
    z, z_tilde = torch.randn(2, 24, 3, generator=torch.Generator().manual_seed(0)) / 2

    def delta(rows):
        own = contrast(z[rows], z_tilde[rows], beta, None, None, "second", None, "distance", 1.0)
        return within(own, Batch(10 * rows, 10 * rows + 1), window=1)

    separate = [EQUATIONS[loss](delta(rows)) for rows in np.arange(24).reshape(4, 6)]
    found = EQUATIONS[loss](within_groups(delta(np.arange(24)), 4))
    assert found.item() == pytest.approx(np.mean(separate), rel=1e-4)
