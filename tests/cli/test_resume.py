"""Nothing is lost: to Ctrl-C, to a kill, or to a full disk."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from commands import run
from planted import planted, with_solvers
from typer.testing import CliRunner

from unbraid.cli.app import app
from unbraid.cli.common import resuming
from unbraid.ica import ContrastiveICA, fitting
from unbraid.ica.uses import regression
from unbraid.io import atomic
from unbraid.training import Callbacks, Checkpoint, Soap, checkpoint

X = planted(3000, 3, sigma=0.01)[1]  # close pairs, so that batches come from neighbourhoods
FIT = "fit x.npy --steps 60 --runs 2 -o "
RESULTS = ["factors.csv", "model.safetensors", "report.html", "summary.json"]


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        np.save("x.npy", X)
        run(FIT + "run")
        return content("run")


def every(monkeypatch, steps, act):
    """Do something in the middle of every so manyth step of the recipe. The steps of the decoder
    and of the diagnosis do not count: they take a second, and are done again."""
    counter, step = count(1), Soap.step
    monkeypatch.setattr(regression, "Soap", type("Uncounted", (Soap,), {"step": step}))

    def uncounted(*arguments, refit=fitting.refit):
        with monkeypatch.context() as patch:
            patch.setattr(Soap, "step", step)
            return refit(*arguments)

    monkeypatch.setattr(fitting, "refit", uncounted)

    def counted(*arguments):
        if next(counter) % steps == 0:
            act()
        step(*arguments)

    monkeypatch.setattr(Soap, "step", counted)
    return counter


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_again_and_again_costs_no_step_and_changes_no_byte(unbroken, monkeypatch):
    counter, stops = every(monkeypatch, 37, ctrl_c), 0
    while (result := CliRunner().invoke(app, f"{FIT}run --resume".split())).exit_code:
        assert result.exit_code == 130
        assert "--resume goes on" in result.stderr
        assert list(content("run")) == ["checkpoint.safetensors"]
        stops += 1
        assert stops < 50
    assert content("run") == unbroken
    assert sorted(unbroken) == RESULTS
    assert stops == (next(counter) - 1) // 37 >= 4


def test_a_killed_process_resumes(unbroken):
    code = "import unbraid.cli, unbraid.training.checkpoint as c\n"
    code += "c.SECONDS_BETWEEN_SAVES, c.SAVING_SHARE = 0, 1e9; unbraid.cli.main()"
    command = [sys.executable, "-c", code, *f"{FIT}run".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("polish"))
        time.sleep(0.1)
        process.kill()
    assert process.returncode != 0
    Path("run/.checkpoint.safetensors.0123abcd.part").write_bytes(b"half")
    result = run(FIT + "run --resume")
    assert "Going on from" in result.stderr
    assert "subspace:" not in result.stderr
    assert content("run") == unbroken


def test_resume_refuses_other_data_and_settings(monkeypatch):
    every(monkeypatch, 10, ctrl_c)
    run(FIT + "run", 130)
    before = content("run")
    assert "unfinished fit. Add --resume" in run(FIT + "run", 1).stderr
    assert "lag was auto, not 2" in run(FIT + "run --resume --force --lag 2", 1).stderr
    assert "unfinished" in run("transform run/checkpoint.safetensors x.npy -o f.csv", 1).stderr
    np.save("x.npy", X + 1e-9 * (np.arange(3000) == 77)[:, None])
    assert "the data has changed" in run(FIT + "run --resume", 1).stderr
    assert content("run") == before
    Path("run/checkpoint.safetensors").write_bytes(before["checkpoint.safetensors"][:-9])
    assert "damaged" in run(FIT + "run --resume", 1).stderr


def test_resuming_a_finished_fit_changes_nothing(unbroken, monkeypatch):
    Path("run").mkdir()
    for name, saved in unbroken.items():
        Path("run", name).write_bytes(saved)
    assert "finished already" in run(FIT + "run --resume").stdout
    assert "--seed was 0, not 1" in run(FIT + "run --resume --seed 1", 1).stderr
    monkeypatch.setattr(resuming, "__version__", "99")
    assert "finished already" in run(FIT + "run --resume").stdout
    assert content("run") == unbroken


def test_a_fit_that_the_first_release_finished_is_left_alone(unbroken):
    summary = json.loads(unbroken["summary.json"])
    summary["identity"]["lag"] = 1
    for name in ("smoothing", "features", "period"):
        del summary["identity"][name]
    Path("run").mkdir()
    Path("run/summary.json").write_text(json.dumps(summary))
    assert "finished already" in run(FIT + "run --resume").stdout


def test_a_full_disk_leaves_the_earlier_results_whole(monkeypatch):
    short = "fit x.npy -n 2 --steps 20 -o run"
    run(short)
    before, fsync = content("run"), os.fsync

    def full(descriptor):
        if any(Path("run").glob(".report.*")) or any(Path("run").glob(".checkpoint.*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(atomic.os, "fsync", full)
    errors = run(short + " --force --seed 1", 1).stderr
    assert errors.count("Training goes on") == 1
    assert "error: run/report.html: No space left" in errors
    assert content("run") == before
    assert json.loads(before["summary.json"])["settings"]["random_state"] == 0


def test_a_disk_that_fills_up_in_a_further_run_is_reported(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "SAVING_SHARE", 1e9)
    every(monkeypatch, 25, lambda: monkeypatch.setattr(Checkpoint, "save", full))
    assert "Training goes on" in run("fit x.npy -n 2 --steps 20 --runs 2 -o run").stderr


def test_a_straightener_resumes_too(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    values = {"exact.straighten.fewest_factors": 3, "exact.straighten.most_layers": 2}
    model = with_solvers(ContrastiveICA(3, max_steps=90, random_state=0), values)
    expected = model.fit(X).transform(X)
    assert model.history_[0]["stage"] == "straighten"
    with monkeypatch.context() as patch:
        every(patch, 35, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model._fit_in_time(X, None, Callbacks(None, Checkpoint(Path("saved"), {})))
    model._fit_in_time(X, None, Callbacks(None, Checkpoint.open(Path("saved"))))
    np.testing.assert_array_equal(model.transform(X), expected)
