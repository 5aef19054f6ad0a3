"""Mutual information beside its closed form, KSG and torch-mist.

    python benchmarks/information.py [--widths 1,5,20] [--bounds infonce,nwj] [--peers KSG]
    python benchmarks/information.py --not-gaussian [--widths 2,5]

20,000 samples of correlated Gaussians. "warped" passes each side through a cube, a rotation and
asinh, which are invertible and so leave the information as it is.
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from common import shown
from scipy.spatial import KDTree
from scipy.special import digamma

from unbraid import mutual_information
from unbraid.datasets._dependent import CASES, correlated_gaussians

N_ROWS, NEIGHBOURS = 20_000, 3


def gaussians(width: int, nats: float, is_warped: bool) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([width, round(10 * nats)])
    x, y = correlated_gaussians(N_ROWS, width, nats, rng)

    def warped(side: np.ndarray) -> np.ndarray:
        rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
        return np.arcsinh((side + 0.3 * side**3) @ rotation) if is_warped else side

    return warped(x), warped(y)


def ksg(x: np.ndarray, y: np.ndarray) -> float:
    """The first estimator of Kraskov, Stögbauer and Grassberger 2004."""
    x, y = x / x.std(0), y / y.std(0)
    if x.shape[1] <= 5:
        joint = np.hstack([x, y])
        reach = KDTree(joint).query(joint, NEIGHBOURS + 1, p=np.inf)[0][:, -1] * (1 - 1e-12)
        counts = [
            KDTree(s).query_ball_point(s, reach, p=np.inf, return_length=True) for s in (x, y)
        ]
    else:  # where trees are slower than looking at all pairs
        sides, parts = [torch.from_numpy(side).float() for side in (x, y)], []
        for rows in torch.arange(len(x)).split(100):
            apart = torch.stack([torch.cdist(side[rows], side, np.inf) for side in sides])
            reach = apart.amax(0).topk(NEIGHBOURS + 1, largest=False).values[:, -1:]
            parts.append((apart < reach).sum(2))
        counts = torch.cat(parts, dim=1).numpy()
    return digamma(NEIGHBOURS) + digamma(len(x)) - digamma(counts).sum(0).mean()


def mist(x: np.ndarray, y: np.ndarray) -> float:
    """With its defaults, and scored on a fifth of the rows that it never saw."""
    from torch_mist import estimate_mi

    torch.manual_seed(0)
    x, y = ((side / side.std(0)).astype(np.float32) for side in (x, y))
    cut = len(x) * 4 // 5
    with contextlib.redirect_stdout(io.StringIO()):
        return estimate_mi(
            (x[:cut], y[:cut]),
            test_data=(x[cut:], y[cut:]),
            verbose=False,
        )[0]


def ours(bound: str, x: np.ndarray, y: np.ndarray) -> str:
    found = mutual_information(x, y, bound, random_state=0)
    return f"{found.nats:.3f} ± {found.stderr:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--not-gaussian", action="store_true")
    parser.add_argument("--widths")
    parser.add_argument("--nats", default="0,0.5,2,6")
    parser.add_argument("--bounds", default="infonce")
    parser.add_argument("--peers", default="KSG,torch-mist")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    methods: dict[str, Callable[..., str]] = {
        b: partial(ours, b) for b in options.bounds.split(",")
    }
    peers = {"KSG": lambda *xy: f"{ksg(*xy):.2f}", "torch-mist": lambda *xy: f"{mist(*xy):.2f}"}
    methods |= {name: peers[name] for name in options.peers.split(",") if name}

    def show(width: int, kind: str, x: np.ndarray, y: np.ndarray, nats: float) -> None:
        cells = []
        for method in methods.values():
            start = time.perf_counter()
            cells.append(f"{method(x, y)} ({time.perf_counter() - start:.0f})")
        shown.row(width, f"{nats:.3g}", kind, *cells)

    print(f"{torch.get_num_threads()} threads; nats (seconds)")
    shown.header("Dimensions", "True", "Data", *methods)
    widths = options.widths or ("2,5" if options.not_gaussian else "1,5,20")
    for width in map(int, widths.split(",")):
        if options.not_gaussian:
            for kind, draw in CASES.items():
                show(width, kind, *draw(N_ROWS, width, np.random.default_rng(width)))
            continue
        for nats in map(float, options.nats.split(",")):
            for kind in ("plain", "warped")[: 1 + (nats > 0)]:
                show(width, kind, *gaussians(width, nats, kind == "warped"), nats)


if __name__ == "__main__":
    main()
