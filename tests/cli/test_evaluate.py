import json
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from commands import run

from unbraid import metrics

RNG = np.random.default_rng(0)
TRUE = np.column_stack([RNG.normal(size=500), RNG.integers(4, size=500)])
ESTIMATED = np.column_stack([-TRUE[:, 1], RNG.normal(size=500), TRUE[:, 0]])
ESTIMATED += 0.05 * RNG.normal(size=ESTIMATED.shape)
TRUTH = pd.DataFrame({"time": np.arange(500), r"$\bad{$": TRUE[:, 0], "level": TRUE[:, 1]})


def scores(command):
    return json.loads(run(f"evaluate {command} --json").stdout)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    pd.DataFrame(ESTIMATED, columns=[*"abc"]).to_csv("run/factors.csv", index_label="time")
    TRUTH.to_csv("truth.csv", index=False)
    np.savez("both.npz", z=ESTIMATED, s=TRUE)


def test_all_scores_and_the_picture():
    printed = run("evaluate run truth.csv -o out").stdout.split()
    assert printed[:2] == ["MCC", f"{metrics.mcc(TRUE, ESTIMATED):.3f}"]
    saved = json.loads(Path("out/evaluation.json").read_text())
    for name in ("mcc", "r2", "mig", "sap"):
        assert saved[name] == pytest.approx(getattr(metrics, name)(TRUE, ESTIMATED))
    assert saved["dci_completeness"] == pytest.approx(metrics.dci(TRUE, ESTIMATED)[1])
    matches = [(m["estimated"], m["kind"], round(m["correlation"])) for m in saved["matches"]]
    assert matches == [("c", "continuous", 1), ("a", "discrete", -1)]
    assert matplotlib.image.imread("out/correlations.png").std() > 0.1
    assert "--force" in run("evaluate run truth.csv -o out", 1).stderr


def test_arrays_ranks_and_kinds():
    found = scores("both.npz both.npz --key z --truth-key s --method spearman --continuous 1")
    assert found["mcc"] == pytest.approx(metrics.mcc(TRUE, ESTIMATED, "spearman"))
    assert found["sap"] == pytest.approx(metrics.sap(TRUE, ESTIMATED, discrete=False))


def test_text_is_classes_without_order():
    words = np.array(["walk", "sit down", "none", "lie"])[TRUE[:, 1].astype(int)]
    words = words.astype(object)
    words[np.flatnonzero(words == "sit down")[::2]] = "sit\u00a0 down"
    TRUTH.assign(level=words).to_csv("truth.csv", index=False)
    found, numbered = scores("run truth.csv"), metrics.mcc(TRUE, ESTIMATED)
    assert found["mcc"] == pytest.approx(numbered, abs=1e-4)
    assert found["mig"] == pytest.approx(metrics.mig(TRUE, ESTIMATED))
    assert found["r2"] == pytest.approx(metrics.r2(TRUE[:, 0], ESTIMATED))
    assert scores("run truth.csv --truth-columns level")["r2"] is None
    assert "is text" in run("evaluate run truth.csv --continuous level", 1).stderr


def test_a_factor_without_a_column_counts_as_zero():
    found = scores("run truth.csv --columns a")
    assert found["mcc"] == pytest.approx(0.5, abs=0.01)
    assert found["matches"][0]["estimated"] is None


@pytest.mark.parametrize(
    ("truth", "flags", "message"),
    [
        (TRUTH[:99], "", "factors.csv has 500 rows and truth.csv has 99"),
        (TRUTH[::-1], "", "different orders by their column 'time'"),
        (TRUTH.assign(level=1), "", "'level' never changes"),
        (TRUTH.assign(level=["a", "", *"bc" * 249]), "", "line 3, column 'level'"),
        (TRUTH.assign(level=["a", "NA", *"bc" * 249]), "", "the value is missing"),
        (TRUTH.assign(note=[f"n{row}" for row in range(500)]), "", "'note' has too many values"),
        (TRUTH, "--truth-columns x", "no column matches --truth-columns 'x'"),
        (TRUTH, "--discrete x", "no column matches --discrete 'x'"),
        (TRUTH, "--truth-key x", "--truth-key names an array"),
        (TRUTH, "--method kendall", "--method must be"),
    ],
)
def test_bad_input(truth, flags, message):
    truth.to_csv("truth.csv", index=False)
    assert message in run(f"evaluate run truth.csv {flags} -o out", 1).stderr
    assert not Path("out").exists()
