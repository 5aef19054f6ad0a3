"""Joining the other processes that torchrun has started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from unbraid._errors import InputError

PATIENCE = timedelta(minutes=10)  # with a rank that is silent


def rank() -> int:
    return int(os.environ["RANK"]) if is_launched() else 0


def is_launched() -> bool:
    return all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Alone, this does nothing."""
    if not is_launched() or os.environ["WORLD_SIZE"] == "1":
        yield
        return
    import torch
    import torch.distributed as dist

    from unbraid import _ranks

    # Not by trying the device, which would open a context on GPU 0 in every rank.
    on_gpu = torch.cuda.is_available() if device == "auto" else device.startswith("cuda")
    if on_gpu:
        own = int(os.environ.get("LOCAL_RANK", 0))
        if own >= torch.cuda.device_count() or ":" in device:
            raise InputError(
                f"Each process takes the GPU of its local rank, and there are "
                f"{torch.cuda.device_count()}. Start at most that many, with --device cuda."
            )
        torch.cuda.set_device(own)
    dist.init_process_group("nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        with _ranks.together():
            yield
    finally:
        dist.destroy_process_group()


def check_alike(identity: dict[str, Any]) -> None:
    from unbraid._ranks import from_first_rank

    first = from_first_rank(identity)
    if others := [name for name in identity if identity[name] != first.get(name)]:
        raise InputError(
            f"Rank {rank()} differs from rank 0 in its {', '.join(others)}. Give every rank the "
            "same files and flags, and the same release of unbraid."
        )
