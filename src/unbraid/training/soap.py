"""SOAP (Vyas et al. 2024): Adam, run in the eigenbases of each weight matrix's gradients.

With networks this small an optimiser's cost is its number of torch calls, not its arithmetic. So
matrices of one shape are stepped as one stack, and all other parameters as one flat vector.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from unbraid.training.checkpoint import State

MOMENTUM = 0.95
SECOND_MOMENTUM = 0.99
REFRESH_EVERY = 20
# A side longer than this is not rotated: its eigenvectors would cost more than the step.
LONGEST_SIDE = 512


class Soap:
    """Steps the parameters along their ``.grad``, and clears it. Without ``rotate`` it is Adam."""

    def __init__(self, parameters: Iterable[Tensor], rotate: bool = True) -> None:
        by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                is_matrix = parameter.ndim >= 2 and len(parameter) > 1
                by_shape[parameter.flatten(1).shape if is_matrix else ()].append(parameter)
        self._stacks = [_Stack(members, shape, rotate) for shape, members in by_shape.items()]
        self._count = 0

    @torch.no_grad()
    def step(self, rate: float, decay: float = 0.0) -> None:
        self._count += 1
        for stack in self._stacks:
            stack.step(self._count, rate, decay)

    def state(self) -> State:
        return {"count": self._count, "stacks": [stack.state() for stack in self._stacks]}

    def restore(self, state: State) -> None:
        self._count = state["count"]
        for stack, saved in zip(self._stacks, state["stacks"], strict=True):
            stack.restore(saved)


class _Stack:
    """Matrices of one shape; or, for the shape (), parameters that get plain Adam."""

    def __init__(self, members: list[Tensor], shape: tuple[int, ...], rotate: bool) -> None:
        self.members = members
        self.shape = (len(members), *shape) if shape else (sum(m.numel() for m in members),)
        like = members[0].detach()
        # Both moments are kept in the rotated coordinates.
        self.mean, self.square = like.new_zeros(self.shape), like.new_zeros(self.shape)
        self.update = like.new_zeros(self.shape)
        parts = self.update.view(-1).split([member.numel() for member in members])
        self.parts = [part.view(one.shape) for part, one in zip(parts, members, strict=True)]
        self.grams = {
            side: like.new_zeros(len(members), length, length)
            for side, length in enumerate(shape, start=1)
            if rotate and length <= LONGEST_SIDE
        }
        self.bases: dict[int, Tensor] = {}

    def step(self, count: int, rate: float, decay: float) -> None:
        given = [torch.zeros_like(m) if m.grad is None else m.grad for m in self.members]
        torch._foreach_copy_(self.parts, given)
        gradient = self.update
        for side, gram in self.grams.items():
            rows = gradient if side == 1 else gradient.mT
            gram.baddbmm_(rows, rows.mT, beta=SECOND_MOMENTUM, alpha=1 - SECOND_MOMENTUM)
        if count % REFRESH_EVERY == 0 or count in (1, 2, 4, 8):
            self._refresh()
        gradient = self._rotate(gradient)
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.lerp_(gradient.square_(), 1 - SECOND_MOMENTUM)
        self.update.copy_(self._rotate(self.mean / self.square.sqrt().add_(1e-9), back=True))
        size = rate * (1 - SECOND_MOMENTUM**count) ** 0.5 / (1 - MOMENTUM**count)
        if decay and len(self.shape) > 1:
            torch._foreach_mul_(self.members, 1 - rate * decay)
        torch._foreach_add_(self.members, self.parts, alpha=-size)
        for member in self.members:
            member.grad = None

    def state(self) -> State:
        # Eigenvectors lie in memory column by column, and must again, or products round otherwise.
        bases = [basis.mT for basis in self.bases.values()]
        grams = list(self.grams.values())
        return {"mean": self.mean, "square": self.square, "grams": grams, "bases": bases}

    def restore(self, state: State) -> None:
        self.mean, self.square = state["mean"].to(self.mean), state["square"].to(self.mean)
        for side, gram in zip(self.grams, state["grams"], strict=True):
            self.grams[side].copy_(gram)
        for side, basis in zip(self.grams, state["bases"], strict=False):  # none before a step
            self.bases[side] = basis.to(self.mean).mT

    def _rotate(self, values: Tensor, back: bool = False) -> Tensor:
        for side, basis in self.bases.items():
            turn = basis.mT if back else basis
            values = torch.bmm(turn.mT, values) if side == 1 else torch.bmm(values, turn)
        return values

    def _refresh(self) -> None:
        mean = self._rotate(self.mean, back=True)
        for side, gram in self.grams.items():
            # On the CPU, as not every device has eigh. A diverged run is reported by the loop.
            finite = gram.cpu().double().nan_to_num(0, 0, 0)
            basis = torch.linalg.eigh(finite).eigenvectors.to(gram)
            if side in self.bases:
                # Carry the second moments over, taking the old coordinates as uncorrelated.
                overlap = (self.bases[side].mT @ basis).square()
                self.square = overlap.mT @ self.square if side == 1 else self.square @ overlap
            self.bases[side] = basis
        self.mean = self._rotate(mean)
