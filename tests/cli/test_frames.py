import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clips import tinted, write_images, write_video
from commands import run
from PIL import Image
from planted import moving_spot, small

SPOT = moving_spot(240, 32)[1]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_video_and_a_folder_from_fit_to_transform():
    write_video("clip.mkv", tinted(SPOT[:140]), "ffv1")
    write_images("frames", tinted(SPOT[140:]), "={}.png")
    run("fit clip.mkv frames -n 2 --steps 5 --size 16 --gray -o run")
    table = pd.read_csv("run/factors.csv")
    factors = table[["factor_1", "factor_2"]].to_numpy()
    assert table["time"][139] == 13.9
    assert table["file"][141] == "'=1.png"
    assert json.loads(Path("run/summary.json").read_text())["frame_shape"] == [1, 16, 16]

    page = Path("run/report.html").read_text()
    pattern = r'lowest value.*?base64,([^"]+)">\s*<figcaption[^>]*>(.*?)</figcaption>'
    strips = re.findall(r'alt="Frames from the ' + pattern, page, re.DOTALL)
    assert len(strips) == 2
    for factor, (picture, caption) in zip(factors.T, strips, strict=True):
        rows = [int(row) for row in re.findall(r"<br>(\d+)", caption)]
        assert (factor[rows[0]], factor[rows[-1]]) == (factor.min(), factor.max())
        assert (np.diff(factor[rows]) >= 0).all()
        strip = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))).convert("L"))
        for at, row in enumerate(rows):
            tile = strip[2::5, 163 * at + 2 : 163 * at + 160 : 5]
            assert np.corrcoef(tile.ravel(), SPOT[row].ravel())[0, 1] > 0.99

    run("transform run frames -o again.npy")
    np.testing.assert_allclose(np.load("again.npy"), factors[140:], atol=1e-6)
    np.save("table.npy", small())
    assert "fitted on frames of 16 x 16" in run("transform run table.npy -o x.csv", 1).stderr
    assert "holds frames" in run("evaluate run clip.mkv", 1).stderr


def test_inspect_gives_each_colour():
    write_images("frames", tinted(SPOT[:9]))
    found = json.loads(run("inspect frames --json").stdout)
    assert (found["rows"], found["frame_shape"]) == (9, [3, 32, 32])
    assert found["channels"] == ["red", "green", "blue"]
    np.testing.assert_allclose(found["means"], tinted(SPOT[:9]).mean((0, 1, 2)))


def test_a_damaged_video_ends_in_one_line_and_writes_nothing():
    Path("clip.mp4").write_bytes(b"\0\0\0\x18ftypisom" + bytes(99))
    assert run("fit clip.mp4 -o run", 1).stderr.startswith("error: clip.mp4 is damaged")
    assert not Path("run").exists()
