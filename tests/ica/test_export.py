"""`as_module` and `export`, against `transform` and against finite differences."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from planted import quick, small
from torch import nn

import unbraid
from unbraid import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = ["1-fast", "1-window", "1-paper", "1-many", "1-pair", "1-keypoints", "2-counts", "2-power"]
KINDS += ["3-levels", "3-counts", "3-power", "3-sessions"]
WITHOUT_UNBRAID = """
import sys
sys.modules["unbraid"] = None
import numpy as np, torch
rows = torch.tensor(np.load("rows.npy"), requires_grad=True)
modules = {"ptc": torch.jit.load("cv.ptc"), "pt2": torch.export.load("cv.pt2").module()}
for name, module in modules.items():
    found = {}
    for count in (1, len(rows)):
        factors = module(rows[None, :count])[0]
        found[f"factors{count}"] = factors.detach()
        found[f"slopes{count}"] = torch.autograd.grad(factors[0, 0], rows)[0]
    try:
        module(rows)
    except Exception:
        np.savez(name, **found)
"""


def model_and_rows(kind):
    model = unbraid.load(FIXTURES / f"format-{kind}.safetensors")
    shape = (8, 16, 16) if model.frame_shape_ else (60, model.n_features_in_)
    return model, 1.5 + np.sin(
        np.arange(shape[0]) / 5 + np.arange(np.prod(shape[1:]))[:, None]
    ).T.reshape(shape)


def transformed(model, X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unbraid.UnbraidWarning)  # of rows far out
        return model.transform(X)


@pytest.mark.parametrize("kind", KINDS)
def test_the_module_gives_what_transform_gives(kind):
    model, X = model_and_rows(kind)
    for rows in (X, X[:9], X[:1]):
        batch = np.stack([rows, rows[::-1]]) if model._model.has_memory else rows
        expected = [transformed(model, one) for one in batch.reshape(-1, *rows.shape)]
        found = model.as_module()(torch.tensor(batch)).numpy().reshape(np.shape(expected))
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["1-window", "2-counts", "3-levels"])
def test_a_module_with_memory_refuses_a_flat_batch(kind):
    model, X = model_and_rows(kind)
    with pytest.raises(InputError, match=r"\(batch, rows, channels\).*smoothing=1"):
        model.as_module()(torch.tensor(X))


@pytest.mark.parametrize("name", ["cv.ptc", "cv.pt2"])
def test_an_export_without_memory_takes_single_rows(name, tmp_path):
    model, X = model_and_rows("2-plain")
    model.export(path := tmp_path / name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch calls TorchScript deprecated
        module = torch.jit.load(path) if name == "cv.ptc" else torch.export.load(path).module()
    found = torch.cat([module(row[None]) for row in torch.tensor(X[:5]).float()])
    np.testing.assert_allclose(found, transformed(model, X[:5]), atol=1e-3)


@pytest.mark.parametrize("kind", ["1-window", "2-counts", "2-power", "3-counts", "3-power"])
def test_its_gradients_are_finite_differences(kind):
    model, X = model_and_rows(kind)
    module, rows = model.as_module().double(), torch.tensor(X[:20], requires_grad=True)
    assert torch.autograd.gradcheck(lambda some: module(some[None])[0, 10], rows, fast_mode=True)


def test_both_formats_run_where_unbraid_cannot_be_imported(tmp_path):
    """Each result is written only if the flat batch is refused."""
    model, X = model_and_rows("3-power")
    for name in ("cv.ptc", "cv.pt2"):
        model.export(tmp_path / name)
    np.save(tmp_path / "rows.npy", X.astype(np.float32))
    subprocess.run([sys.executable, "-c", WITHOUT_UNBRAID], cwd=tmp_path, check=True)
    for found in (np.load(tmp_path / f"{name}.npz") for name in ("ptc", "pt2")):
        for count in (1, len(X)):
            rows = torch.tensor(X, requires_grad=True)
            (slopes,) = torch.autograd.grad(model.as_module()(rows[None, :count])[0, 0, 0], rows)
            expected = transformed(model, X[:count])
            np.testing.assert_allclose(found[f"factors{count}"], expected, atol=1e-3)
            np.testing.assert_allclose(found[f"slopes{count}"], slopes, atol=1e-3)
            assert slopes.abs().max() > 0.01


@pytest.mark.parametrize(("kind", "name"), [("3-levels", "m.pt2"), ("3-sessions", "m.ptc")])
def test_a_causal_export_gives_the_causal_factors(kind, name, tmp_path):
    model, X = model_and_rows(kind)
    model.export(path := tmp_path / name, causal=True)
    with warnings.catch_warnings(action="ignore"):  # torch calls TorchScript deprecated
        module = torch.jit.load(path) if name == "m.ptc" else torch.export.load(path).module()
        expected = model.transform(X, causal=True)
    np.testing.assert_allclose(module(torch.tensor(X[None]).float())[0], expected, atol=1e-3)


class Branching(nn.Linear):
    def forward(self, rows):
        return super().forward(rows if rows.sum() > 0 else -rows)


@pytest.mark.parametrize("name", ["cv.ptc", "cv.pt2"])
def test_what_cannot_be_exported_leaves_the_earlier_file(name, tmp_path):
    (tmp_path / name).write_text("earlier")
    model = quick(encoder=Branching(4, 2), max_steps=4).fit(small())
    with pytest.raises(InputError, match=r"cannot be exported.*must not branch"):
        model.export(tmp_path / name)
    with pytest.raises(InputError, match=r"must end in .ptc"):
        model.export(tmp_path / "cv.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
