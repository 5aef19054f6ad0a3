"""Probing a fitted model's features beside those that it has to beat."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from unbraid.cpc import _probes
from unbraid.cpc._features import features
from unbraid.cpc._modality import Items
from unbraid.cpc._network import Network
from unbraid.training import default_torch_state, private_torch_seed

# From items, and whether to pool each one's frames, to their features.
Extractor = Callable[[Items, bool], Any]


def compare(
    model: Any,
    items: Items,
    tasks: list[Any],
    test: Any,
    groups: Any,
    output: str = "auto",
    rivals: dict[str, Extractor] | None = None,
) -> list[pd.Series]:
    """The accuracies for several sets of labels, all by item or all by frame."""
    lengths = model._modality.lengths(items, model._network.encoder)
    known = [_probes.targets(one, test, groups, lengths) for one in tasks]
    pool = not known[0].by_frame

    def accuracies(extract: Extractor) -> list[float]:
        table = extract(items, pool)
        table = np.concatenate(table) if isinstance(table, list) else table
        return [_probes.accuracy(table, one) for one in known]

    rivals = usual_rivals(model, output) if rivals is None else rivals
    extractors = {"CPC": extractor(model, model._network, output)} | rivals
    found = {name: accuracies(one) for name, one in extractors.items()}
    return [row.rename("accuracy") for _, row in pd.DataFrame(found).iterrows()]


def usual_rivals(model: Any, output: str = "auto") -> dict[str, Extractor]:
    """The untrained network, and the modality's customary baseline."""
    modality, encoder = model._modality, model._network.encoder
    return {
        "untrained": extractor(model, untrained(model), output),
        modality.baseline_name: lambda items, pool: modality.baseline(items, encoder, pool),
    }


def extractor(model: Any, network: Network, output: str = "auto") -> Extractor:
    output = model._modality.probed if output == "auto" else output
    return partial(features, model._modality, network, output)


@default_torch_state()
def untrained(model: Any) -> Network:
    """With the random weights that the fit began from, also for the words of a text model."""
    design = deepcopy(model._network.design)
    with private_torch_seed(model._seed, torch.device("cpu")):
        network = Network(design)
    network.load_state_dict(dict(model._network.named_buffers()), strict=False)
    return network.eval()
