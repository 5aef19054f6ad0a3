"""The command on a noisy file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from sklearn.decomposition import FastICA

import unbraid
from unbraid.training import Soap

SHARED = Path(__file__).parents[3] / "shared/data/recordings"


@pytest.fixture(autouse=True)
def table(cells, tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    table = (
        pd.DataFrame(cells[1][:4000, :20]).add_prefix("cell").assign(time_ms=50 * np.arange(4000))
    )
    table.to_csv("x.csv", index=False)
    return table


def test_fit_says_what_it_chose_and_resumes_to_the_same_bytes(monkeypatch, table):
    command = "fit x.csv -n 2 --steps 30 --smoothing 400ms,1s --encoder fast -o "
    (line,) = (one for one in run(command + "run").stdout.splitlines() if "Features" in one)
    summary = json.loads(Path("run/summary.json").read_text())
    width = summary["smoothing"]
    assert "counts" in line
    assert f"{width} rows ({50 * width} ms)" in line
    assert (summary["features"], summary["lag"], summary["period"]) == ("counts", 8, 0.05)
    assert [one["smoothing"] for one in summary["candidates"] if one["chosen"]] == [width]
    assert "no other" in Path("run/report.html").read_text()

    step, calls = Soap.step, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == 15:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(Soap, "step", interrupted)
    run(command + "again", 130)
    run(command + "again --resume")
    for name in ("factors.csv", "model.safetensors"):
        assert Path("again", name).read_bytes() == Path("run", name).read_bytes()

    run("transform run x.csv -o same.csv")
    assert Path("same.csv").read_bytes() == Path("run/factors.csv").read_bytes()
    table.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    assert "out of order" in run("transform run shuffled.csv -o f.csv", 1).stderr
    table.sample(frac=1, random_state=0).iloc[:, :-1].to_csv("shuffled.csv", index=False)
    assert "--smoothing 1" in run("transform run shuffled.csv -o f.csv", 1).stderr


def test_a_duration_needs_a_period_and_a_guessed_unit_is_named(table):
    table.drop(columns="time_ms").to_csv("bare.csv", index=False)
    command = "-n 2 --encoder linear --steps 5 --smoothing 1s --force -o run"
    assert "or --period 20ms" in run(f"fit bare.csv {command}", 1).stderr
    assert "width of 10 rows (1 s)" in run(f"fit bare.csv {command} --period 100ms").stdout
    table.drop(columns="time_ms").assign(time=table["time_ms"] / 1000).to_csv("t.csv", index=False)
    assert "'time' names no unit, and is taken to be in s" in run(f"fit t.csv {command}").stderr
    found = json.loads(run("inspect x.csv --json").stdout)
    assert found["files"][0]["time_step"] == 0.05


@pytest.mark.skipif(not SHARED.exists(), reason="needs the foetal ECG")
def test_a_foetal_heartbeat_gets_a_column(linear_decoder):
    data = unbraid.read(SHARED / "fetal_ecg.npz", key="x")
    sources = FastICA(8, random_state=0, max_iter=2000).fit_transform(data.arrays[0])
    sizes = np.abs(sources) - np.abs(sources).mean(0)
    foetal = sources[:, (sizes[112:] * sizes[:-112]).mean(0).argmax()]  # 134 beats a minute
    factors = unbraid.ContrastiveICA(8, random_state=0).fit_transform(data)
    assert np.abs(np.corrcoef(foetal, factors.T)[0, 1:]).max() > 0.9
