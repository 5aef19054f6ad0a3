"""Loss plus gradient beside torch.compile and torch.cdist, and the memory of a very large batch.

    python benchmarks/losses.py [--batch 5120] [--axes 10] [--betas 1,3] [--no-peers]

Run it on an idle machine. Each time is the least of several; compiling is not counted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import softplus

import unbraid.losses

LOSSES = ("infonce", "nce", "scl", "nwj")

MEMORY = """
import resource, torch, unbraid.losses as losses
z, z_tilde = torch.randn(2, 65_536, 10).requires_grad_()
losses.infonce(z[:9], z_tilde[:9]).backward()
pages = int(open("/proc/self/statm").read().split()[1])
open("/proc/self/clear_refs", "w").write("5")  # forget the peak so far
losses.infonce(z, z_tilde).backward()
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(f"{(peak * 1024 - pages * resource.getpagesize()) / 1e6:.0f} MB")
"""
FIRST_USE = """
import time, torch, unbraid.losses as losses
start = time.perf_counter()
losses.infonce(torch.randn(9, 3), torch.randn(9, 3))
print(f"{time.perf_counter() - start:.1f} s")
"""


def from_matrix(name: str, d: Tensor, alpha: Tensor, alpha_tilde: Tensor) -> Tensor:
    delta = d + alpha[:, None] + alpha_tilde
    positive, size = delta.diagonal(), len(delta)
    if name == "infonce":
        return (positive + torch.logsumexp(-delta, dim=1)).mean()
    own, other = {
        "nce": (softplus, lambda x: softplus(-x)),
        "scl": (lambda x: -2 * torch.exp(-x), lambda x: torch.exp(-2 * x)),
        "nwj": (lambda x: x, lambda x: torch.exp(-x)),
    }[name]
    return own(positive).mean() + (other(delta).sum() - other(positive).sum()) / (size**2 - size)


def broadcast(name: str, z: Tensor, z_tilde: Tensor, beta: float, *offsets: Tensor) -> Tensor:
    return from_matrix(name, (z[:, None] - z_tilde).abs().pow(beta).sum(-1), *offsets)


def cdist(name: str, z: Tensor, z_tilde: Tensor, beta: float, *offsets: Tensor) -> Tensor:
    return from_matrix(name, torch.cdist(z, z_tilde, p=beta).pow(beta), *offsets)


def measure(loss: Callable[..., Tensor], inputs: list[Tensor], beta: float) -> tuple[float, float]:
    """Milliseconds and the value; repeated for about two seconds, after a first call."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 2:
        start = time.perf_counter()
        value = loss(*inputs[:2], beta, *inputs[2:])
        torch.autograd.grad(value, inputs, allow_unused=True)
        times.append(time.perf_counter() - start)
    return 1000 * min(times[1:]), value.item()


def in_fresh_process(code: str, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=5120)
    parser.add_argument("--axes", type=int, default=10)
    parser.add_argument("--betas", default="1,3")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    z = torch.rand(options.batch, options.axes)
    inputs = [z, z + 0.05 * torch.randn_like(z), *(0.1 * torch.randn(2, options.batch))]
    inputs = [part.clone().requires_grad_() for part in inputs]
    print(f"B = {options.batch}, n = {options.axes}, {torch.get_num_threads()} threads; in ms")
    for beta in map(float, options.betas.split(",")):
        for name in LOSSES:
            ours, value = measure(getattr(unbraid.losses, name), inputs, beta)
            line = f"beta {beta:g} {name:8} unbraid {ours:6.1f}"
            if not options.no_peers:
                torch.compiler.reset()
                compiled = torch.compile(partial(broadcast, name), dynamic=False)
                peers = [measure(peer, inputs, beta) for peer in (compiled, partial(cdist, name))]
                assert all(abs(other - value) < 1e-3 * abs(value) + 1e-4 for _, other in peers)
                line += f"  torch.compile {peers[0][0]:6.0f}  cdist {peers[1][0]:6.0f}"
                line += f"  ratio {min(peers)[0] / ours:.1f}"
            print(line, flush=True)
    if sys.platform == "linux":
        print("B = 65,536 adds", in_fresh_process(MEMORY))
    with tempfile.TemporaryDirectory() as cache:
        first, later = (in_fresh_process(FIRST_USE, NUMBA_CACHE_DIR=cache) for _ in range(2))
    print(f"First call with an empty cache {first}, in a later process {later}")


if __name__ == "__main__":
    main()
