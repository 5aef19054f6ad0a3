import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from typer.testing import CliRunner

import unbraid
from unbraid.cli.app import app
from unbraid.cli.common import flags

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    for arguments in (["--help"], ["fit", "--help"]):
        command = [sys.executable, "-X", "importtime", "-m", "unbraid", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
        assert "Usage" in result.stdout
        assert "typer" in imported
        assert not imported & {"torch", "numba", "sklearn", "numpy"}


def test_the_public_names():
    assert all(hasattr(unbraid, name) for name in unbraid.__all__)
    assert unbraid.losses.__all__ == ["DeltaLoss", "infonce", "nce", "nwj", "scl"]
    assert unbraid.metrics.__all__ == ["dci", "mcc", "mig", "r2", "sap"]
    assert " ".join(unbraid.plots.__all__) == (
        "channels distribution prediction scatter stability steps trace training"
    )
    spaces = {"Box", "CubeGrid", "HollowBall"}
    assert set(unbraid.datasets.__all__) - spaces == {
        "Mixing",
        "PowerDistance",
        "Process",
        "fetch_3dident",
        "fetch_alanine",
        "fetch_fetal_ecg",
        "fetch_head_direction",
        "fetch_kitti_masks",
        "fetch_pump",
        "fetch_eeg",
        "fetch_pump_faults",
        "load_3dident",
        "load_kitti_masks",
        "make_3dident_stand_in",
        "scenario",
    }


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        assert "unbraid/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path / "site")
    code = """
import numpy as np, unbraid.cli, unbraid._kernels.dispatch as kernels
kernels._cpu_backend = lambda: kernels.tiled.reduce  # spares compiling them for this copy
print(unbraid.__file__)
np.save("x.npy", np.random.default_rng(0).normal(size=(300, 3)).cumsum(0))
unbraid.cli.main()
"""
    command = [sys.executable, "-c", code, *shlex.split("fit x.npy -n 2 --encoder linear -o run")]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(tmp_path / "site"))
    assert "<img" in (tmp_path / "run/report.html").read_text()


def test_the_renderer_imports_where_no_cache_can_be_written():
    code = """
from numba.core import caching
caching.CacheImpl._locator_classes = []
from unbraid.datasets._rendering import _trace
print(type(_trace._cache).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "NullCache\n"


def test_ctrl_c_during_an_import_ends_the_command_quietly(tmp_path):
    (tmp_path / "numpy.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    code = "import signal; signal.signal(2, signal.default_int_handler); import unbraid.__main__"
    command = [sys.executable, "-c", code, "inspect", "x.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")


def test_on_windows_only_the_files_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("d_first.csv", "d_second.csv"):
        Path(name).write_text("d_1,d_2,e\n1,5,2\n3,2,7\n2,4,1\n")
    monkeypatch.setattr(flags, "_IS_WINDOWS", True)
    result = CliRunner().invoke(app, ["inspect", "*.csv", "--columns", "d_*"])
    assert "Recordings: 2" in result.stdout
    assert "Channels: 2" in result.stdout
