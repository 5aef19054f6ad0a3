import json
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from commands import run
from PIL import Image

from unbraid.cpc import _fit
from unbraid.training import Soap

FIT = "cpc fit clips --steps 3 --batch-size 4 "


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    """Two speakers, who each hum low and high."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_fit, "CHECKED_BATCHES", 1)
    monkeypatch.setattr(_fit, "SCORED_BATCHES", 1)
    rows = ["file;Label;test"]
    for at in range(12):
        (folder := Path("clips", "=ann" if at < 6 else "bo")).mkdir(parents=True, exist_ok=True)
        wave = np.sin(np.arange(900 + 40 * at) * (0.2 + at % 2 + at / 999)) / 2
        soundfile.write(folder / f"{at:03}.wav", wave, 8000)
        rows.append(f"{at:03};{'high' if at % 2 else 'low'};{int(at % 6 > 3)}")
    Path("labels.csv").write_text("\n".join(rows))


def test_fit_transform_and_probe():
    output = run(FIT + "--labels labels.csv --negatives group -o run").stdout
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["items"], summary["probe"]["MFCC"]) == (8, 1)
    assert "untrained" in output
    assert Image.open("run/prediction.png").width > 500
    assert (
        json.loads(run("cpc probe run clips --labels labels.csv --json").stdout) == summary["probe"]
    )
    for name in ("f.csv", "f.npz", "f.parquet --pool", "f.npy --pool"):
        run(f"cpc transform run clips -o {name}")
    by_frame, arrays = pd.read_csv("f.csv"), np.load("f.npz")
    np.testing.assert_allclose(by_frame.iloc[:12, 2:], arrays["clips__=ann__000.wav"], atol=1e-6)
    means = by_frame.drop(columns="frame").groupby("item").mean()
    np.testing.assert_allclose(pd.read_parquet("f.parquet").set_index("item"), means, atol=1e-5)
    np.testing.assert_allclose(np.load("f.npy"), means, atol=1e-5)


def test_a_stopped_fit_resumes_to_the_same_bytes(monkeypatch):
    run(FIT + "-o whole")
    counter, step = count(), Soap.step

    def interrupted(*arguments):
        if next(counter) == 2:
            signal.raise_signal(signal.SIGINT)
        step(*arguments)

    monkeypatch.setattr(Soap, "step", interrupted)
    run(FIT + "-o run", 130)
    assert "--loss was infonce" in run(FIT + "-o run --resume --loss nce", 1).stderr
    run(FIT + "-o run --resume")
    assert (
        Path("run/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )


@pytest.mark.parametrize(
    ("name", "content", "arguments", "message"),
    [
        ("clips/bo/x.wav", "no sound", "clips", "clips/bo/x.wav is damaged"),
        ("none/.hidden.wav", "", "none", "none is a folder with no file"),
        ("l.csv", "file,label\nx.wav,a\n", "clips --labels l.csv", "labels match no file"),
        ("l.csv", "file,label\n001,a\n001.wav,b\n", "clips --labels l.csv", "line 3"),
        ("l.csv", "label\na\nb\n", "clips --labels l.csv", "2 rows for 12 items"),
        ("l.csv", "file,label\n001,a\n002,a\n", "clips --labels l.csv", "two classes"),
        ("l.csv", "file,test\n001,maybe\n", "clips --labels l.csv", "Write 1 or 0"),
        ("a.txt", "Words.", "a.txt", "Add --modality"),
        ("a.txt", "", "clips/bo --negatives group", "in one folder"),
    ],
)
def test_bad_input_ends_before_training(name, content, arguments, message, monkeypatch):
    monkeypatch.setattr(Soap, "step", None)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content)
    assert message in run(f"cpc fit {arguments} -o run", 1).stderr
    assert not Path("run").exists()


def test_series_images_and_text():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    table.assign(trial=np.arange(300) // 100).to_csv("s.csv", index=False)
    Path("images").mkdir()
    for at, shape in enumerate([(9, 12), (30, 20, 3), (16, 16)]):
        Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(f"images/{at}.png")
    np.save("i.npy", rng.random((5, 12, 12)))
    Path("t.txt").write_text("a b c\n\nb c\n" * 20)
    for at, (arguments, modality, n_items) in enumerate(
        [
            ("s.csv --group trial", "", 3),
            ("images", "", 3),
            ("i.npy", "--modality image", 5),
            ("t.txt --lines", "--modality text", 40),
        ]
    ):
        run(f"cpc fit {arguments} {modality} --steps 1 -o run{at}")
        run(f"cpc transform run{at} {arguments} --pool -o {at}.csv")
        assert pd.read_csv(f"{at}.csv")["item"].nunique() == n_items
