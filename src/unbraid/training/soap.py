"""SOAP (Vyas et al. 2024): Adam, run in the eigenbases of each weight matrix's gradients.

With networks this small an optimiser's cost is its number of torch calls, not its arithmetic. So
matrices of one shape are rotated as one stack, and Adam's moments are one flat vector.
"""

from collections import defaultdict
from collections.abc import Iterable
from math import prod

import torch
from torch import Tensor

from unbraid.training.checkpoint import State

MOMENTUM = 0.95
SECOND_MOMENTUM = 0.99
REFRESH_EVERY = 20
# A side longer than this is not rotated: its eigenvectors would cost more than the step.
LONGEST_AXIS = 512


class Soap:
    """Steps the parameters along their ``.grad``, and clears it. Without ``rotate`` it is Adam."""

    def __init__(self, parameters: Iterable[Tensor], rotate: bool = True) -> None:
        by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                is_matrix = parameter.ndim >= 2 and len(parameter) > 1
                by_shape[parameter.flatten(1).shape if is_matrix else ()].append(parameter)
        self._members = [one for members in by_shape.values() for one in members]
        self._matrices = [one for shape, members in by_shape.items() if shape for one in members]
        sizes = [one.numel() for one in self._members]
        # The gradient, which becomes the update, and both moments, in the rotated coordinates.
        flat = (self._members[0] if sizes else torch.empty(0)).new_zeros(3, sum(sizes))
        self._update, self._mean, self._square = flat
        parts = zip(self._update.split(sizes), self._members, strict=True)
        self._parts = [part.view(one.shape) for part, one in parts]
        self._stacks, self._count, start = list[_Stack](), 0, 0
        for shape, members in by_shape.items():
            whole = (len(members), *shape) if shape else (sum(one.numel() for one in members),)
            own = (row[start : start + prod(whole)].view(whole) for row in flat)
            self._stacks.append(_Stack(*own, rotate=rotate))
            start += prod(whole)

    @torch.no_grad()
    def step(self, learning_rate: float, decay: float = 0.0) -> None:
        count = self._count = self._count + 1
        if not self._members:
            return
        given = [torch.zeros_like(m) if m.grad is None else m.grad for m in self._members]
        torch._foreach_copy_(self._parts, given)
        for stack in self._stacks:
            stack.take_in(refresh=count % REFRESH_EVERY == 0 or count in (1, 2, 4, 8))
        update = self._update
        self._mean.lerp_(update, 1 - MOMENTUM)
        self._square.lerp_(update.square_(), 1 - SECOND_MOMENTUM)
        torch.div(self._mean, torch.sqrt(self._square, out=update).add_(1e-9), out=update)
        for stack in self._stacks:
            stack.rotate(stack.update, back=True)
        size = learning_rate * (1 - SECOND_MOMENTUM**count) ** 0.5 / (1 - MOMENTUM**count)
        if decay and self._matrices:
            torch._foreach_mul_(self._matrices, 1 - learning_rate * decay)
        torch._foreach_add_(self._members, self._parts, alpha=-size)
        for member in self._members:
            member.grad = None

    def state(self) -> State:
        return {"count": self._count, "stacks": [stack.state() for stack in self._stacks]}

    def restore(self, state: State) -> None:
        self._count = state["count"]
        for stack, saved in zip(self._stacks, state["stacks"], strict=True):
            stack.restore(saved)


class _Stack:
    """Matrices of one shape, with their bases; or flat parameters, which have none."""

    def __init__(self, update: Tensor, mean: Tensor, square: Tensor, *, rotate: bool) -> None:
        self.update, self.mean, self.square = update, mean, square
        self.grams = {
            axis: update.new_zeros(len(update), length, length)
            for axis, length in enumerate(update.shape[1:], start=1)
            if rotate and length <= LONGEST_AXIS
        }
        # For each side, the eigenvectors as rows and as columns.
        self.bases: dict[int, tuple[Tensor, Tensor]] = {}
        self._both_ways = (update, update.mT) if self.grams else ()

    def take_in(self, refresh: bool) -> None:
        """Learn from the gradient in ``update``, and rotate it."""
        for axis, gram in self.grams.items():
            factors = self._both_ways if axis == 1 else self._both_ways[::-1]
            gram.baddbmm_(*factors, beta=SECOND_MOMENTUM, alpha=1 - SECOND_MOMENTUM)
        if refresh:
            self._refresh()
        self.rotate(self.update)

    def rotate(self, values: Tensor, back: bool = False) -> None:
        """In place."""
        if not self.bases:
            return
        left, right = self.bases.get(1), self.bases.get(2)
        half = torch.bmm(left[back], values) if left else values.clone()
        if right:
            torch.bmm(half, right[not back], out=values)
        else:
            values.copy_(half)

    def state(self) -> State:
        grams, bases = list(self.grams.values()), [rows for rows, _ in self.bases.values()]
        return {
            "mean": self.mean.clone(),
            "square": self.square.clone(),
            "grams": grams,
            "bases": bases,
        }

    def restore(self, state: State) -> None:
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])
        for axis, gram in zip(self.grams, state["grams"], strict=True):
            self.grams[axis].copy_(gram)
        for axis, rows in zip(self.grams, state["bases"], strict=False):  # none before a step
            self._set_basis(axis, rows)

    def _set_basis(self, axis: int, rows: Tensor) -> None:
        rows = rows.to(self.mean).contiguous()
        self.bases[axis] = rows, rows.mT.contiguous()

    def _refresh(self) -> None:
        self.rotate(self.mean, back=True)
        for axis, gram in self.grams.items():
            old = self.bases.get(axis)
            # On the CPU, as not every device has eigh. A diverged run is reported by the loop.
            finite = gram.cpu().double().nan_to_num(0, 0, 0)
            try:
                rows = torch.linalg.eigh(finite).eigenvectors.mT
            except torch.linalg.LinAlgError:  # rarely, with many dead units; any basis will do
                rows = old[0] if old else torch.eye(gram.shape[1]).expand_as(gram)
            self._set_basis(axis, rows)
            if old:  # carry the second moments over, taking the old coordinates as uncorrelated
                overlap = (old[0] @ self.bases[axis][1]).square()
                self.square.copy_(overlap.mT @ self.square if axis == 1 else self.square @ overlap)
        self.rotate(self.mean)
