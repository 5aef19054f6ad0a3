"""Real processes on gloo, over the loopback interface."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist
from planted import planted

from unbraid import InputError, _ranks
from unbraid.losses import DeltaLoss
from unbraid.metrics import mcc
from unbraid.training import Adam, Stage, Trainer

TESTS = Path(__file__).parents[1]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(TESTS), "OMP_NUM_THREADS": "1"}


def test_two_processes_agree_with_one(tmp_path):
    command = [sys.executable, TESTS / "two_ranks.py"]
    ranks = [
        subprocess.Popen([*command, r, tmp_path / "meeting"], env=ENVIRONMENT, **PIPES)
        for r in "01"
    ]
    outputs = [process.communicate(timeout=200) for process in ranks]
    assert [out for out, _ in outputs] == ["agreed\n"] * 2, outputs


def test_a_world_of_one_is_no_world(tmp_path):
    z, z_tilde = torch.randn(2, 20, 3, generator=torch.Generator().manual_seed(0))
    criterion = DeltaLoss(3, "nwj", gather=True)
    alone = criterion(z, z_tilde)
    dist.init_process_group("gloo", f"file://{tmp_path}/meeting", rank=0, world_size=1)
    try:
        with _ranks.together():
            assert not _ranks.are_together()
            assert criterion(z, z_tilde) == alone
    finally:
        dist.destroy_process_group()


def test_a_killed_rank_ends_the_job_and_torchrun_resumes_it(tmp_path):
    true, X = planted(6000, 2)
    np.save(tmp_path / "x.npy", X)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    fit = ["-m", "unbraid", "fit", tmp_path / "x.npy", "-n2", "--steps=120", "-o"]
    world = ENVIRONMENT | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    first, second = (
        subprocess.Popen(
            [sys.executable, *fit, tmp_path / f"run{r}"], env=world | {"RANK": r}, **PIPES
        )
        for r in "01"
    )
    next(line for line in first.stderr if line.startswith("axes"))
    second.kill()
    errors = first.communicate(timeout=60)[1]
    assert second.communicate() == ("", "")
    assert first.returncode == 1
    assert "error: Rank 0 has lost another process" in errors
    assert "Traceback" not in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run0", "x.npy"]

    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", port]
    job = subprocess.run([*launcher, *fit, tmp_path / "run0", "--resume"], env=ENVIRONMENT, **PIPES)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("Going on from") == job.stdout.count("Wrote") == 1
    assert "subspace:" not in job.stderr
    assert json.loads((tmp_path / "run0/summary.json").read_text())["steps"] == 120
    assert mcc(true, pd.read_csv(tmp_path / "run0/factors.csv")) > 0.9


def test_a_batch_that_does_not_fit_names_the_remedy():
    model, losses = torch.nn.Linear(1, 1), (torch.empty(2**55) for _ in range(1))
    with pytest.raises(InputError, match="Lower batch_size"):
        Trainer(1).run(Stage("", 1, 1, 1), model, Adam(model.parameters()), losses, lambda: (0, 0))
