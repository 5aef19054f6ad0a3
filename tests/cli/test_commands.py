import io
import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from commands import run
from planted import planted, quick
from sklearn.neighbors import KNeighborsRegressor

import unbraid
from unbraid.cli.common import terminal
from unbraid.training import Progress

X = planted(600, 3)[1]
NAMES = ["a", "<script>b", "c"]
FIT = "fit data.csv -n 2 --steps 30 -o run"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=NAMES)
    table.insert(0, "time", [f"{row / 10:.2f}" for row in range(len(X))])
    table.to_csv("data.csv", index=False)
    return table


def test_fit_writes_what_the_library_computes(frame):
    result = run(FIT + " --seed 3 --lag 2,3 --window 2 --beta 1.5 --loss nce --box")
    assert {path.name for path in Path("run").iterdir()} == {
        "factors.csv",
        "model.safetensors",
        "report.html",
        "summary.json",
    }
    written = pd.read_csv("run/factors.csv", dtype={"time": str})
    assert list(written) == ["time", "factor_1", "factor_2"]
    assert written["time"].tolist() == frame["time"].tolist()
    options = {"lag": (2, 3), "window": 2, "beta": 1.5, "loss": "nce", "output": "box"}
    model = quick(max_steps=30, random_state=3, **options).fit(X)
    np.testing.assert_array_equal(written.iloc[:, 1:].to_numpy("f4"), model.transform(X))
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["channels"], summary["held_out_bits"]) == (NAMES, model.held_out_bits_)
    assert re.search(r"step \d+/\d+, held-out -?\d+\.\d\d bits, \d+:\d\d left", result.stderr)
    assert "\x1b" not in result.output


def test_the_report_is_one_offline_page_that_opens_with_the_verdict(frame):
    frame.assign(flat=1).to_csv("data.csv", index=False)
    assert "warning: Constant channels are ignored: 'flat'" in run(FIT).stderr
    page, tags, parser = Path("run/report.html").read_text(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    assert "&lt;script&gt;b" in page
    assert "Constant channels are ignored" in page
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 2 + 3
    summary = json.loads(Path("run/summary.json").read_text())
    headline = summary["diagnosis"]["headline"]
    top = f'<section id="verdict" class="{summary["verdict"]}">\n<h1>{headline}'
    assert page.partition("<body>")[2].lstrip().startswith(top)


def test_transform_repeats_fit_and_matches_columns_by_name(frame):
    run(FIT)
    frame[["time", *NAMES[::-1]]].assign(extra=X[:, 0]).to_csv("turned.csv", index=False)
    assert "left out (not chosen): 'extra'" in run("transform run turned.csv -o new/f.csv").stderr
    assert Path("new/f.csv").read_bytes() == Path("run/factors.csv").read_bytes()
    np.save("plain.npy", X)
    assert "by position" in run("transform run/model.safetensors plain.npy -o f.npy").stderr
    expected = unbraid.load("run/model.safetensors").transform(frame[NAMES])
    np.testing.assert_array_equal(np.load("f.npy"), expected)


def test_npz_with_lengths_equals_several_files():
    np.savez("all.npz", x=X, other=X, sizes=[250, 350])
    np.save("1.npy", X[:250])
    np.save("2.npy", X[250:])
    shared = "-n 2 --steps 30 --window 3 --lag 3"
    run(f"fit all.npz --key x --lengths sizes {shared} -o joined")
    run(f"fit 1.npy 2.npy {shared} -o apart")
    run("transform joined all.npz --lengths sizes -o again.csv")  # with the key of the fit
    joined, apart = pd.read_csv("joined/factors.csv"), pd.read_csv("apart/factors.csv")
    assert apart.pop("file").tolist() == ["1.npy"] * 250 + ["2.npy"] * 350
    assert joined.equals(apart)
    assert joined.equals(pd.read_csv("again.csv"))


def test_nothing_is_overwritten_unasked():
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    assert "--force" in run(FIT, 1).stderr
    run(FIT + " --force")
    assert Path("run/notes.txt").read_text() == "mine"
    before = {path: path.read_bytes() for path in [Path("data.csv"), *Path("run").iterdir()]}
    for command, message in [
        ("transform run data.csv -o run/factors.csv", "--force"),
        ("transform run data.csv -o data.csv --force", "is an input"),
        ("fit run/factors.csv -n 1 -o run --force", "is an input"),
        ("fit data.csv -n 9 -o run --force", "rank 3"),
    ]:
        assert message in run(command, 1).stderr
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -n 2 -o run", "absent.csv does not exist"),
        ("fit data.csv -n 4 -o run", "'data.csv': 4 factors .* rank 3"),
        ("fit data.csv -n 2 -o run --lag 600", "'data.csv': The recording is too short"),
        ("fit data.csv -n 2 -o run --lag soon", "--lag takes"),
        ("fit data.csv -n 2 -o run --beta high", "--beta takes"),
        ("fit data.csv -n 2 -o run --loss best", "(?<=error: )loss must be one of"),
        ("fit data.csv -n 2 -o run --key x", "--key names an array"),
        ("fit data.csv -n 2 -o data.csv", "-o needs a folder"),
        ("fit data.csv -n 2 -o data.csv/run", "Cannot write in"),
        ("fit turned.npy -n 2 -o run", "'turned.npy': The data looks transposed"),
        ("transform run data.csv -o f.csv", "run: No such file"),
        ("transform data.csv data.csv -o f.csv", "data.csv is damaged"),
        ("transform model data.csv -o f.csv", "data.csv lacks the channels 'b'"),
        ("transform model turned.npy -o f.csv", "600 channels, but the model was fitted on 3"),
        ("transform model data.csv -o f.xlsx", "must end in .csv, .parquet, .npy"),
        ("fit data.csv -n many -o run", "-n takes"),
        ("fit data.csv -o run --format xlsx", "--format must be"),
        ("fit data.csv -o run --missing zero", "--missing must be"),
        ("fit data.csv -o run --window 1000000000", "past the limit"),
        ("fit data.csv -o run --color-by mood", "no column 'mood' for --color-by"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(command, message):
    np.save("turned.npy", X.T)
    fixture = Path(__file__).parents[1] / "fixtures/format-1-fast.safetensors"
    Path("model").write_bytes(fixture.read_bytes())
    last_line = run(command, 1).stderr.splitlines()[-1]
    assert re.match(f"error: .*{message}", last_line)
    assert {path.name for path in Path().iterdir()} == {"data.csv", "turned.npy", "model"}


def test_the_demo_beats_fastica_and_keeps_an_earlier_run(linear_decoder):
    Path("unbraid-demo").mkdir()
    output = run("demo --steps 500").stdout
    scores = {name: float(x) for name, x in re.findall(r"(FastICA|unbraid) +([\d.]+)", output)}
    assert scores["unbraid"] > 98
    assert scores["FastICA"] < 90
    assert matplotlib.image.imread("unbraid-demo-2/demo.png").std() > 0.03
    assert pd.read_csv("unbraid-demo-2/mixture.csv").shape == (50_000, 4)


def test_a_terminal_gets_a_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with terminal.progress_display() as show:
        show(Progress(0, 100, "axes", 1.0, 1.0))
        show(Progress(25, 100, "axes", 2.0, 2.0))  # Rich takes its pace from two advances
        show(Progress(50, 100, "axes", 2.5, 2.6))
    assert "step 50/100, held-out 2.50 bits" in screen.getvalue()
    assert re.search(r"\d\d:\d\d", screen.getvalue())  # the time left
    assert "\x1b[" in screen.getvalue()


ALANINE = Path(__file__).parents[3] / "shared/data/alanine/biased_multithermal.npz"


@pytest.mark.skipif(not ALANINE.exists(), reason="needs the alanine recording")
def test_alanine_factors_tell_the_backbone_angles(linear_decoder, blank_figures):
    Path("alanine.npz").symlink_to(ALANINE)
    run("fit alanine.npz --key x -n 4 --steps 150 -o run")
    factors, angles = pd.read_csv("run/factors.csv", index_col=0), np.load(ALANINE)["phi_psi"]
    factors, labels = factors.filter(like="factor"), np.hstack([np.sin(angles), np.cos(angles)])
    probe = KNeighborsRegressor(25).fit(factors[:4000], labels[:4000])
    assert probe.score(factors[4000:], labels[4000:]) > 0.85
