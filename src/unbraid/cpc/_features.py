"""Features of items of any length, a piece at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from unbraid.cpc._modality import Items, Modality
from unbraid.cpc._network import Network
from unbraid.training import default_torch_state

OUTPUTS = ("context", "encoding", "both")
STEPS_AT_ONCE, PAPER_STEPS_AT_ONCE = 2048, 128  # over the items of a batch


@default_torch_state()
@torch.no_grad()
def features(
    modality: Modality, network: Network, output: str, items: Items, pooled: bool
) -> list[np.ndarray] | np.ndarray:
    """(frames, features) for each item, or a table of their means. An image's frames are its crops,
    by rows."""
    lengths = modality.lengths(items, network.encoder)
    most = PAPER_STEPS_AT_ONCE if network.design.is_paper else STEPS_AT_ONCE
    parts: list[list[np.ndarray]] = [[] for _ in lengths]
    for which in _alike(lengths, most):
        state, longest = None, int(lengths[which].max())
        for start in range(0, longest, most):
            starts, count = np.full(len(which), start), min(most, longest - start)
            pieces = modality.pieces(items, which, starts, count, network.encoder)
            z, contexts, state = network(pieces, state)
            chosen = {"context": [contexts], "encoding": [z], "both": [contexts, z]}[output]
            for item, values in zip(which, torch.cat(chosen, dim=-1).numpy(), strict=True):
                values = values[: lengths[item] - start]
                rows = values.reshape(-1, values.shape[-1])
                parts[item].append(
                    rows.mean(0) * (len(values) / int(lengths[item])) if pooled else rows
                )
    if pooled:
        return np.stack([np.sum(one, axis=0) for one in parts])
    return [np.concatenate(one) for one in parts]


def _alike(lengths: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Batches of items of like length; a long item goes alone."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        count = max(1, most // int(lengths[order[start]]))
        yield order[start : start + count]
        start += count
