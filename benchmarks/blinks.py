"""What is left of the blinks in an EEG once the best factor is removed, beside FastICA.

    python benchmarks/blinks.py DATA_FOLDER [--seeds 5]

The recording is high-passed at 1 Hz. A blink's size is the peak to peak, at FPz, of the mean over
all blinks. The best factor is the one that leaves least, as a user would pick it by its map.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common.shown import header, row
from scipy.signal import find_peaks
from sklearn.decomposition import FastICA

import unbraid

CASES = {
    "32 factors, linear": {"n_components": 32, "encoder": "linear"},
    "8 factors": {"n_components": 8},
}


def recording(folder: Path) -> tuple[np.ndarray, Callable[[np.ndarray], float]]:
    """In microvolts; and a function that gives the size of the blinks in such channels."""
    import mne

    raw = mne.io.read_raw(folder / "eeg/eeglab_data.set", preload=True, verbose="error")
    x, rate = 1e6 * raw.filter(1, None, verbose="error").get_data().T, int(raw.info["sfreq"])
    peaks = find_peaks(x[:, 0], height=150, distance=rate // 2)[0]
    rows = peaks[(peaks > rate) & (peaks < len(x) - rate), None] + np.arange(-rate // 2, rate // 2)
    return x, lambda channels: float(np.ptp(channels[rows, 0].mean(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    x, size = recording(options.folder)
    unbraid.ContrastiveICA(2, max_steps=30).fit(x[:2000])  # which loads the kernels
    header("Fit", f"Left of {size(x):.0f} µV, each seed", "FastICA", "Median time over FastICA's")
    for name, arguments in CASES.items():
        found, count = [], arguments["n_components"]
        for seed in range(options.seeds):
            start = time.perf_counter()
            model = unbraid.ContrastiveICA(**arguments, random_state=seed).fit(x)
            middle = time.perf_counter()
            peer = FastICA(count, max_iter=1000, random_state=seed).fit(x)
            ratio = (middle - start) / (time.perf_counter() - middle)
            ours = min(size(model.remove(x, [at])) for at in range(count))
            parts = zip(peer.transform(x).T, peer.mixing_.T, strict=True)
            found.append((ours, min(size(x - np.outer(*part)) for part in parts), ratio))
        left, peers, ratios = np.transpose(found)
        sizes = (", ".join(f"{one:.0f}" for one in each) for each in (left, peers))
        row(name, *sizes, f"{np.median(ratios):.1f}")


if __name__ == "__main__":
    main()
