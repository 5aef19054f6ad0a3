"""Loss plus gradient beside broadcasting, torch.cdist, torch.compile and KeOps.

    python benchmarks/losses.py [--plot FILE] [--losses infonce,nce] [--cells 5120x10x1,64x2x3]
    python benchmarks/losses.py --device cuda

A cell is batch x axes x beta. Run it on an idle Linux machine. Each time is the least of several,
and compiling is not counted. A peer that would not fit in memory is left out, and so is KeOps on a
CPU where one call would take many minutes.
"""

import argparse
import ctypes
import importlib.util
import math
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from common import loss_peers, shown
from torch import Tensor

import unbraid.losses

Loss = Callable[..., Tensor]
METHODS = ("unbraid", "broadcasting", "cdist", "torch.compile", "KeOps")
OPERATIONS = 6  # for each pair and axis: what three matrix products take
REPEAT_FOR = 0.4  # seconds
# A shared processor's speed drifts, so unbraid and its fastest peer take turns, for about so long.
TURNS_FOR = 8.0


class Cell(NamedTuple):
    batch: int
    axes: int
    beta: float


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    value: float


OVER_BATCH = [Cell(batch, 10, 1) for batch in (64, 256, 1024, 5120, 16_384)]
OVER_AXES = [Cell(1024, axes, beta) for beta in (1, 2) for axes in (2, 10, 64, 512)]
CORNERS = [Cell(64, axes, beta) for beta in (1, 2) for axes in (2, 512)]
CORNERS += [Cell(256, 512, 2), Cell(16_384, 2, 2), Cell(16_384, 512, 2)]
ON_CPU = [Cell(5120, 10, beta) for beta in (1, 1.5, 2, 3)] + OVER_BATCH + OVER_AXES + CORNERS
ON_GPU = [Cell(16_384, 10, beta) for beta in (1, 1.5, 2, 3)] + [Cell(1_000_000, 10, 1)]


def _status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def _watch_memory(device: torch.device) -> Callable[[], int]:
    """Returns what tells the most bytes that have been added since."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return lambda: torch.cuda.max_memory_allocated() - held
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    held = _status("VmRSS")
    return lambda: max(0, _status("VmHWM") - held)


def measure(loss: Loss, inputs: list[Tensor], beta: float, compiles: bool) -> Cost:
    def once() -> tuple[float, float]:
        start = time.perf_counter()
        value = loss(*inputs[:2], beta, *inputs[2:])
        float(torch.autograd.grad(value, inputs)[0][0, 0])  # waits for a GPU
        return time.perf_counter() - start, value.item()

    if compiles:
        once()
    added = _watch_memory(inputs[0].device)
    first, value = once()
    times, megabytes = [first], added() / 1e6
    while sum(times) < REPEAT_FOR:
        times.append(once()[0])
    return Cost(min(times), megabytes, value)


def costs(name: str, cell: Cell, device: torch.device) -> dict[str, Cost]:
    torch.manual_seed(0)
    # Scaled so that distances are alike at any width; denormal weights would slow the peers.
    z = torch.rand(cell.batch, cell.axes)
    halves = torch.stack([z, z + 0.05 * torch.randn_like(z)]) * (10 / cell.axes) ** (1 / cell.beta)
    offsets = 0.1 * torch.randn(2, cell.batch)
    inputs = [part.to(device, copy=True).requires_grad_() for part in (*halves, *offsets)]
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = torch.cuda.mem_get_info()[0] if device.type == "cuda" else room
    matrices = 0.7 * room / (4 * cell.batch**2)  # of B x B floats, that fit
    has_time = device.type == "cuda" or cell.batch**2 * cell.axes < 2**35
    torch.compiler.reset()
    broadcast = partial(loss_peers.broadcast, name)
    methods = {
        "unbraid": (getattr(unbraid.losses, name), True),
        "broadcasting": (broadcast, matrices > 6 * cell.axes + 4),
        "cdist": (partial(loss_peers.cdist, name), matrices > 9),
        "torch.compile": (torch.compile(broadcast, dynamic=False), matrices > 4),
        "KeOps": (
            partial(loss_peers.keops, name),
            has_time and importlib.util.find_spec("pykeops"),
        ),
    }
    found = {
        method: measure(loss, inputs, cell.beta, method not in ("broadcasting", "cdist"))
        for method, (loss, fits) in methods.items()
        if fits
    }
    rivals = [*found][:1] + sorted([*found][1:], key=lambda method: found[method].seconds)[:1]
    for _ in range(int(TURNS_FOR / sum(max(REPEAT_FOR, found[m].seconds) for m in rivals))):
        for method in rivals:
            again = measure(methods[method][0], inputs, cell.beta, False).seconds
            found[method] = found[method]._replace(seconds=min(again, found[method].seconds))
    ours = found["unbraid"].value
    assert all(math.isclose(c.value, ours, rel_tol=2e-3, abs_tol=1e-3) for c in found.values())
    return found


def peak_rate(device: torch.device) -> float:
    """Operations a second of the best float32 matrix product at hand."""
    size = 8192 if device.type == "cuda" else 2048
    square, times = torch.rand(size, size, device=device), []
    for matrix in 5 * ([square] if square.is_cuda else [square, square.numpy()]):
        start = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def plot(found: dict[Cell, dict[str, Cost]], path: Path) -> None:
    figure = shown.panels(2, 3)
    series = [(OVER_BATCH, "batch"), (OVER_AXES[:4], "axes"), (OVER_AXES[4:], "axes")]
    for (cells, varied), top, low in zip(series, figure.axes[:3], figure.axes[3:], strict=True):
        for method, colour in zip(METHODS, shown.COLOURS, strict=False):
            own = [cell for cell in cells if method in found.get(cell, ())]
            x = [getattr(cell, varied) for cell in own]
            seconds, megabytes, _ = np.array([found[c][method] for c in own]).reshape(-1, 3).T
            for ax, y in ((top, 1000 * seconds), (low, megabytes.clip(min=0.1))):
                ax.loglog(x, y, "o-", color=colour, label=method, markersize=4)
        fixed = f"{cells[0].axes} axes" if varied == "batch" else f"batch {cells[0].batch}"
        top.set(title=f"{fixed}, beta {cells[0].beta:g}", ylabel="ms")
        low.set(xlabel=varied, ylabel="MB added, or 0.1")
    shown.save(figure, path, METHODS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells")
    parser.add_argument("--losses", default="infonce")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    cells = ON_GPU if options.device.type == "cuda" else ON_CPU
    if options.cells:
        parts = (entry.split("x") for entry in options.cells.split(","))
        cells = [Cell(int(batch), int(axes), float(beta)) for batch, axes, beta in parts]
    print(f"{torch.get_num_threads()} threads; ms (MB added)")
    for name in options.losses.split(","):
        found, peak = {}, 0.0
        for cell in dict.fromkeys(cells):
            found[cell] = costs(name, cell, options.device)
            peak = max(peak, peak_rate(options.device))
            print(cell, f"{1000 * found[cell]['unbraid'].seconds:.3g} ms", file=sys.stderr)
        print(f"The peak is {peak / 1e9:.0f} GFLOP/s.")
        shown.header(f"{name}: B", "n", "beta", *METHODS, "Ratio", "Share of peak")
        for cell, of_cell in found.items():
            ours, *peers = of_cell.values()
            each = [
                f"{shown.rounded(1000 * cost.seconds)} ({cost.megabytes:,.0f})" if cost else ""
                for cost in map(of_cell.get, METHODS)
            ]
            ratio = f"{min(peers).seconds / ours.seconds:.1f}" if peers else ""
            share = OPERATIONS * cell.batch**2 * cell.axes / ours.seconds / peak
            shown.row(*cell[:2], f"{cell.beta:g}", *each, ratio, f"{share:.0%}")
        if options.plot:
            plot(found, options.plot)


if __name__ == "__main__":
    main()
