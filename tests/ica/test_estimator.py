import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import quick, small
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import unbraid
from unbraid.data import Recordings
from unbraid.ica import embedding
from unbraid.ica.solvers.objective import Objective
from unbraid.nn import PaperEncoder
from unbraid.preprocessing import Preprocessing, Scaling, whitening

few_pairs = pytest.mark.filterwarnings("ignore::unbraid.UnbraidWarning")


@few_pairs
@estimator_checks.parametrize_with_checks(
    [quick(1, max_steps=4)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "A row that is repeated makes new pairs."
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check, linear_decoder):
    check(estimator)


@few_pairs
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_scikit_learn_checks_of_names(check, linear_decoder):
    getattr(estimator_checks, check)("ContrastiveICA", quick(1, max_steps=4))


def test_in_a_pipeline_with_frames():
    frame = pd.DataFrame(small(), columns=list("abcd"), index=range(100, 500))
    pipeline = clone(make_pipeline(StandardScaler(), quick()).set_output(transform="pandas"))
    factors = pipeline.fit_transform(frame, contrastiveica__lengths=[150, 250])
    assert list(factors) == ["factor_1", "factor_2"]
    assert factors.index.equals(frame.index)


def test_a_list_of_frames_gives_a_list_of_frames():
    frame = pd.DataFrame(small(), columns=list("abcd"))
    parts = quick().set_output(transform="pandas").fit_transform([frame[:150], frame[150:]])
    assert [part.index[0] for part in parts] == [0, 150]


def test_output_is_standardised_slowest_first_and_signed_by_its_channel(walk, fitted):
    X = walk[1][:10_000]
    factors = fitted.transform(X).astype(float)
    np.testing.assert_allclose(factors.mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(factors.std(0), 1, atol=1e-5)
    speeds = np.square(np.diff(factors, axis=0)).mean(0)
    assert (np.diff(speeds) > 0).all()
    for correlations in np.corrcoef(factors.T, X.T)[:3, 3:]:
        assert correlations.max() > -correlations.min()


def test_lengths_and_a_list_are_the_same_thing():
    X = small()
    joined = quick(window=3, lag=3).fit_transform(X, lengths=[150, 250])
    listed = quick(window=3, lag=3).fit_transform([X[:150], X[150:]])
    np.testing.assert_array_equal(joined, np.vstack(listed))


def test_training_never_pairs_across_recordings(monkeypatch):
    """The first channel names the recording, and the encoder is shown nothing but windows."""
    home = np.repeat([0.0, 1, 2, 3], 100)
    seen, losses = [], Objective.batches

    def spy(objective, *arguments):
        for batch in losses(objective, *arguments):
            seen.append(torch.hstack([objective.sides[0](rows)[:, ::5] for rows in batch]))
            yield batch

    monkeypatch.setattr(Objective, "batches", spy)
    model = quick(window=4, lag=(4, 9), encoder=torch.nn.Linear(20, 2))
    model.fit(np.column_stack([home, small()]), lengths=[100] * 4)
    homes = torch.cat(seen)
    assert homes.shape[1] == 8
    assert len(homes.unique()) == 4
    assert (homes == homes[:, :1]).all()


def test_a_window_repeats_the_end_rows_and_stops_at_the_next_recording():
    X = small()
    model = quick(window=5, lag=5).fit(X)
    both = model.transform(X, lengths=[150, 250])
    np.testing.assert_array_equal(both[:150], model.transform(X[:150]))
    padded = np.pad(X[:150], ((2, 2), (0, 0)), mode="edge")
    np.testing.assert_allclose(both[:150], model.transform(padded)[2:-2], atol=1e-6)
    changed = (both != model.transform(X)).any(1)
    assert np.flatnonzero(changed).tolist() == [148, 149, 150, 151]


@pytest.mark.parametrize("encoder", ["fast", "paper"])
def test_chunk_size_does_not_matter(encoder, monkeypatch):
    X = small()
    model = quick(window=5, lag=5, encoder=encoder, max_steps=100).fit(X)
    expected = model.transform(X)
    for size in (1, 7, 399):
        monkeypatch.setattr(embedding, "CHUNK_ROWS", size)
        np.testing.assert_allclose(model.transform(X), expected, atol=2e-5)


def test_a_row_gets_the_same_bytes_alone_or_among_others(walk, fitted):
    factors = fitted.transform(walk[1])
    for rows in (slice(0, 1), slice(955, 1030), slice(5000, 9001)):
        np.testing.assert_array_equal(fitted.transform(walk[1][rows]), factors[rows])


def test_every_container_gives_the_same_factors(tmp_path):
    X = small().astype(np.float32)
    np.save(tmp_path / "x.npy", X)
    expected = quick().fit_transform(X)
    for same in (
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        torch.tensor(X, requires_grad=True),
        pd.DataFrame(X),
        pd.DataFrame(X).astype("Float64"),
        X.tolist(),
        np.asfortranarray(X),
        X.astype(">f8"),
    ):
        np.testing.assert_array_equal(quick().fit_transform(same), expected)


@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "u8", "f2", np.longdouble, torch.bfloat16])
def test_any_real_dtype(dtype):
    X = small(6)
    X = np.median(X, axis=0) < X if dtype is bool else np.round(100 * (X - X.min()) / np.ptp(X))
    typed = torch.tensor(X).to(dtype) if isinstance(dtype, torch.dtype) else X.astype(dtype)
    expected = quick().fit_transform(X.astype(float))
    np.testing.assert_array_equal(quick().fit_transform(typed), expected)


def test_units_and_offsets_do_not_matter():
    X = small()
    rescaled = X * [1e-200, 1e200, 1, 1] + [0, 0, 1e7, 0]
    standard = Scaling.fit(Recordings([rescaled[:100], rescaled[100:]])).transform(rescaled)
    np.testing.assert_allclose(standard, (X - X.mean(0)) / X.std(0), atol=1e-5)
    assert np.isfinite(quick().fit_transform(rescaled)).all()


def test_very_wide_windows_whiten_like_narrow_ones(monkeypatch):
    data = Recordings(small(6))
    plain = Preprocessing(Scaling.fit(data), window=3)
    exact, rank = plain.whitened(data, 2)
    monkeypatch.setattr(whitening, "WIDEST_EXACT", 4)
    sketched, sketched_rank = plain.whitened(data, 2)
    assert rank == sketched_rank == 18
    first, second = (p @ p.T for p in (exact.whitening.projection, sketched.whitening.projection))
    torch.testing.assert_close(first, second, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("steps", [1, 7, 60, 133])
def test_max_steps_bounds_all_stages_together(steps):
    seen = []
    model = quick(max_steps=steps, batch_size=50).fit(small(), progress=seen.append)
    assert 0 < model.n_steps_ == seen[-1].step <= seen[-1].total <= steps
    assert {check["bits"] for check in model.history_} <= {progress.bits for progress in seen}
    assert model.batch_size_ == 50


@pytest.mark.parametrize("loss", ["infonce", "nce", "scl", "nwj"])
@pytest.mark.parametrize("offsets", ["learned", "constant", "none"])
def test_given_settings_reach_the_loss(loss, offsets):
    model = quick(loss=loss, offsets=offsets, beta=[2.5, 0.7]).fit(small())
    criterion = model._model.embedding.critic.criterion
    assert (criterion.loss, criterion.offsets) == (loss, offsets)
    assert sorted(model.beta_) == [0.7, 2.5]


def test_the_papers_encoder_has_the_layers_of_appendix_c():
    encoder = PaperEncoder(7, 3, torch.Generator())
    shapes = [tuple(m.weight.shape) for m in encoder.modules() if isinstance(m, torch.nn.Linear)]
    assert shapes == [(30, 7), (60, 30), *[(60, 60)] * 6, (3, 60)]


def with_dropout():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 2))


def test_a_users_encoder_is_copied_and_seeded():
    encoder = with_dropout()
    before = encoder[0].weight.clone()
    with torch.no_grad():
        first, second = (quick(encoder=encoder).fit_transform(small()) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(encoder[0].weight, before)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("encoder", ["auto", "paper", with_dropout()], ids=["auto", "paper", "own"])
def test_global_generators_are_left_alone(seed, encoder, tmp_path):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tobytes(), legacy[2], torch.get_rng_state().tolist()

    before = state()
    model = quick(encoder=encoder, random_state=seed).fit(small())
    model.score(small())
    model.save(tmp_path / "model")
    unbraid.load(tmp_path / "model", None if isinstance(encoder, str) else encoder)
    assert state() == before


def test_torchs_global_modes_change_nothing():
    expected = quick().fit_transform(small())
    for mode in (torch.inference_mode(), torch.autocast("cpu")):
        with mode:
            np.testing.assert_array_equal(quick().fit_transform(small()), expected)
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_array_equal(quick().fit_transform(small()), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_seeds_differ():
    options = [0, 1, None, None, np.random.default_rng(5), np.random.RandomState(5)]
    results = {quick(random_state=seed).fit_transform(small()).tobytes() for seed in options}
    assert len(results) == len(options)


def test_another_process_writes_the_same_bytes(tmp_path):
    code = """
from planted import planted, quick
X = planted(6000, 4)[1]
model = quick(4, max_steps=40).fit(X)
model.save(path)
path.with_suffix(".factors").write_bytes(model.transform(X).tobytes())
"""
    exec(code, {"path": tmp_path / "here"})
    code = f"import pathlib, sys; path = pathlib.Path(sys.argv[1]){code}"
    command = [sys.executable, "-c", code, tmp_path / "there"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    assert (tmp_path / "here.factors").stat().st_size == 6000 * 4 * 4
    for suffix in ("", ".factors"):
        here, there = (tmp_path / f"{name}{suffix}" for name in ("here", "there"))
        assert here.read_bytes() == there.read_bytes()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_cuda(walk):
    true, X = walk
    assert unbraid.metrics.mcc(true, quick(3, max_steps=800, device="cuda").fit_transform(X)) > 0.98
