from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

import unbraid
from unbraid import CPC, InputError, UnbraidWarning
from unbraid.cpc import _features, _fit
from unbraid.cpc._network import Network
from unbraid.cpc._rivals import untrained
from unbraid.io.readers import audio
from unbraid.words import _prose as prose
from unbraid.words._vectors import write_vectors

RNG = np.random.default_rng(0)
CLIPS = [RNG.normal(0, 0.1, size) for size in (900, 1700, 2450, 400)]
NAMES = [f"w{at}" for at in range(30)]
DATA = {
    "audio": CLIPS,
    "series": [RNG.normal(size=(size, 3)) for size in (50, 81, 30)],
    "image": RNG.integers(256, size=(6, 20, 24, 3), dtype=np.uint8),
    "text": [[" ".join(RNG.choice(NAMES, 5)) for _ in range(size)] for size in (9, 12, 7)],
}
FRAMES = {"audio": [12, 22, 31, 5], "series": [13, 21, 8], "image": [49] * 6, "text": [9, 12, 7]}


@pytest.fixture(autouse=True)
def few_checks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_fit, "CHECKED_BATCHES", 1)
    monkeypatch.setattr(_fit, "SCORED_BATCHES", 2)


def brief(modality="audio", **options):
    return CPC(modality, **{"sample_rate": 8000, "max_steps": 1, "random_state": 0} | options)


@pytest.mark.parametrize("modality", DATA)
def test_shapes_seeds_pooling_and_files(modality):
    X, state = DATA[modality], torch.get_rng_state()
    model = brief(modality).fit(X)
    found = model.transform(X, output="both")
    assert [len(one) for one in found] == FRAMES[modality]
    assert torch.equal(state, torch.get_rng_state())
    pooled = model.transform(X, output="both", pool=True)
    np.testing.assert_allclose(pooled, [one.mean(0) for one in found], atol=1e-5)
    alone = [model.transform(X[:1], output=kind)[0] for kind in ("context", "encoding")]
    np.testing.assert_allclose(np.hstack(alone), found[0], atol=1e-4)
    model.save("model")
    brief(modality).fit(X).save("again")
    assert Path("model").read_bytes() == Path("again").read_bytes()
    loaded = unbraid.load("model")
    np.testing.assert_array_equal(loaded.transform(X, output="both")[1], found[1])
    pd.testing.assert_frame_equal(loaded.steps_ahead_, model.steps_ahead_)


@pytest.mark.parametrize(
    ("modality", "options"),
    [("audio", {}), ("audio", {"front_end": "waveform"}), ("series", {}), ("text", {})],
)
def test_chunks_carry_the_state_over_to_the_same_result(modality, options, monkeypatch):
    model = brief(modality, **options).fit(DATA[modality])
    whole = model.transform(DATA[modality])
    monkeypatch.setattr(_features, "STEPS_AT_ONCE", 4)
    np.testing.assert_allclose(
        np.vstack(model.transform(DATA[modality])), np.vstack(whole), atol=1e-4
    )


@pytest.mark.parametrize("loss", ["infonce", "nce", "scl", "nwj"])
def test_each_loss_learns_what_lies_ahead_and_a_probe_finds_it(loss):
    """Each recording is a wave of one of three periods; its mean and deviation say nothing."""
    rng, periods = np.random.default_rng(0), np.arange(60) % 3
    X = [np.sin(np.arange(64) * (0.3 + 0.1 * p) + 7 * rng.random()) for p in periods]
    X = [(x - x.mean()) / x.std() + 0.1 * rng.normal(size=64) for x in X]
    model = brief("series", loss=loss, max_steps=40, batch_size=8, steps_ahead=4).fit(X)
    table = model.steps_ahead_
    assert table.index.tolist() == [1, 2, 3, 4]
    assert (table.nats > [0.5, 0.4, 0.2, 0.1]).all()
    assert (table.nats < table.ceiling).all()
    assert table.accuracy.mean() > 2 * table.chance.mean()
    scores = model.probe(X, periods, test=np.arange(60) >= 39)
    assert scores.index.tolist() == ["CPC", "untrained", "mean and deviation"]
    assert scores["CPC"] > 0.9 > 0.7 > scores["mean and deviation"]


def test_noise_cannot_be_predicted_beyond_the_reach_of_a_frame():
    X = list(np.random.default_rng(0).normal(size=(60, 200, 2)))
    model = brief("series", max_steps=25, batch_size=4, steps_ahead=6).fit(X)
    assert model.steps_ahead_.nats.loc[3:].max() < 0.05


@pytest.mark.parametrize(
    ("modality", "options", "meant"),
    [
        ("audio", {}, {"front_end": "log-mel", "negatives": "mixed"}),
        (
            "audio",
            {"preset": "paper", "batch_size": 2},
            {"front_end": "waveform", "negatives": "batch"},
        ),
        ("series", {}, {"front_end": "waveform", "negatives": "batch"}),
    ],
)
def test_what_auto_stands_for(modality, options, meant):
    X = DATA[modality]
    auto, told = (brief(modality, **options, **more).fit(X) for more in ({}, meant))
    pd.testing.assert_frame_equal(auto.steps_ahead_, told.steps_ahead_)


def test_the_untrained_network_is_where_training_began(monkeypatch):
    monkeypatch.setattr(_fit.Soap, "step", lambda *_: None)
    model = brief().fit(CLIPS)
    for name, tensor in untrained(model).state_dict().items():
        assert torch.equal(tensor, model._network.state_dict()[name])


def test_probes_by_frame_skip_frames_without_a_label():
    signs = [np.repeat(RNG.choice([-1, 1], 10), 16) for _ in range(6)]
    labels = [np.where(np.arange(40) % 4 % 3, one[::4], None) for one in signs]
    model = brief("series").fit(signs)
    assert model.probe(signs, labels, groups=[0, 0, 1, 1, 2, 2])["mean and deviation"] == 1
    with pytest.raises(InputError, match=r"labels\[0\] has 39 entries, but that item has 40"):
        model.probe(signs, [one[1:] for one in labels])


def test_a_short_clip_is_named_and_gets_features():
    clips = [*CLIPS, np.zeros(30), np.zeros(0)]
    with pytest.warns(UnbraidWarning, match=r"2 of 6 clips are too short.*'X\[4\]', 'X\[5\]'"):
        model = brief(negatives="group").fit(clips, groups=list("aabbcc"))
    assert model.too_short_ == ["X[4]", "X[5]"]
    assert [one.shape for one in model.transform(clips)[4:]] == [(1, 256)] * 2


def test_a_folder_of_mixed_rates_and_channels(monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK", 1000)
    Path("a/19/198").mkdir(parents=True)
    Path("a/19/198/19-198.trans.txt").write_text("words")
    stereo = RNG.normal(0, 0.1, (9000, 2))
    soundfile.write("a/19/198/19-198-0.flac", stereo, 44_100, "PCM_24")
    soundfile.write("a/2.WAV", CLIPS[2], 8000, "FLOAT")
    model = brief(sample_rate=None).fit("a")
    assert (model.sample_rate_, model.hop_) == (8000, 80)
    arrays = [CLIPS[2], resample_poly(stereo, 80, 441)]
    np.testing.assert_allclose(*(np.vstack(model.transform(X)) for X in ("a", arrays)), atol=2e-3)
    whole = (CLIPS[0] * 32768).astype(np.int16)
    np.testing.assert_allclose(*model.transform([whole, whole / 32768]), atol=1e-4)


def test_unseen_words_come_in_through_a_linear_map():
    model = brief("text").fit(DATA["text"])
    table = model._network.encoder.words.weight.detach().numpy()[2:]
    vectors = table @ RNG.normal(size=(96, 40)) + 3
    words = model._modality.facts["words"]
    write_vectors(Path("v"), [*words, "Twin"], np.vstack([vectors, vectors[4]]), True)

    def gap():
        return np.linalg.norm(np.subtract(*model.transform(["twin", words[4]], output="encoding")))

    before = gap()
    model.add_words("v").save("model")
    model = unbraid.load("model")
    assert gap() < before / 20


def test_sentences():
    text = 'Mr. J. Doe left, etc. and\nwent. "Why?" He knew.\n\nTitle\n\n你好。再见'
    expected = ["Mr. J. Doe left, etc. and went.", '"Why?"', "He knew.", "Title", "你好。", "再见"]
    assert prose.sentences(text) == expected


@pytest.mark.parametrize(
    ("modality", "widths", "ahead"),
    [
        ("audio", (512, 256), 12),
        ("series", (512, 256), 12),
        ("image", (1024, 1024), 5),
        ("text", (2400, 2400), 3),
    ],
)
def test_the_paper_presets(modality, widths, ahead):
    model = brief(modality, preset="paper")
    reader = model._new_modality()
    items = reader.read(DATA[modality], model.get_params())
    design = reader.learn(items, model.get_params())
    with torch.device("meta"):
        network = Network(design)
    pieces = reader.pieces(items, np.arange(2), np.zeros(2), 7, network.encoder)
    z, contexts, _ = network([piece.to("meta") for piece in pieces])
    assert (z.shape[:2], z.shape[-1], contexts.shape[-1], design.ahead) == ((2, 7), *widths, ahead)
    if modality == "audio":
        assert (network.encoder.hop * design.window, network.encoder.reach) == (20_480, 465)


@pytest.mark.parametrize(
    ("modality", "X", "options", "message"),
    [
        ("audio", [], {}, "X is empty"),
        ("audio", "nowhere", {}, "does not exist"),
        ("audio", ".", {}, "no file that ends in .wav"),
        ("audio", [np.zeros((2, 900))], {}, "Transpose"),
        ("audio", [np.zeros(900)] * 2, {}, "silent"),
        ("audio", [CLIPS[0], np.full(9, np.nan)], {}, r"X\[1\] has NaN"),
        ("audio", [CLIPS[0][:70]] * 9, {}, "too few or too short"),
        ("audio", CLIPS, {"negatives": "group"}, "needs groups"),
        ("audio", CLIPS, {"device": "cuda:99"}, "Use 'cpu'"),
        ("series", [np.ones((9, 2)), np.ones((9, 3))], {}, "3 channels, but 2"),
        ("image", np.ones((9, 9)), {}, "not images"),
        ("text", "a text", {}, "is a string"),
        ("text", ["a b", "a c"], {}, r"give \[sentences\]"),
        ("video", CLIPS, {}, "modality must be"),
    ],
)
def test_bad_input(modality, X, options, message):
    with pytest.raises(InputError, match=message):
        brief(modality, **options).fit(X)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("modality", DATA)
def test_cuda(modality):
    model = brief(modality, device="cuda", max_steps=30).fit(DATA[modality])
    assert model.history_[-1]["training_bits"] > model.history_[0]["training_bits"]
