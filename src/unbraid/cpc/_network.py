"""An encoder, a context model and the predictors, built from a description that JSON can hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from unbraid.cpc._prediction import Predictor
from unbraid.nn.contexts import MaskedRows, Recurrent
from unbraid.nn.crops import CropEncoder, CropResNet
from unbraid.nn.sentences import SentenceEncoder
from unbraid.nn.signals import SignalEncoder

Part = dict[str, Any]  # a kind, and its arguments

_KINDS: dict[str, Callable[..., Any]] = {
    "signal": SignalEncoder,
    "crops": CropEncoder,
    "resnet": CropResNet,
    "sentences": SentenceEncoder,
    "gru": Recurrent,
    "rows": MaskedRows,
}


@dataclass(frozen=True)
class Design:
    """A preset. It is saved in model files, so that defaults are free to change."""

    encoder: Part
    context: Part
    ahead: int
    window: int  # the most steps of a training sequence
    batch_size: int  # sequences
    steps: int
    rate: float
    most_contexts: int = 2**30  # that predict, in one batch
    dropout: float = 0.0  # of the encodings that the context model sees
    weight_decay: float = 0.0
    is_paper: bool = False  # trained by Adam at a constant rate, and not by SOAP


class Network(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.encoder = _built(design.encoder)
        self.context = _built(design.context, n_inputs=self.encoder.width)
        self.predictor = Predictor(self.context.width, self.encoder.width, design.ahead)

    def forward(self, inputs: Sequence[Tensor], state: Any = None) -> tuple[Tensor, Tensor, Any]:
        """Encodings, contexts, and the state from which the next piece goes on."""
        z = self.encoder(*inputs)
        return z, *self.context(dropout(z, self.design.dropout, self.training), state)

    @classmethod
    def holding(cls, design: Design, tensors: dict[str, Tensor]) -> "Network":
        """Built without memory first, so a file cannot ask for more than it holds."""
        depths = [design.encoder.get("depth", 0), design.context.get("depth", 0)]
        if sum([*depths, *design.encoder.get("depths", ())]) > len(tensors):
            raise ValueError("it declares a deeper network than it holds")
        with torch.device("meta"):
            network = cls(design)
        network.load_state_dict(tensors, assign=True)
        return network.eval()


def _built(part: Part, **more: int) -> Any:
    return _KINDS[part["kind"]](**{k: v for k, v in part.items() if k != "kind"}, **more)
