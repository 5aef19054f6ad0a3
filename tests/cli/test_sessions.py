"""Files with holes, with channels of their own and with baselines of their own."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from planted import planted

import unbraid

POSES = Path(__file__).parents[3] / "shared/data/formats/deeplabcut"


def test_files_whose_channels_differ_are_fitted_together(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    true, rng = planted(4000, 2)[0], np.random.default_rng(0)
    table = pd.DataFrame(true @ rng.normal(size=(2, 9)), columns=list("abcdefghi"))
    table = table.mask(rng.random(table.shape) < 0.05) + 0.05 * rng.normal(size=table.shape)
    table.loc[3000, "h"] = 9
    table.iloc[:2000, :6].to_csv("one.csv", index=False)
    (table.iloc[2000:, :2:-1] + 10).to_csv("two.csv", index=False)
    command = "fit one.csv two.csv -n 2 --encoder linear --steps 50 --center recording -o run"
    assert "--missing impute" in run(command, 1).stderr
    run(f"{command} --missing impute")
    factors = pd.read_csv("run/factors.csv").filter(like="factor")
    assert unbraid.metrics.mcc(true, factors) > 0.9
    assert json.loads(Path("run/summary.json").read_text())["channels"] == list("abcdefihg")
    worst = Path("run/report.html").read_text("utf-8").split('id="moments"')[1]
    assert re.search(r"<td>row 3,000</td><td>[-,\d]+</td><td>h ", worst)
    run("transform run two.csv -o again.npy")
    np.testing.assert_allclose(np.load("again.npy"), factors[2000:], atol=1e-4)


@pytest.mark.skipif(not POSES.exists(), reason="needs the tracks of a mouse")
@pytest.mark.filterwarnings("ignore:Channels with a few extreme outliers")
def test_every_frame_that_shows_most_of_a_mouse_gets_factors():
    (path,) = POSES.glob("*.csv")
    is_seen = pd.read_csv(path, header=[1, 2]).xs("likelihood", axis=1, level=1) >= 0.6
    mouse = is_seen.loc[:, "nose":"tailbase"]
    data = unbraid.read(path, columns=[f"{part}_*" for part in mouse])
    factors = unbraid.ContrastiveICA(3, max_steps=25, random_state=0).fit_transform(data)
    assert np.isfinite(factors[mouse.sum(axis=1) >= 8]).all()
