"""What users wait for: a busy machine, the fixed costs of a command, and a thousand cells.

    python benchmarks/waiting.py [--only busy,runs,fixed,cells,longer]

Run it on an idle Linux machine, with no limit set on threads.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common.recording_tasks import Task, score
from common.shown import header, row

from unbraid.datasets import Mixing
from unbraid.datasets._lifelike import place_cells
from unbraid.datasets._walks import random_walk

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Each job prints the seconds that it took after its imports, and its most memory in kB.
_JOB = """
import time, numpy as np
{imports}
x, start = np.load("x.npy"), time.perf_counter()
np.save("factors.npy", {work})
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
_IN_TWO_PARTS = """
import time, numpy as np
from unbraid import ContrastiveICA
x, model, start = np.load("x.npy", "r"), ContrastiveICA(2, random_state=0), time.perf_counter()
model.fit(x)
fitted = time.perf_counter()
model.transform(x)
print(fitted - start, time.perf_counter() - fitted, model.n_steps_)
"""
OURS = (
    "from unbraid import ContrastiveICA",
    "ContrastiveICA({n}, random_state={seed}).fit_transform(x)",
)
BY_HAND = (
    "from scipy.ndimage import gaussian_filter1d\nfrom sklearn.decomposition import PCA",
    "PCA({n}).fit_transform(gaussian_filter1d(x.astype('f4'), 10, axis=0))",
)


def python(*arguments: str, **environment: str) -> tuple[float, str]:
    start, command = time.perf_counter(), [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout.decode()


def job(method: tuple[str, str], n: int, seed: int = 0, **environment: str) -> tuple[float, float]:
    """Seconds and GB, in a process of its own."""
    code = _JOB.format(imports=method[0], work=method[1].format(n=n, seed=seed))
    seconds, kilobytes = map(float, python("-c", code, **environment)[1].split())
    return seconds, kilobytes * 1024 / 1e9


def save_walks(n_rows: int, n: int, n_channels: int) -> None:
    rng = np.random.default_rng(0)
    true = 2 * random_walk(n_rows, n, 1.0, 0.05, rng) - 1
    np.save("x.npy", Mixing(n, n_channels, random_state=rng)(true))


@contextmanager
def every_core_busy() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in cores]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def busy() -> None:
    """Five walks of 30,000 rows in 12 channels."""
    save_walks(30_000, 5, 12)
    header("Machine", "Default threads: s", "One thread: s", "Ratio")
    quiet = job(OURS, 5, **ONE_THREAD)[0], job(OURS, 5)[0]
    alone = np.load("factors.npy")
    with every_core_busy():
        crowded = job(OURS, 5, **ONE_THREAD)[0], job(OURS, 5)[0]
    for title, (one, default) in (("Quiet", quiet), ("Every core busy", crowded)):
        row(title, f"{default:.1f}", f"{one:.1f}", f"{default / one:.2f}")
    print("The same bytes on both:", np.array_equal(alone, np.load("factors.npy")))


def fixed() -> None:
    """Three walks of 5000 rows in 12 channels. The least of three times."""
    save_walks(5000, 3, 12)
    commands = {
        "Importing torch": ["-c", "import torch"],
        "`fit -n 3`": ["-m", "unbraid", "fit", "x.npy", "-n", "3", "-o", "run", "--force"],
        "`transform`": ["-m", "unbraid", "transform", "run", "x.npy", "-o", "f.csv", "--force"],
        "`inspect`": ["-m", "unbraid", "inspect", "x.npy"],
    }
    least = np.min([[python(*one)[0] for one in commands.values()] for _ in range(3)], axis=0)
    header("Process", "Seconds", "Ratio")
    for title, seconds in zip(commands, least, strict=True):
        row(title, f"{seconds:.2f}", f"{seconds / least[0]:.2f}")


def thousand_cells() -> tuple[np.ndarray, np.ndarray]:
    """The position, and the counts of 1000 place cells over 180,000 bins, as bytes."""
    true, x = place_cells(180_000, np.random.default_rng(0), n_channels=1000)
    return true, x.astype(np.uint8)


def cells() -> None:
    """The two methods take turns, as a shared processor's speed drifts."""
    true, x = thousand_cells()
    np.save("x.npy", x)
    header("Method", "Seconds", "GB", "R² of position")
    for seed in range(3):
        for title, method in ((f"unbraid, seed {seed}", OURS), ("Smoothing, then PCA", BY_HAND)):
            seconds, gigabytes = job(method, 2, seed)
            found = score(Task([], len(x) * 4 // 5, true, 2), np.load("factors.npy"))
            row(title, f"{seconds:.1f}", f"{gigabytes:.2f}", f"{found:.1f}")


def longer() -> None:
    """Those cells from a mapped file, once and ten times over."""
    x = thousand_cells()[1]
    header("Rows", "`fit`: s", "`transform`: s", "Steps")
    for copies in (1, 10):
        np.save("x.npy", np.tile(x, (copies, 1)))
        fit, transform, steps = map(float, python("-c", _IN_TWO_PARTS)[1].split())
        row(f"{copies * len(x):,}", f"{fit:.1f}", f"{transform:.1f}", f"{steps:.0f}")


def runs() -> None:
    """A fit with four further runs, on five walks of 30,000 rows in 12 channels."""
    save_walks(30_000, 5, 12)
    command = "-m", "unbraid", "fit", "x.npy", "-n", "5", "--runs", "5", "-o", "run", "--force"
    in_turn, side_by_side = python(*command, **ONE_THREAD)[0], python(*command)[0]
    header("In turn: s", "Side by side: s", "Ratio")
    row(f"{in_turn:.1f}", f"{side_by_side:.1f}", f"{side_by_side / in_turn:.2f}")


CASES = {"busy": busy, "runs": runs, "fixed": fixed, "cells": cells, "longer": longer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CASES))
    options, before = parser.parse_args(), Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only.split(","):
            CASES[name]()
        os.chdir(before)


if __name__ == "__main__":
    main()
