"""The commands that go on from the factors, and the flags of fit that serve them."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from commands import run
from planted import planted, quick
from scipy.stats import spearmanr

import unbraid

TRUE, X = planted(1500, 2, n_channels=4)
FIT = "fit data.csv -n 2 --encoder linear --smoothing 1 -o run"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abcd"))
    table.insert(0, "time", np.arange(len(X)) / 4)
    table.to_csv("data.csv", index=False)
    return table


def test_remove_scores_and_export_give_what_the_library_gives(table):
    run(FIT)
    model, channels = unbraid.load("run/model.safetensors"), table[list("abcd")]
    run("remove run data.csv --factors 2 -o clean.csv")
    cleaned = pd.read_csv("clean.csv")
    assert list(cleaned) == list(table)
    np.testing.assert_allclose(cleaned[list("abcd")], model.remove(channels, [1]), atol=1e-6)
    run("transform run data.csv --scores -o scored.csv")
    scores = pd.read_csv("scored.csv")["score"]
    np.testing.assert_allclose(scores, model.score_samples(channels), atol=1e-4)
    assert "in order: a,b,c,d" in run("export run -o out/cv.pt2").stdout
    found = torch.export.load("out/cv.pt2").module()(torch.tensor(X).float())
    np.testing.assert_allclose(found, model.transform(channels), atol=1e-3)

    before = sorted(Path().rglob("*"))
    assert "numbers 1 to 2" in run("remove run data.csv --factors 0 -o no.csv", 1).stderr
    assert "must end in .ptc" in run("export run -o elsewhere/cv.onnx", 1).stderr
    assert "already exists" in run("export run -o out/cv.pt2", 1).stderr
    assert sorted(Path().rglob("*")) == before


def test_a_model_of_format_1_has_no_decoder():
    shutil.copy(Path(__file__).parents[1] / "fixtures/format-1-fast.safetensors", "old")
    for command in ("remove old data.csv --factors 1", "transform old data.csv --scores"):
        assert re.search("format 1.*unbraid fit", run(f"{command} -o no.csv", 1).stderr, re.DOTALL)
    assert not Path("no.csv").exists()


def test_a_ring_gets_a_column_and_a_plot():
    rng = np.random.default_rng(0)
    heading = 0.2 * rng.normal(size=(3000, 1)).cumsum(0)
    channels = np.cos(heading - np.arange(4)) + 0.02 * rng.normal(size=(3000, 4))
    pd.DataFrame(channels, columns=list("abcd")).to_csv("data.csv", index=False)
    assert "form a ring" in run(FIT).stdout
    run("transform run data.csv -o again.csv")
    angles = pd.read_csv("run/factors.csv")["angle_1"]
    np.testing.assert_array_equal(pd.read_csv("again.csv")["angle_1"], angles)
    assert max(abs(np.exp(1j * (k * angles - heading[:, 0])).mean()) for k in (1, -1)) > 0.99
    assert "angle_1: the ring of factor_1 and factor_2" in Path("run/report.html").read_text()


def test_the_column_of_weights_is_no_channel(table):
    weights = np.exp(TRUE[:, 0]).round(4)
    table.assign(w=weights).to_csv("data.csv", index=False)
    run(f"{FIT} --weights w")
    model = quick(encoder="linear", smoothing=1, max_steps="auto").fit(X, sample_weight=weights)
    written = pd.read_csv("run/factors.csv").filter(like="factor")
    np.testing.assert_allclose(written, model.transform(X), atol=1e-4)
    table.assign(w=np.r_[1, -3, weights[2:]]).to_csv("data.csv", index=False)
    refusal = run(f"{FIT}2 --weights w", 1).stderr
    assert re.search(r"data.csv.*line 3.*'w'.*-3 is negative", refusal)
    assert not Path("run2").exists()


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("both.csv --color-by u,v", ["u", "v"]),
        ("both.csv --color-by u --color-by v", ["u", "v"]),
        ("both.npz --key x --color-by y", ["y[0]", "y[1]"]),
        ("data.csv --color-by truth.csv", ["u", "v"]),
    ],
)
def test_the_factors_are_set_against_what_colours_them(table, source, names):
    truth = pd.DataFrame(TRUE, columns=["u", "v"])
    truth.to_csv("truth.csv", index=False)
    table.join(truth).to_csv("both.csv", index=False)
    np.savez("both.npz", x=X, y=TRUE)
    run(FIT.replace("data.csv", source))
    summary = json.loads(Path("run/summary.json").read_text())
    assert (list(summary["follows"]), summary["n_channels"]) == (names, 4)
    expected = spearmanr(pd.read_csv("run/factors.csv")["factor_1"], TRUE[:, 1]).statistic
    assert summary["follows"][names[1]]["factor_1"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("blank_figures")
def test_figures_have_the_time_in_its_unit_as_text():
    run(f"{FIT} --figures svg")
    texts = list(ElementTree.parse("run/figure-factors.svg").getroot().itertext())
    assert any(re.fullmatch(r"time \((s|min)\)", text) for text in texts)
    assert re.search(r"<td>[\d.]+ s</td>", Path("run/report.html").read_text())
    run(f"{FIT}2 --figures pdf")
    assert Path("run2/figure-scatter.pdf").read_bytes().startswith(b"%PDF")
    assert "svg" in run(f"{FIT}3 --figures png", 1).stderr
