"""`unbraid fit` and `transform` on a recording of 4 GB, and on a tenth of it.

    python benchmarks/scale.py FOLDER [--formats npy,h5,parquet] [--gigabytes 4]

Linux only. FOLDER needs room for the file, and TMPDIR for a copy of a Parquet or HDF5 one. Memory
is the most that the process held anonymously; pages of mapped files can be dropped at any time. The
cost of a step is taken from the first and the last line of progress, with all that lies between.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import shown

from unbraid.datasets import Mixing
from unbraid.datasets._walks import random_walk

N_FACTORS, N_CHANNELS, BLOCK, STEPS = 4, 64, 62_500, 1000


def write(path: Path, n_blocks: int) -> None:
    """One walk, there and back again and again, under fresh sensor noise."""
    rng, shape = np.random.default_rng(0), (n_blocks * BLOCK, N_CHANNELS)
    true = random_walk(BLOCK, N_FACTORS, 1, 0.05, rng)
    clean = Mixing(N_FACTORS, N_CHANNELS, draws=100, random_state=rng)(true).astype(np.float32)

    def blocks() -> Iterator[np.ndarray]:
        for at in range(n_blocks):
            yield clean[:: 1 - 2 * (at % 2)] + 0.01 * rng.random(clean.shape, np.float32)

    if path.suffix == ".parquet":
        schema = pa.schema([(f"c{at}", pa.float32()) for at in range(N_CHANNELS)])
        with pq.ParquetWriter(path, schema, use_dictionary=False) as file:
            for block in blocks():
                file.write_table(pa.table(list(block.T.copy()), schema=schema))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            table = file.create_dataset("x", shape, np.float32, chunks=(4096, N_CHANNELS))
            for at, block in enumerate(blocks()):
                table[at * BLOCK : (at + 1) * BLOCK] = block
    else:
        table = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        for at, block in enumerate(blocks()):
            table[at * BLOCK : (at + 1) * BLOCK] = block


def run(*arguments: object) -> tuple[float, ...]:
    """Seconds, the most anonymous megabytes and, if it trains, ms a step."""
    command = [sys.executable, "-m", "unbraid", *map(str, arguments), "--force"]
    with tempfile.NamedTemporaryFile("w+") as log:
        start, most = time.perf_counter(), 0
        reached: dict[int, float] = {}  # for each step that was reported, when
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            most = max([most, *(int(one.split()[1]) for one in lines if "RssAnon" in one)])
            for step in re.findall(r"step (\d+)/", Path(log.name).read_text()):
                reached.setdefault(int(step), time.perf_counter())
            time.sleep(0.05)
        if process.returncode:
            sys.exit(Path(log.name).read_text())
    figures = time.perf_counter() - start, most * 1024 / 1e6
    if not reached:
        return figures
    first, last = min(reached), max(reached)
    return *figures, 1000 * (reached[last] - reached[first]) / (last - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--formats", default="npy,h5,parquet")
    parser.add_argument("--gigabytes", type=float, default=4)
    options = parser.parse_args()
    n_blocks = round(options.gigabytes * 1e9 / (40 * BLOCK * N_CHANNELS))
    shown.header("File", "GB", "fit: s", "MB", "ms a step", "transform: s", "MB")
    for suffix in options.formats.split(","):
        for count in (n_blocks, 10 * n_blocks):
            with tempfile.TemporaryDirectory(dir=options.folder) as name:
                path, out = Path(name) / f"x.{suffix}", Path(name) / "run"
                write(path, count)
                fit = run(
                    "fit", path, "-n", N_FACTORS, "--steps", STEPS, "--format", "npy", "-o", out
                )
                transform = run("transform", out, path, "-o", Path(name) / "factors.npy")
                figures = *fit, *transform
                size = f"{4 * count * BLOCK * N_CHANNELS / 1e9:.1f}"
                shown.row(suffix, size, *map(shown.rounded, figures))


if __name__ == "__main__":
    main()
