"""What the manual of ffa8a30 showed, and what each format holds. Never write a model file again."""

import json
from pathlib import Path

import interface
import numpy as np
import pytest
import torch

import unbraid

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "interface-1.json").read_text())
# The defaults that have changed. Giving the old value brings back the old behaviour.
NEW_DEFAULTS = {
    ("unbraid.ContrastiveICA", "lag"): "'auto'",
    ("unbraid.CPC", "front_end"): "'auto'",
    ("unbraid.CPC", "negatives"): "'auto'",
}
WAVES = np.sin(np.arange(1, 61)[:, None] ** 1.1 * np.linspace(0.05, 0.4, 14))
OUTPUTS = {
    "factors": lambda model, X: model.transform(X),
    "second": lambda model, X: model.transform(X[:, :3]),
    "score": lambda model, X: model.score(X),
    "scores": lambda model, X: model.score_samples(X),
    "causal": lambda model, X: model.transform(X, causal=True),
    "filled": lambda model, X: model.transform(np.where(WAVES[:, 5:9] > 0.8, np.nan, X)),
    "threshold": lambda model, X: model.alarm_threshold(0.1),
    "angles": lambda model, X: model.angles(X),
    "removed": lambda model, X: model.remove(X, 0)[:8],
}


def test_every_released_name_takes_its_released_arguments():
    present = interface.python_names()
    for name, released in ((k, v) for k, v in RELEASED.items() if " " not in k):
        assert name in present
        now = present[name] or []
        for place, (argument, kind, default) in enumerate(released or []):
            defaults = default, NEW_DEFAULTS.get((name, argument), default)
            among = now if kind == "KEYWORD_ONLY" else now[place : place + 1]
            assert any([argument, kind, one] in among for one in defaults), (name, argument)
        old = {argument for argument, _, _ in released or []}
        assert all(default for argument, _, default in now if argument not in old), name


def test_every_released_flag_is_there_and_no_new_one_is_required():
    present = interface.flags()
    released = {name: facts for name, facts in RELEASED.items() if " " in name}
    assert {name: present.get(name) for name in released} == released
    commands = {name.rpartition(" ")[0] for name in released}
    new = [name for name in present.keys() - released if name.rpartition(" ")[0] in commands]
    assert not [name for name in new if present[name]["required"]]


def test_the_released_attributes_of_a_fit(fitted):
    names = "n_components beta held_out_bits linear shared n_steps batch_size weight_decay history"
    for name in [*names.split(), "frame_shape", "n_features_in"]:
        assert hasattr(fitted, f"{name}_")
    assert list(fitted.history_[0]) == ["step", "stage", "bits", "training_bits"]


@pytest.mark.parametrize("kind", ["window", "many"])
@pytest.mark.filterwarnings("ignore:.*far outside the training data")
def test_format_1_gives_its_old_outputs_also_when_saved_again(kind, tmp_path):
    """A window of 4 rows; and 13 factors behind a straightener. tests/io has the other kinds."""
    expected = json.loads((FIXTURES / "format-1-tables.json").read_text())[kind]
    old = unbraid.load(FIXTURES / f"format-1-{kind}.safetensors")
    old.save(tmp_path / "again")
    X = WAVES[:, : old.n_features_in_]
    for model in (old, unbraid.load(tmp_path / "again")):
        factors = model.transform(X, lengths=[25, 35])
        np.testing.assert_allclose(factors, expected["factors"], atol=1e-3, rtol=1e-4)
        assert model.score(X) == pytest.approx(expected["score"], rel=1e-3)


@pytest.mark.parametrize("kind", ["counts", "power"])
def test_format_2_gives_its_old_outputs(kind):
    """A denoising network on counts, and a linear model of power."""
    expected = json.loads((FIXTURES / "format-2.json").read_text())[kind]
    model, X = (
        unbraid.load(FIXTURES / f"format-2-{kind}.safetensors"),
        np.round(2 + 2 * WAVES[:, :4]),
    )
    assert (model.features_, model.smoothing_) == (kind, 16)
    np.testing.assert_allclose(model.transform(X), expected["factors"], atol=1e-3)
    with pytest.warns(unbraid.UnbraidWarning, match="draw on later rows.*Fit it again"):
        np.testing.assert_allclose(model.score_samples(X), expected["scores"], rtol=1e-3, atol=1e-2)
    for call in (
        lambda: model.transform(X, causal=True),
        lambda: model.as_module(causal=True),
        lambda: model.contributions(X),
        model.stream,
    ):
        with pytest.raises(unbraid.InputError, match=r"format 2.*later rows.*Fit it again"):
            call()


def test_format_2_without_memory_streams_but_fills_no_holes():
    model, X = unbraid.load(FIXTURES / "format-2-plain.safetensors"), WAVES[:30, :4]
    factors, scores = model.stream().update(X)
    np.testing.assert_allclose(factors, FORMAT_2["plain"]["factors"], atol=2e-3)
    np.testing.assert_allclose(scores, FORMAT_2["plain"]["scores"], rtol=1e-3, atol=2e-3)
    with pytest.raises(unbraid.InputError, match=r"no held-out rows.*Fit it again"):
        model.alarm_threshold()
    with pytest.raises(unbraid.InputError, match=r"cannot fill holes.*fit it again"):
        model.set_params(missing="impute").transform(X)


FORMAT_2 = json.loads((FIXTURES / "format-2-kinds.json").read_text())
FRAMES = np.sin(np.arange(2048) ** 1.3 / 7).reshape(8, 16, 16)


@pytest.mark.parametrize("kind", FORMAT_2)
@pytest.mark.filterwarnings("ignore:.*(far outside the training data|draw on later rows)")
def test_every_kind_of_format_2_gives_its_old_outputs_also_when_saved_again(kind, tmp_path):
    encoder = torch.nn.Linear(4, 2) if kind == "custom" else None
    old = unbraid.load(FIXTURES / f"format-2-{kind}.safetensors", encoder)
    old.save(tmp_path / "again")
    X = FRAMES if old.frame_shape_ else WAVES[:30, :4]
    for model in (old, unbraid.load(tmp_path / "again", encoder)):
        for name, expected in FORMAT_2[kind].items():
            np.testing.assert_allclose(OUTPUTS[name](model, X), expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("kind", ["levels", "counts", "power", "sessions"])
@pytest.mark.filterwarnings("ignore:.*far outside the training data")
def test_format_3_gives_its_old_outputs(kind):
    """Multiscale models. The other kinds are laid out as in format 2."""
    model = unbraid.load(FIXTURES / f"format-3-{kind}.safetensors")
    for name, expected in json.loads((FIXTURES / "format-3.json").read_text())[kind].items():
        found = OUTPUTS[name](model, np.round(2 + 2 * WAVES[:, :4]))
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-3)
