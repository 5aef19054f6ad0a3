"""From a user's file to its factors, through every flag on reading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from planted import planted, quick

X = planted(600, 3)[1]
CHANNELS = ["a", "b", "c"]
BRIEF = "-n 2 --steps 20 --window 2 --lag 2"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """Two subjects whose rows take turns; the first has a jump, and the second a missing value."""
    monkeypatch.chdir(tmp_path)
    ticks = np.r_[0:100, 150, 200:399, 0:300]
    table = pd.DataFrame({"=who": np.repeat([7, 8], 300), "time": ticks, "mood": X[:, 0] * 2})
    table[CHANNELS], table["remark"] = X, "fine"
    table.loc[400, "b"] = np.nan
    table = table.iloc[np.arange(600).reshape(2, 300).T.ravel()]
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    return table


FLAGS = "data.csv --group =who --missing gap"


def test_inspect_shows_it_all(frame):
    found = json.loads(run(f"inspect {FLAGS} --drop m* --json").stdout)
    assert (found["rows"], found["channels"], found["time"]) == (600, CHANNELS, ["time"])
    np.testing.assert_allclose(found["means"], frame[CHANNELS].mean())
    np.testing.assert_allclose(found["deviations"], frame[CHANNELS].std(ddof=0))
    assert found["left_out"] == {"=who": "--group", "mood": "--drop", "remark": "text"}
    assert (found["lengths"], found["missing_rows"]) == ([100, 1, 199, 300], 1)
    assert found["files"][0]["jumps"] == [200, 202]
    text = run(f"inspect {FLAGS}").stdout
    assert "600 rows, steps of 1 in 'time', 2 jumps" in text
    assert "Left out (text): 'remark'" in text
    assert "line 203, column 'b': the value is missing" in run("inspect data.csv", 1).stderr
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_no_pair_crosses_a_group_a_jump_or_a_gap(frame):
    result = run(f"fit {FLAGS} --color-by mood {BRIEF} -o run")
    assert "1 of 4 recordings have under 4 rows" in result.stderr
    pieces = [X[:100], X[101:300], X[300:400], X[401:]]
    model = quick(max_steps=20, window=2, lag=2).fit(pieces)
    pieces.insert(1, X[100:101])
    expected = np.insert(np.vstack(model.transform(pieces)), 400, np.nan, axis=0)[frame.index]
    written = pd.read_csv("run/factors.csv")
    assert list(written) == ["'=who", "time", "factor_1", "factor_2"]
    np.testing.assert_array_equal(written.iloc[:, :2], frame.iloc[:, :2])
    np.testing.assert_array_equal(written.iloc[:, 2:].to_numpy("f4"), expected)
    assert "Coloured by <strong>mood</strong>" in Path("run/report.html").read_text()

    run("transform run data.csv -o f.parquet")  # with the group and the gaps of the fit
    typed = pd.read_parquet("f.parquet")
    assert typed["time"].tolist() == frame["time"].tolist()
    np.testing.assert_array_equal(typed.iloc[:, 2:], expected)
    np.save("truth.npy", np.nan_to_num(expected))
    assert json.loads(run("evaluate run truth.npy --json").stdout)["mcc"] == pytest.approx(1)


def test_the_summary_has_the_diagnosis():
    np.save("x.npy", X)
    result = run("fit x.npy --steps 40 --runs 2 --format npy -o run")
    summary = json.loads(Path("run/summary.json").read_text(), parse_constant=pytest.fail)
    assert f"Verdict: {summary['verdict']}." in result.stdout
    assert summary["settings"]["n_components"] == "auto"
    assert np.load("run/factors.npy").shape == (600, len(summary["factors"]))
    assert sum(factor["share"] for factor in summary["factors"]) == pytest.approx(1)
    for factor in summary["factors"]:
        assert factor["agreement"] == [factor["stability"]]
        assert set(factor["attribution"]) == {"0", "1", "2"}
