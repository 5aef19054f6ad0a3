"""Reading a large CSV beside `pandas.read_csv`, and binning spikes beside NumPy's histogram.

    python benchmarks/reading.py [--megabytes 200] [--spikes 10000000]

The two take turns, and each has the least of three times.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from common.shown import header, row
from pyarrow import csv

import unbraid


def least_seconds(*jobs: Callable[[], object]) -> np.ndarray:
    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return np.min([[seconds(job) for job in jobs] for _ in range(3)], axis=0)


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def tables(folder: Path, megabytes: int) -> None:
    n_rows = megabytes * 10**6 // 200
    values = np.random.default_rng(0).normal(size=(20, n_rows)).round(6)
    channels = {f"channel_{at}": column for at, column in enumerate(values)}
    seconds = {"time": np.arange(n_rows) / 250}
    dates = pd.date_range("2024-01-01", periods=n_rows, freq="10s")
    by_day = {"parse_dates": ["time"], "date_format": "%d/%m/%Y %H:%M:%S"}
    # Each with what pandas needs to parse the same column.
    cases = {
        "With seconds": (seconds, {}),
        "With seconds and comments": (seconds, {"comment": "#"}),
        "With ISO dates": ({"time": dates.to_numpy("M8[s]")}, {"parse_dates": ["time"]}),
        "With ISO dates and comments": (
            {"time": dates.to_numpy("M8[s]")},
            {"parse_dates": ["time"], "comment": "#"},
        ),
        "With the day first": ({"time": dates.strftime(by_day["date_format"])}, by_day),
    }
    header("Table", "MB", "unbraid: s", "pandas: s", "Ratio")
    for title, (clock, arguments) in cases.items():
        csv.write_csv(
            pa.table(clock | channels),
            path := folder / "table.csv",
            csv.WriteOptions(quoting_style="none"),
        )
        if "comment" in arguments:
            lines = path.read_bytes().split(b"\n")
            lines[1000::1000] = [b"# valve opened, by hand\n" + line for line in lines[1000::1000]]
            path.write_bytes(b"\n".join(lines))
        ours, peer = least_seconds(
            partial(unbraid.read, path), partial(pd.read_csv, path, **arguments)
        )
        times = (f"{one:.2f}" for one in (ours, peer, ours / peer))
        row(title, f"{path.stat().st_size / 1e6:.0f}", *times)


def spikes(count: int) -> None:
    """An hour of 500 units, in bins of 20 ms."""
    rng = np.random.default_rng(0)
    times, units = np.sort(rng.uniform(0, 3600, count)), rng.integers(0, 500, count)
    jobs = {
        "unbraid": lambda: unbraid.Recordings.from_spikes(times, units, "20ms").arrays[0],
        "histogram2d": lambda: np.histogram2d(times, units, (180_000, 500), [[0, 3600], [0, 500]])[
            0
        ],
    }
    header("Binning", "Seconds", "Most MB", "MB of the result")
    for (name, job), seconds in zip(jobs.items(), least_seconds(*jobs.values()), strict=True):
        row(name, f"{seconds:.2f}", f"{peak_megabytes(job):.0f}", f"{job().nbytes / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--spikes", type=int, default=10**7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tables(Path(folder), options.megabytes)
    spikes(options.spikes)


if __name__ == "__main__":
    main()
