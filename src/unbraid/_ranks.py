"""Several processes that train one model, on ``torch.distributed``. Alone, each helper is a no-op.

Every rank computes the same loss, but only its share of the costly parts. The mean of the ranks'
gradients, which DistributedDataParallel also takes, is then the gradient of that loss.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from unbraid._errors import LostRank

Value = TypeVar("Value")

# A process group alone does not mean one fit: its ranks may each fit a model of their own.
_is_one_fit = False


def has_world() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


@contextmanager
def together(wanted: bool = True) -> Iterator[None]:
    """Within this, all ranks make the same calls on the same data, and share the work."""
    global _is_one_fit
    before, _is_one_fit = _is_one_fit, wanted and has_world()
    try:
        yield
    finally:
        _is_one_fit = before


def are_together() -> bool:
    return _is_one_fit


def is_first() -> bool:
    return not has_world() or dist.get_rank() == 0


def share(count: int) -> slice:
    """This rank's part of so many rows."""
    rank, size = dist.get_rank(), dist.get_world_size()
    return slice(count * rank // size, count * (rank + 1) // size)


def in_shares(work: Callable[[np.ndarray], Tensor], rows: np.ndarray) -> Tensor:
    """``work(rows)``, with gradients, for work that treats each row by itself."""
    if not _is_one_fit or len(rows) < 2 * dist.get_world_size():
        return work(rows)
    return _placed(work(rows[share(len(rows))]), share(len(rows)).start, len(rows))


def gathered(rows: Tensor) -> Tensor:
    """The rows of all ranks, in their order and with gradients. Their numbers may differ."""
    counts = torch.zeros(dist.get_world_size(), dtype=torch.int64, device=rows.device)
    counts[dist.get_rank()] = len(rows)
    listed = summed(counts).tolist()
    return _placed(rows, sum(listed[: dist.get_rank()]), sum(listed))


def _placed(rows: Tensor, start: int, count: int) -> Tensor:
    before, after = (rows.new_zeros(n, *rows.shape[1:]) for n in (start, count - start - len(rows)))
    return summed(torch.cat([before, rows, after]))


def summed(values: Tensor) -> Tensor:
    """Over the ranks, with gradients."""
    return _Sum.apply(values)


@contextmanager
def _minding_the_others() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).rpartition("] ")[2].partition(". ")[0][:200]
        raise LostRank(
            f"Rank {dist.get_rank()} has lost another process of the job ({cause}). Start the job "
            "again; unbraid's commands go on from their checkpoint with --resume."
        ) from error


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        with _minding_the_others():
            dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)


@torch.no_grad()
def average_gradients(parameters: Iterable[Tensor]) -> None:
    if _is_one_fit:
        gradients = [one.grad for one in parameters if one.grad is not None]
        flat = summed(torch.cat([one.reshape(-1) for one in gradients])) / dist.get_world_size()
        for one, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            one.copy_(mean.view(one.shape))


def from_first_rank(value: Value) -> Value:
    """The first rank's value, on every rank. Processors round differently, and all ranks must take
    the same decisions."""
    box = [value]
    if _is_one_fit:
        with _minding_the_others():
            dist.broadcast_object_list(box, src=0)
    return box[0]


def copy_from_first_rank(model: nn.Module) -> None:
    if _is_one_fit:
        model.load_state_dict(
            from_first_rank({name: t.cpu() for name, t in model.state_dict().items()})
        )
