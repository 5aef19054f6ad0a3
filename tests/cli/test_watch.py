"""``unbraid watch``, on whole files, on standard input, and on logs that grow and are rotated."""

import io
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from commands import run
from planted import lifelike, quick
from typer.testing import CliRunner

import unbraid
from unbraid.cli.app import app
from unbraid.io import following

TABLE = pd.DataFrame(lifelike("noise", 4400)[1][:, :4].round(4), columns=["a", "b", "=c", "d é"])
TABLE.index = pd.to_datetime(np.r_[0:4100, 9000:9300], unit="s").rename("when")
NEW = TABLE[4000:].copy()
NEW.iloc[200:230, 1] += 20
NEW.iloc[300:330, 2] = np.nan


@pytest.fixture
def model(fit_once, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_once("watched", quick(max_steps=100), TABLE[:4000]).save("model")
    return unbraid.load("model").set_params(missing="impute")


def check_written(written, model, table=NEW):
    factors = written[["factor_1", "factor_2"]]
    np.testing.assert_allclose(factors, model.transform(table, causal=True), atol=1e-4)
    np.testing.assert_allclose(written["score"], model.score_samples(table), rtol=1e-5, atol=1e-4)


pytestmark = pytest.mark.filterwarnings("ignore:.*far outside the training data")


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"sep": ";", "decimal": ",", "lineterminator": "\r\n", "encoding": "cp1252"},
        {"sep": "\t", "encoding": "utf-16", "na_rep": "#N/A", "date_format": "%d/%m/%Y %H:%M:%S"},
    ],
)
def test_it_writes_what_the_model_gives_and_names_time_and_sensor(model, spelling):
    NEW.assign(other=1).iloc[:, ::-1].to_csv("log.csv", **spelling)
    said = run("watch model log.csv --no-follow -o out.csv").stdout
    written = pd.read_csv("out.csv", keep_default_na=False)
    check_written(written, model)
    np.testing.assert_array_equal(written["alarm"], written["score"] < model.alarm_threshold())
    assert (written["sensors"][205], written["sensors"][305]) == ("b", "'=c")
    assert "02:31:40 (line 202): score" in said
    assert "(line 302)" in said
    assert said.count("alarm:") < 12
    assert "already exists" in run("watch model log.csv --no-follow -o out.csv", 1).stderr


def test_a_bad_line_is_reported_by_its_number_and_skipped(model):
    lines = NEW[:50].to_csv(index=False).splitlines()
    lines[10:10] = ["1,2", "1,2,oops,4", "# a comment", "", lines[0], "1,2,3,inf", '1,"2,3,4']
    result = CliRunner().invoke(app, ["watch", "model"], "title\n" + "\n".join(lines))
    assert result.exit_code == 0
    check_written(pd.read_csv(io.StringIO(result.stdout)), model, NEW[:50])
    skipped = [
        line.split(",")[1].split(":")[0] for line in result.stderr.split("\n") if "skip" in line
    ]
    assert sorted(skipped) == [" line 12", " line 13", " line 17", " line 18"]


def test_groups_that_take_turns_have_a_stream_each(model):
    first, second = TABLE[:60].assign(rig="A"), TABLE[1000:1060].assign(rig="B")
    pd.concat([first, second]).iloc[np.arange(120).reshape(2, 60).T.ravel()].to_csv("log.csv")
    written = pd.read_csv(io.StringIO(run("watch model log.csv --no-follow --group rig").stdout))
    check_written(written.query("rig == 'B'"), model, TABLE[1000:1060])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("other.csv --no-follow", "no row of the model's 4 channels"),
        ("renamed.csv --no-follow", "has the columns 'when', 'A'"),
        ("log.csv --no-follow --time clock", "no column 'clock'"),
        ("log.csv --false-alarms 2", "0.01 for 1%"),
        ("log.csv -o log.csv --force", "is an input"),
    ],
)
def test_what_cannot_be_watched_is_refused(model, command, cause):
    NEW.to_csv("log.csv")
    NEW.rename(columns=str.upper).to_csv("renamed.csv")
    pd.DataFrame({"x": range(9), "y": 1}).to_csv("other.csv", index=False)
    assert cause in run(f"watch model {command}", 1).stderr


def test_a_log_is_followed_through_half_lines_and_both_kinds_of_rotation(tmp_path, monkeypatch):
    path, old = tmp_path / "log", tmp_path / "log.1"

    def append(file, content):
        with file.open("ab") as opened:
            opened.write(content)

    def interrupt():
        raise KeyboardInterrupt

    path.write_bytes(b"a,b\r\n1,")
    events = [
        lambda: append(path, b"2\r"),
        lambda: append(path, b"\n\xc3"),
        lambda: append(path, b"\xa9,4\n"),
        lambda: path.rename(old),
        path.touch,
        lambda: append(old, b"5,6\n"),  # the logger has not let go of it yet
        lambda: append(path, b"a,b\n7,8\n"),
        lambda: path.write_bytes(b"a,b\n9,10\n11,12\n"),  # emptied, and already longer than before
        interrupt,
    ]
    monkeypatch.setattr(following.time, "sleep", lambda _: events.pop(0)())
    found = []
    with pytest.raises(KeyboardInterrupt):
        found.extend(
            one
            for lines in following.lines_of_a_log(path, None, follows=True)
            for one in enumerate(lines.texts, lines.first)
        )
    first = [(1, "a,b"), (2, "1,2"), (3, "é,4"), (4, "5,6")]
    assert found == [*first, (1, "a,b"), (2, "7,8"), (1, "a,b"), (2, "9,10"), (3, "11,12")]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_rows_come_out_as_they_come_in_and_ctrl_c_ends_it(model, tmp_path):
    lines = NEW[:3].to_csv().splitlines(keepends=True)
    (tmp_path / "log.csv").write_text(lines[0] + lines[1], "utf-8")
    command = [sys.executable, "-m", "unbraid", "watch", "model", "log.csv"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watcher:
        try:
            written = [watcher.stdout.readline(), watcher.stdout.readline()]
            with (tmp_path / "log.csv").open("a", encoding="utf-8") as log:
                log.writelines(lines[2:])
            written += [watcher.stdout.readline(), watcher.stdout.readline()]
        finally:
            watcher.send_signal(signal.SIGINT)
        said = watcher.communicate()[1]
    assert (watcher.returncode, "Traceback" in said, "of 3 rows" in said) == (0, False, True)
    check_written(pd.read_csv(io.StringIO("".join(written))), model, NEW[:3])


def test_transform_and_export_can_be_causal(model):
    NEW.to_csv("log.csv")
    run("transform model log.csv --causal --scores --missing impute -o out.csv")
    check_written(pd.read_csv("out.csv"), model)
    run("export model --causal -o m.pt2")
    found = torch.export.load("m.pt2").module()(torch.tensor(NEW[:90].to_numpy("f4")[None]))
    np.testing.assert_allclose(found[0], model.transform(NEW[:90], causal=True), atol=1e-3)
