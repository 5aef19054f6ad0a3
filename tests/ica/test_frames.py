import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import moving_spot, quick, small, with_solvers
from torch import nn

import unbraid
from unbraid import InputError, UnbraidWarning
from unbraid._frames import Chain, Frames
from unbraid.data import Recordings
from unbraid.ica.frames.inputs import FrameInputs
from unbraid.metrics import mcc, r2
from unbraid.nn import KeypointEncoder, KittiEncoder, ResNet18
from unbraid.preprocessing import FrameScaling, Preprocessing
from unbraid.stats import axes
from unbraid.training import default_torch_state

PLACE, SPOT = moving_spot(260)


def brief(**options):
    return quick(**{"max_steps": 4} | options)


@pytest.fixture(scope="module")
def model():
    return brief().fit(SPOT)


def test_a_spots_place_is_found_and_its_pixels_are_named():
    place, frames = moving_spot(3000)
    frames[:, :, :2] = 99  # a border that never changes
    model = quick(max_steps=120, batch_size=64).fit(frames[:2400])
    assert mcc(place[2400:], model.transform(frames[2400:])) > 0.95
    diagnosis = unbraid.diagnose(model, frames[:2400])
    assert diagnosis.verdict != "none"
    assert "held out" in diagnosis.held_out
    assert "new data" in unbraid.diagnose(model, frames[2400:]).held_out
    by_column = diagnosis.attribution.groupby("column").sum().sum(axis=1)
    assert by_column[:2].max() == 0 < by_column[4:12].min()


def test_the_encoder_for_many_frames_finds_the_spot_within_its_budget():
    place, frames = moving_spot(3000)
    frames = frames[:, ::2, ::2]
    model = with_solvers(brief(max_steps=300, batch_size=64), {"exact.keypoints.many_frames": 100})
    model.fit(frames)
    assert model.n_steps_ == 300
    assert r2(place, model.transform(frames)) > 0.965  # all but untrained, it has 0.85 to 0.95


def test_the_axes_of_frames_are_not_turned_after_the_polish(monkeypatch):
    monkeypatch.setattr(axes, "gain_of_turning", pytest.fail)
    assert brief(max_steps=40, batch_size=64).fit(SPOT).history_[-1]["stage"] == "polish"


def test_shuffled_frames_have_no_factor():
    frames = np.random.default_rng(0).permutation(SPOT)
    found = unbraid.diagnose(brief().fit(frames), frames)
    assert set(found.factors["status"]) <= {"dead", "untested"}


def test_every_way_to_hold_frames_gives_the_same_factors(model, tmp_path):
    np.save(tmp_path / "x.npy", SPOT)
    expected = model.transform(SPOT)
    assert (model.frame_shape_, model.n_features_in_) == ((1, 16, 16), 256)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        mapped, stored = np.load(tmp_path / "x.npy", "r"), file.create_dataset("x", data=SPOT)
        for frames in (SPOT[:, None], SPOT[..., None], torch.tensor(SPOT), SPOT / 1, mapped):
            np.testing.assert_allclose(model.transform(frames), expected, atol=1e-4)
        np.testing.assert_array_equal(brief().fit_transform(stored), expected)
    first, second = model.transform([SPOT[:1], SPOT[1:]])
    np.testing.assert_array_equal(np.vstack([first, second]), expected)


def test_frames_are_read_a_few_at_a_time():
    class Film:
        shape, dtype, most = (6000, 64, 64), np.dtype(bool), 0

        def __getitem__(self, rows):
            Film.most = max(Film.most, len(rows))
            return (SPOT[rows % 260] > 99).repeat(4, 1).repeat(4, 2)

    data = Recordings(Film())
    inputs = FrameInputs.of(Preprocessing(FrameScaling.fit(data, 1)), data, torch.device("cpu"))
    assert inputs(np.arange(5)).shape == (5, 1, 64, 64)
    assert inputs.kept is None
    assert 0 < Film.most <= 1024


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=4),
    st.integers(1, 3),
    st.integers(1, 4),
    st.sampled_from([np.uint8, np.float64]),
    st.booleans(),
)
def test_the_encoders_input_against_a_naive_formula(lengths, window, shrink, dtype, chained):
    rng = np.random.default_rng(0)
    offset = 1e9 if dtype is np.float64 else 0
    clips = [(offset + rng.integers(256, size=(n + 3, 2, 12, 12))).astype(dtype) for n in lengths]
    views = [Frames(clip) for clip in clips]
    if chained:
        starts = np.cumsum([0, *map(len, clips)])
        whole = Frames(Chain(clips))
        views = [whole[start : start + len(c)] for start, c in zip(starts, clips, strict=False)]
    side = 12 // shrink
    shrunken = [c.reshape(-1, 2, side, shrink, side, shrink).mean((3, 5)) for c in clips]
    mean = np.concatenate(shrunken).mean(0)
    deviation = np.sqrt(np.square(np.concatenate(shrunken) - mean).mean((0, 2, 3), keepdims=True))
    expected = np.array(
        [
            (clip[(np.arange(window) + row - window // 2).clip(0, len(clip) - 1)] - mean)
            / deviation
            for clip in shrunken
            for row in range(len(clip))
        ]
    ).reshape(-1, 2 * window, side, side)
    data, rows = Recordings(views), np.arange(len(expected))
    steps = Preprocessing(FrameScaling.fit(data, shrink), window)
    found = steps.project(steps.scaled(data, rows[::-1]))
    np.testing.assert_allclose(found, expected[::-1], atol=1e-4)
    inner = rows[1 : len(clips[0]) - 1]  # training takes whole windows only
    found = FrameInputs.of(steps, data, torch.device("cpu"))(inner)
    np.testing.assert_allclose(found, expected[inner], atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{"output": "box", "loss": "nce"}, {"encoder": "kitti", "window": 2, "lag": 2}],
    ids=str,
)
def test_round_trip(options, tmp_path):
    colours = np.stack([SPOT, SPOT[:, ::-1], 0 * SPOT], axis=1)
    model = brief(**options).fit(colours, lengths=[100, 160])
    model.save(tmp_path / "model")
    loaded = unbraid.load(tmp_path / "model")
    assert loaded.frame_shape_ == (3, 16, 16)
    np.testing.assert_array_equal(loaded.transform(colours), model.transform(colours))
    assert loaded.score(colours) == model.score(colours)


@pytest.mark.filterwarnings("ignore:.*pairs:unbraid.UnbraidWarning")
def test_large_frames_are_shrunk_for_the_fast_encoder_only():
    large, seen = SPOT[:40].repeat(9, 1).repeat(9, 2), set()
    own = nn.Sequential(nn.Flatten(), nn.Linear(144**2, 2))
    own.register_forward_pre_hook(
        lambda _, inputs: seen.add((inputs[0].shape[1:], inputs[0].dtype))
    )
    brief(encoder=own).fit(large)
    assert seen == {((1, 144, 144), torch.float32)}
    rows = unbraid.diagnose(brief().fit(large), large).attribution.index.levels[1]
    assert rows.tolist() == [*range(0, 144, 2)]


def test_pairs_of_frames_and_frames_beside_channels():
    assert brief().fit_pairs(SPOT[:-1], SPOT[1:]).shared_
    both = brief().fit_pairs(PLACE, SPOT)
    assert not both.shared_
    np.testing.assert_array_equal(both.transform(SPOT), both.transform(SPOT, side="second"))
    assert unbraid.diagnose(both, PLACE, X_tilde=SPOT).attribution.shape == (2, 2)


def test_a_frame_with_nan_is_refused_or_is_a_gap(model):
    frames = SPOT.astype(np.float32)
    frames[70, 3, 5] = np.nan
    with pytest.raises(InputError, match="NaN in frame 70, at row 3 and column 5"):
        model.transform(frames)
    factors = brief(missing="gap").fit_transform(frames)
    assert np.flatnonzero(np.isnan(factors).any(1)).tolist() == [70]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (SPOT[None, :, None], {}, "frames must have shape"),
        (SPOT[:, :0], {}, "not be empty"),
        ([SPOT, SPOT[:, :8]], {}, r"X\[1\] has frames of 16 x 8 pixels .* X\[0\] has .* 16 x 16"),
        (0 * SPOT + 7, {}, "all the same"),
        (SPOT, {"encoder": "paper"}, "'kitti' or 'resnet18'"),
        (SPOT[:, 2:-2, 2:-2], {"encoder": "kitti"}, "at least 16 pixels"),
        (small(), {"encoder": "resnet18"}, "is for frames"),
        (SPOT, {"encoder": nn.Linear(256, 2)}, r"must map \(batch, 1, 16, 16\)"),
    ],
)
def test_bad_frames(X, options, message):
    with pytest.raises(InputError, match=message):
        brief(**options).fit(X)


def test_a_model_takes_only_frames_like_its_own(model):
    with pytest.raises(InputError, match=r"8 x 16 pixels.*fitted on frames of 16 x 16"):
        model.transform(SPOT[:, :, :8])
    with pytest.raises(InputError, match=r"x\[None\]"):
        model.transform(SPOT[0])


@pytest.mark.parametrize("shape", [(30, 200, 6), (30, 24, 20), (30, 40, 16, 16)])
def test_stacked_trials_are_warned_of(shape):
    trials = np.random.default_rng(0).normal(size=shape).cumsum(1)
    with pytest.raises(UnbraidWarning, match=r"pass list\(X\)"):
        brief().fit(trials)


def test_the_presets_have_the_published_sizes():
    def count(encoder):
        return sum(parameter.numel() for parameter in encoder.parameters())

    kitti = sum(16 * a * b + b for a, b in [(1, 32), (32, 32), (32, 64), (64, 64), (64, 256)])
    assert count(KittiEncoder((1, 64, 64), 10, torch.Generator())) == kitti + 2570
    resnet = ResNet18((3, 224, 224), 10, torch.Generator())
    assert count(resnet.convolutions) == 11_689_512 - 513_000  # less its 1000 classes
    assert resnet(torch.zeros(2, 3, 40, 33)).shape == (2, 10)


@pytest.mark.parametrize("sides", [(1, 1), (3, 200), (17, 31), (48, 64)])
def test_bfloat16_follows_float32_as_the_weights_change(sides):
    encoder = KeypointEncoder((2, *sides), 3, 8, 1, 4, 8, torch.Generator().manual_seed(0))
    frames = torch.randn(4, 2, *sides, generator=torch.Generator().manual_seed(0))
    with default_torch_state():
        before = encoder(frames.bfloat16())
        with torch.no_grad():
            encoder.first.weight.mul_(-4)
        after = encoder(frames.bfloat16())
    assert (after - before).abs().max() > 5 * (after - encoder(frames)).abs().max()
